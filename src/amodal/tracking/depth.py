"""Which objects lie behind which. Only what is not behind an object can hide it."""

from collections.abc import Sequence

import numpy as np

from amodal.structures.boxes import intersections
from amodal.tracking.track import Track

CLAIMED = 0.3  # the share of an object that another's whole shape must pass behind
SURROUNDED = 0.4  # or, if it is seen whole, that must lie in the box of a much larger one
NEARER = 0.15  # the share of another's height by which an object must reach lower


def update_backdrops(tracks: Sequence[Track]) -> None:
    """Note what each sighted track lies on: a cup on its table, a bag on its carrier.

    The order holds for as long as the two overlap, even while either is overlooked.
    """
    if not tracks:
        return
    boxes = np.array([track.now.shape.box for track in tracks])
    inside = intersections(boxes, boxes) / boxes[:, 2:].prod(1)[:, None]
    for track, shares in zip(tracks, inside, strict=True):
        near = {tracks[n]: shares[n] for n in np.flatnonzero(shares).tolist()}
        track.backdrops = frozenset(
            other
            for other, share in near.items()
            if other is not track and (other in track.backdrops or _lies_on(track, other, share))
        )


def _lies_on(track: Track, other: Track, share_in_box: float) -> bool:
    ours, theirs = track.now.sighting, other.now.sighting
    if ours and theirs and ours.label == theirs.label and _stands_before(track, other):
        return True
    if not (ours and theirs) or theirs.visible.area < ours.visible.area:
        return False
    is_dwarfed = theirs.visible.area > 3 * ours.visible.area
    if is_dwarfed and track.now.clear and share_in_box > SURROUNDED:
        return True
    behind = ours.visible.overlap(theirs.visible)
    behind += ours.visible.overlap(theirs.guess) if theirs.guess else 0
    return behind > CLAIMED * ours.visible.area


def _stands_before(track: Track, other: Track) -> bool:
    """Of two things of one kind, the one whose feet show lower in the picture is nearer."""
    (_, y, _, height), (_, top, _, extent) = track.last.box, other.now.whole.box
    return bool(y + height > top + extent + NEARER * extent and height > extent)
