"""What a track's sightings add up to: its label, its look, and how sure it is."""

import math
from collections import defaultdict

from amodal.tracking.looks import unit
from amodal.tracking.sightings import Sighting

# Seconds over which each is averaged:
LOOK_SPAN, CONFIDENCE_SPAN, STANDING_SPAN = 2.5, 0.4, 1.0
MAX_STEP = 0.2  # one sighting counts for no longer than this, so an absence erases nothing


class Identity:
    def __init__(self, sighting: Sighting, time: float) -> None:
        self.sightings = 0
        self.confidence = 0.0  # its recent mean score
        self.standing = 0.0  # the same, but falling slowly, and hardly at all while it is covered
        self.votes: dict[str, float] = defaultdict(float)
        self.look = sighting.look
        self._time, self._step, self._look_weight = time, 0.0, 0.0

    @property
    def label(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    def learn(self, sighting: Sighting, time: float, occlusion: float) -> None:
        """Clear sightings count most."""
        self._step, self._time = min(time - self._time, MAX_STEP), time
        self.sightings += 1
        score, clarity = sighting.score, (1 - occlusion) ** 2
        rate = max(self._share(CONFIDENCE_SPAN), 1 / self.sightings)
        self.confidence += rate * (score - self.confidence)
        self.standing += clarity * self._share(STANDING_SPAN) * (score - self.standing)
        self.standing = max(self.standing, self.confidence)

        trust = score * clarity + 1e-6
        self.votes[sighting.label] += trust
        self._look_weight += trust - self._share(LOOK_SPAN) * self._look_weight
        self.look = unit(self.look + trust / self._look_weight * (sighting.look - self.look))

    def _share(self, span: float) -> float:
        """That of the latest sighting, in an average over `span`."""
        return 1 - math.exp(-self._step / span)
