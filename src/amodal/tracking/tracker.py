"""The causal tracker: associate, remember, complete, persist."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from amodal.errors import InputError
from amodal.media.canvas import Canvas
from amodal.media.cuts import CutDetector
from amodal.media.pictures import check_picture
from amodal.structures import Frame, Instances, Picture
from amodal.tracking.association import associate, returned
from amodal.tracking.belief import Belief
from amodal.tracking.crowd import Crowd, Others
from amodal.tracking.depth import update_backdrops
from amodal.tracking.looks import still_shows
from amodal.tracking.motion import Motion
from amodal.tracking.persistence import has_left, is_behind_scenery, is_covered
from amodal.tracking.report import Reporter
from amodal.tracking.sightings import Sighting, sightings_of
from amodal.tracking.track import Track

MAX_LOST = 200  # tracks out of sight; the longest absent is forgotten first
# In seconds:
MEMORY = 4.0  # how long an object out of sight can keep its id
BRIEF_MEMORY = 0.2  # the same for one that has left the picture, or was never confirmed
YOUNG = 1.0  # how long a new track may still turn out to be an old one
DEFAULT_STEP = 1 / 25


@dataclass
class Moment:
    """All that is believed of one frame."""

    index: int
    time: float
    beliefs: dict[Track, Belief]
    returned: dict[Track, Track] = field(default_factory=dict)  # old tracks, and who they were
    _shown: Crowd[Track] | None = None

    @cached_property
    def mask_bytes(self) -> int:
        """About what holding this frame costs, as it was first believed."""
        sighted = [(b.sighting, b.hidden) for b in self.beliefs.values() if b.sighting]
        masks = (mask for s, hidden in sighted for mask in (s.visible, s.guess, hidden) if mask)
        return sum(mask.crop.size for mask in masks)

    def in_front_of(self, track: Track) -> Others:
        if self._shown is None:
            self._shown = _crowd({t: b.sighting for t, b in self.beliefs.items() if b.sighting})
        return self._shown.without({track, *self.beliefs[track].backdrops})

    def revise(self, track: Track, belief: Belief) -> None:
        if belief.sighting is not self.beliefs[track].sighting:
            self._shown = None
        self.beliefs[track] = belief

    def rename(self, young: Track, old: Track) -> None:
        self.beliefs[old], self._shown = self.beliefs.pop(young), None


class Tracker:
    """Gives any segmenter's instances steady ids and whole shapes, using no later frame.

    An instance starts a reported track at `min_score`; weaker ones only continue a track.
    One that stays in plain view below `keep_score` is not listed until it recovers.
    """

    def __init__(self, min_score: float = 0.5, keep_score: float = 0.0) -> None:
        self.min_score, self.keep_score = min_score, keep_score
        self.reporter = Reporter()
        self._tracks: list[Track] = []
        self.reset()

    def reset(self) -> None:
        """End the clip. Frames count from 0 again, but no id is ever used twice."""
        self._cuts = CutDetector()
        self._index, self._time, self._size = -1, -math.inf, (0, 0)
        self._start_shot()

    def update(self, rgb: Picture, instances: Instances, time: float | None = None) -> Frame:
        """Take the next frame, at `time` seconds; without it, frames are 1/25 s apart."""
        moment = self.step(rgb, instances, time)
        beliefs = {
            track: b for track, b in moment.beliefs.items() if track.confirmed and b.credible
        }
        frame = self.reporter.frame(moment.index, moment.time, beliefs)
        return replace(frame, canvas=Canvas.borrowing(np.asarray(rgb)))

    def step(self, rgb: Picture, instances: Instances, time: float | None) -> Moment:
        """`update`, up to the point at which beliefs would be reported."""
        rgb = check_picture(rgb)
        if time is None:
            time = self._time + DEFAULT_STEP if self._index >= 0 else 0.0
        if not (math.isfinite(time) and time >= self._time):
            raise InputError(f"time {time} follows {self._time}; call reset() between clips")
        sightings = sightings_of(rgb, instances)
        if self._cuts.is_cut(rgb) or rgb.shape[:2] != self._size:
            self._start_shot()
        self._predict(rgb, time)
        self._index, self._time, self._size = self._index + 1, time, rgb.shape[:2]

        sighted = associate(self._tracks, sightings)
        known, matched = list(self._tracks), set(sighted.values())
        sighted |= {Track(s, time): s for s in sightings if s not in matched}
        shown = _crowd(sighted)
        for track in known:
            if track in sighted:
                track.observe(sighted[track], _in_front(track, shown))
            else:
                track.miss()
        self._tracks = list(dict.fromkeys([*known, *sighted]))
        rejoined = self._rejoin(sighted)
        update_backdrops(self._tracks)
        self._judge(rgb, sighted)
        return Moment(self._index, time, {track: track.now for track in self._tracks}, rejoined)

    def _start_shot(self) -> None:
        self._tracks = []
        self._motion = Motion()

    def _predict(self, rgb: Picture, time: float) -> None:
        shown = {track: track.now.sighting.visible for track in self._tracks if track.now.sighting}
        flows = self._motion.update(rgb, list(shown.values()), time - self._time)
        flow_of = dict(zip(shown, flows, strict=True))
        for track in self._tracks:
            track.predict(self._motion, flow_of.get(track), time)

    def _rejoin(self, sighted: dict[Track, Sighting]) -> dict[Track, Track]:
        known = [track for track in self._tracks if track.confirmed]
        pairs = returned(known, [track for track in sighted if self._time - track.born < YOUNG])
        for old, new in pairs.items():
            sighted[old] = sighted.pop(new)
            old.absorb(new, _in_front(old, _crowd(sighted)))
            self._tracks.remove(new)
        return pairs

    def _judge(self, rgb: Picture, sighted: dict[Track, Sighting]) -> None:
        """Confirm the sighted; keep the others as covered or as lost, or forget them."""
        absent, shown = [], _crowd(sighted)
        for track in self._tracks:
            others, covered = _in_front(track, shown), False
            if track in sighted:
                track.confirmed |= track.identity.confidence >= self.min_score
                track.behind_scenery = is_behind_scenery(track.now, others)
            elif not track.confirmed or has_left(track):
                if track.absence < BRIEF_MEMORY:
                    absent.append(track)
            elif track.absence < MEMORY:
                in_view = still_shows(rgb, track.now.whole, track.identity.look)
                track.now = replace(track.now, in_view=in_view)
                covered = is_covered(track, others)
                absent.append(track)
            credible = track.identity.standing >= self.keep_score
            track.now = replace(
                track.now, covered=covered, credible=credible, backdrops=track.backdrops
            )
        kept = {*sighted, *sorted(absent, key=lambda track: track.absence)[:MAX_LOST]}
        self._tracks = [track for track in self._tracks if track in kept]


def _crowd(sighted: dict[Track, Sighting]) -> Crowd[Track]:
    return Crowd({track: sighting.visible for track, sighting in sighted.items()})


def _in_front(track: Track, shown: Crowd[Track]) -> Others:
    """The masks that could be hiding part of a track."""
    return shown.without({track, *track.backdrops})
