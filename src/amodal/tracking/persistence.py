"""Why an object has vanished: it left the picture, it is covered, or the detector missed it."""

from collections.abc import Sequence

import numpy as np

from amodal.structures import Mask
from amodal.structures.boxes import clip_boxes
from amodal.tracking.track import Belief, Track

P = dict(occ=0.3, under=0.5, hidden_s=2.0, n=3)


def is_leaving(track: Track) -> bool:
    """Whether it is mostly outside the picture, or was last seen crossing its edge."""
    (height, width), box = track.now.size, track.now.shape.box
    if clip_boxes(box[None], width, height)[0, 2:].prod() < 0.5 * box[2:].prod():
        return True
    assert track.seen.sighting is not None
    part, size = track.seen.sighting.box, np.array([width, height])
    at_start, at_end = part[:2] < 0.01 * size, part[:2] + part[2:] > 0.99 * size
    outward = track.travel * (at_end.astype(int) - at_start)
    return bool((outward > 0.25 * part[2:]).any())


def is_covered(track: Track, shown: Sequence[Mask]) -> bool:
    """Whether a track that was not sighted is behind something, given the masks that were."""
    if track.sightings < P["n"] or track.absence > P["hidden_s"] or not track.now.whole:
        return False
    if share_under(track.now.whole, shown) > (P["under"] if track.seen.occlusion > 0.1 else 0.85):
        return True
    return track.behind_scenery


def is_behind_scenery(belief: Belief, others: Sequence[Mask]) -> bool:
    """Whether much of a sighted object is behind something that is not tracked, such as a wall."""
    return bool(
        belief.hidden and belief.occlusion > P["occ"] and share_under(belief.hidden, others) < 0.5
    )


def share_under(mask: Mask, others: Sequence[Mask]) -> float:
    return sum(map(mask.overlap, others)) / max(mask.area, 1)
