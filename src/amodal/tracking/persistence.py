"""Why an object has vanished: it left the picture, it is covered, or the detector missed it."""

import numpy as np

from amodal.structures.boxes import clip_boxes
from amodal.tracking.belief import Belief
from amodal.tracking.crowd import Others, share_under
from amodal.tracking.track import Track

MAX_HIDDEN = 2.0  # seconds for which a hidden object is predicted
MIN_SHRINKAGE = 0.3  # the share that must have gone behind scenery before it vanished
MAX_LEAVING = 0.4  # an object that was more hidden than this may have vanished for that reason
# The share that must lie under tracked objects: of one that was already going under, or of any.
MIN_UNDER, MOST_UNDER = 0.5, 0.85


def has_left(track: Track) -> bool:
    """Whether it was last seen at the picture's edge, and has gone on outward."""
    if track.seen.occlusion > MAX_LEAVING:
        return False
    part, size = track.last.box, np.array(track.now.size[::-1])
    outward = (part[:2] + part[2:] > 0.99 * size).astype(int) - (part[:2] < 0.01 * size)
    is_going = (track.travel * outward > 0.25 * part[2:]).any()
    return bool(is_going or (outward.any() and _is_outside(track.now)))


def is_covered(track: Track, shown: Others) -> bool:
    """Whether a track that was not sighted is behind something, given the masks that were."""
    if track.identity.sightings < 3 or track.absence > MAX_HIDDEN or _is_outside(track.now):
        return False
    if track.behind_scenery and not track.now.in_view:
        return True
    needed = MIN_UNDER if track.seen.occlusion > 0.1 else MOST_UNDER
    return share_under(track.now.whole, shown) > needed


def is_behind_scenery(belief: Belief, others: Others) -> bool:
    """Whether a sighted object has shrunk behind something that is not tracked, such as a wall."""
    if not (belief.recalled and belief.hidden and belief.occlusion > MIN_SHRINKAGE):
        return False
    return share_under(belief.hidden, others) < MIN_UNDER


def _is_outside(belief: Belief) -> bool:
    (height, width), box = belief.size, belief.shape.box
    return bool(clip_boxes(box[None], width, height)[0, 2:].prod() < 0.5 * box[2:].prod())
