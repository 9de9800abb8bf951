"""One object's memory, and what is believed of it in one frame."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from amodal.structures import Floats, Mask, Size
from amodal.tracking.completion import align, complete
from amodal.tracking.motion import Flow, Motion
from amodal.tracking.shape import Shape
from amodal.tracking.sightings import Sighting

P = dict(clear=0.08, keep=0.95, refresh=0.3, blend=0.5, vel=0.3, look=0.5, decay=4.0, stale=3.0)


@dataclass(frozen=True, eq=False)
class Belief:
    """A track in one frame. Without a sighting it is either `covered` or merely lost."""

    time: float
    shape: Shape
    size: Size
    score: float
    sighting: Sighting | None = None
    hidden: Mask | None = None  # of a sighted object, the part that does not show
    clear: bool = False  # seen whole
    covered: bool = False
    step: Floats = field(default_factory=lambda: np.zeros(2))  # its motion into this frame

    @cached_property
    def whole(self) -> Mask:
        if self.sighting is None:
            return self.shape.mask(self.size)
        return self.sighting.visible | self.hidden if self.hidden else self.sighting.visible

    @property
    def occlusion(self) -> float:
        return 1 - self.sighting.visible.area / self.whole.area if self.sighting else 1.0


class Track:
    def __init__(self, sighting: Sighting, time: float) -> None:
        self.id: int | None = None  # given when it is first reported
        self.confirmed = False
        self.born = time
        self.sightings = 0
        self.confidence = sighting.score
        self.votes: dict[str, float] = defaultdict(float)
        self.look = self.last_look = sighting.look
        self.velocity = np.zeros(2)  # pixels per second, with the camera's motion removed
        self.flow: Flow | None = None
        self.remembered_at: float | None = None  # when its shape was last seen clearly
        self.weight = 0.0
        self.behind_scenery = False
        self._coasted = np.zeros(2)
        self.now = self.seen = self._as_guessed(sighting, time)
        self._carried = self.now.shape.centre
        self._learn(self.now, sighting)

    @property
    def label(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def absence(self) -> float:
        return self.now.time - self.seen.time

    @property
    def travel(self) -> Floats:
        """How far it is believed to have moved since it was last seen."""
        return np.asarray(self.now.shape.centre - self.seen.shape.centre)

    def predict(self, motion: Motion, flow: Flow | None, time: float) -> None:
        """Move on to a new frame: by its own flow if it has any, or else as it was moving."""
        centre, elapsed = self.now.shape.centre, time - self.now.time
        self.flow, self._carried = flow, motion.carried(centre)
        coasting = self.velocity * elapsed * math.exp(-self.absence / P["decay"])
        self._coasted = self._carried + coasting - centre
        step = flow.shift() if flow else None
        step = self._coasted if step is None else step
        score = self.seen.score * math.exp(-(time - self.seen.time) / 2)
        self.now = Belief(time, self.now.shape.shifted(step), self.now.size, score, step=step)

    def miss(self) -> None:
        """Flow that led to no sighting may have been its occluder's."""
        shape = self.now.shape.shifted(self._coasted - self.now.step)
        self.now = replace(self.now, shape=shape, step=self._coasted)

    def observe(self, sighting: Sighting, others: Sequence[Mask]) -> None:
        """Complete the sighting from memory, and remember it if it is clear."""
        time, shape, absence = self.now.time, self.now.shape, self.absence
        flowed = self.flow.shift(onto=sighting.visible) if self.flow else None
        step = self._coasted if flowed is None else flowed
        shape = shape.shifted(step - self.now.step)
        guessed = self._as_guessed(sighting, time)
        if self.remembered_at is None or time - self.remembered_at > P["stale"] + absence:
            belief = guessed
        else:
            if self.flow is None:
                shape = holding(shape, sighting)
            shape = align(shape, sighting, others, 1 if self.flow else 0.3)
            found = complete(shape, sighting, others)
            belief = Belief(time, shape, self.now.size, sighting.score, sighting, found.hidden)
            lacking = belief.occlusion + found.beyond + found.missing
            is_due = time - self.remembered_at > P["refresh"]
            is_fuller = guessed.shape.area > P["keep"] * shape.area
            if lacking < P["clear"] or (is_due and belief.occlusion + found.beyond < P["clear"]):
                belief = replace(belief, clear=True)
                if is_due or is_fuller:
                    renewed = Shape.of(belief.whole)
                    belief = replace(belief, shape=shape.blended(renewed, P["blend"]).at(renewed.box))
                    self.remembered_at = time

        if self.flow and absence > 0:
            moved = belief.shape.centre if flowed is None else self.seen.shape.centre + flowed
            rate = max(1 - math.exp(-absence / P["vel"]), 1 / self.sightings) * (1 - belief.occlusion)
            self.velocity += rate * ((moved - self._carried) / absence - self.velocity)
        self.now = self.seen = replace(belief, step=step)
        if belief is guessed and belief.clear:
            self.remembered_at = time
        self._learn(self.now, sighting)

    def absorb(self, young: "Track", others: Sequence[Mask]) -> None:
        """Take over a track that has turned out to be this one, returned."""
        assert young.now.sighting is not None
        if young.remembered_at is None:
            self.flow = None
            self._coasted = young.now.shape.centre - self.now.shape.centre + self.now.step
            self.observe(young.now.sighting, others)
        else:
            self.now = self.seen = young.now
            self.remembered_at = young.remembered_at
            self._learn(young.now, young.now.sighting)
        if young.sightings > 2:
            self.velocity = young.velocity

    def _as_guessed(self, sighting: Sighting, time: float) -> Belief:
        whole = sighting.visible | sighting.guess if sighting.guess else sighting.visible
        clear = sighting.visible.area > (1 - P["clear"]) * whole.area
        return Belief(
            time, Shape.of(whole), whole.size, sighting.score, sighting, sighting.guess, clear
        )

    def _learn(self, belief: Belief, sighting: Sighting) -> None:
        if self.sightings == 0 and belief.clear:
            self.remembered_at = belief.time
        self.sightings += 1
        self.confidence += (sighting.score - self.confidence) / min(self.sightings, 5)
        trust = sighting.score * (1 - belief.occlusion) ** 2
        self.votes[sighting.label] += trust
        self.weight = 0.95 * self.weight + trust
        look = self.look + trust / (self.weight + 1e-6) * (sighting.look - self.look)
        self.look, self.last_look = look / (np.linalg.norm(look) + 1e-9), sighting.look


def holding(shape: Shape, sighting: Sighting) -> Shape:
    """The least move that puts the fragment's box inside the shape's, or around it."""
    low = sighting.box[:2] - shape.box[:2]
    high = low + sighting.box[2:] - shape.box[2:]
    return shape.shifted(np.clip(0, np.minimum(low, high), np.maximum(low, high)))
