"""From beliefs to the objects that a user sees."""

from collections.abc import Mapping
from itertools import count

import numpy as np

from amodal.structures import Box, Frame, Mask, TrackedObject
from amodal.tracking.belief import Belief
from amodal.tracking.crowd import Crowd
from amodal.tracking.track import Track


class Reporter:
    """Numbers tracks from 1, in the order in which they are first reported."""

    def __init__(self) -> None:
        self._ids = count(1)

    def frame(self, index: int, time: float, beliefs: Mapping[Track, Belief]) -> Frame:
        listed: dict[int, tuple[Track, Belief]] = {}
        for track, belief in beliefs.items():
            if (belief.sighting or belief.covered) and belief.whole:
                track.id = track.id or next(self._ids)
                listed[track.id] = track, belief
        shown = {id: b.sighting.visible for id, (_, b) in sorted(listed.items()) if b.sighting}
        crowd, objects = Crowd(shown), []
        for id, (track, belief) in sorted(listed.items()):
            hidden = (belief.hidden if belief.sighting else belief.whole) or Mask.empty(belief.size)
            in_front = (
                other
                for other, mask in crowd.near(hidden.box).items()
                if mask.overlap(hidden) > 0.1 * min(hidden.area, mask.area)
            )
            is_whole = belief.sighting and belief.sighting.is_whole
            visible = None if is_whole else shown.get(id, Mask.empty(belief.size))
            box, whole = _whole_box(belief), belief.whole
            objects.append(
                TrackedObject(
                    id, track.identity.label, belief.score, box, whole, visible, (*in_front,)
                )
            )
        return Frame(index, time, tuple(objects))


def _whole_box(belief: Belief) -> Box:
    """The box of the mask, but past the picture's edge where the remembered shape goes there."""
    box, shape = np.array(belief.whole.box, float), belief.shape.box
    low, high, size = box[:2], box[:2] + box[2:], np.array(belief.size[::-1])
    if belief.sighting:
        seen = belief.sighting.box
        low, high = np.minimum(low, seen[:2]), np.maximum(high, seen[:2] + seen[2:])
    low = np.where((low < 0.01 * size) & (shape[:2] < 0), shape[:2], low)
    end = shape[:2] + shape[2:]
    high = np.where((high > 0.99 * size) & (end > size), end, high)
    return float(low[0]), float(low[1]), float(high[0] - low[0]), float(high[1] - low[1])
