"""From a visible fragment to the whole shape: align what is remembered, add what may be hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.warp import box_to_box, coverage, draw_mask
from amodal.structures import Bits, Floats, Mask
from amodal.tracking.shape import SIDE, UNIT, Shape
from amodal.tracking.sightings import Sighting

P = dict(free=0.03, guess=0.15, shift=1.0, scale=1.0, aspect=2.0, l1=0.1, solid=0.2, gw=0.3, ring=7, fit=.8, open=7)
PAD = 16  # cells around a shape's box; each of its sides can move this far in one step
CANVAS = SIDE + 2 * PAD
CENTRED = UNIT + np.array([PAD, PAD, 0, 0])

# Every placement of a shape along one axis: where it starts, its length, and for each cell of
# the canvas the shape's cell that lands there (SIDE for none).
_STEPS = np.array([-16, -13, -10, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 10, 13, 16])
_START = np.repeat(PAD + _STEPS, len(_STEPS))
_LENGTH = np.tile(PAD + SIDE + _STEPS, len(_STEPS)) - _START
_SOURCE = ((np.arange(CANVAS) + 0.5 - _START[:, None]) * SIDE // _LENGTH[:, None]).astype(int)
_SOURCE[(_SOURCE < 0) | (_SOURCE > SIDE)] = SIDE
_FLAT_SOURCE = _SOURCE * CANVAS + np.arange(CANVAS)
_SHIFT, _SCALE = (_START + _LENGTH / 2 - CANVAS / 2) / SIDE, np.log(_LENGTH / SIDE)
_UNMOVED = len(_START) // 2


@dataclass(frozen=True)
class Completion:
    hidden: Mask  # the part inside the picture that does not show
    beyond: float = 0.0  # the share of the whole shape that is outside the picture
    missing: float = 0.0  # the share that is gone with nothing known to be in front of it


class _Evidence(NamedTuple):
    """What is known around a box, each on a canvas on which that box is `CENTRED`."""

    shown: Bits
    guessed: Bits
    occupied: Bits  # by other objects
    outside: Bits  # the picture

    @classmethod
    def around(cls, box: Floats, sighting: Sighting, others: Sequence[Mask]) -> "_Evidence":
        matrix = box_to_box(box, CENTRED)
        left, top, width, height = _window(box)

        def drawn(*masks: Mask | None) -> Bits:
            cells = np.zeros((CANVAS, CANVAS), bool)
            for mask in filter(None, masks):
                x, y, w, h = mask.box
                if x < left + width and left < x + w and y < top + height and top < y + h:
                    cells |= coverage(mask, matrix, (CANVAS, CANVAS)) > 127
            return cells

        steps = (np.arange(CANVAS) + 0.5) / CANVAS
        x, y, (rows, columns) = left + width * steps, top + height * steps, sighting.visible.size
        # Masks stop a little short of the edge that cuts them.
        outside = (np.abs(y / rows - 0.5) > 0.495)[:, None] | (np.abs(x / columns - 0.5) > 0.495)
        return cls(drawn(sighting.visible), drawn(sighting.guess), drawn(*others), outside)


def align(shape: Shape, sighting: Sighting, others: Sequence[Mask], firmness: float = 1) -> Shape:
    """Move and stretch a shape to hold the fragment, and to stay off the ground seen around it.

    `firmness` is the trust in where the shape is now.
    """
    seen = _Evidence.around(shape.box, sighting, others)
    cover = _grown(seen.guessed, 5) | seen.occupied | seen.outside
    gain = np.full((CANVAS, CANVAS), -P["free"], np.float32)
    gain[_grown(seen.shown, P["ring"])] = -1
    gain[cover] = 0
    gain[seen.guessed] = P["guess"]
    gain[seen.shown] = 1
    gain /= shape.cells.sum() + 1

    cells = np.zeros((SIDE + 1, SIDE + 1), np.float32)
    cells[:SIDE, :SIDE] = shape.cells
    moved = P["shift"] * _SHIFT**2 + P["scale"] * _SCALE**2 + P["l1"] * (abs(_SHIFT) + abs(_SCALE))
    skew = np.log(shape.box[2] / shape.box[3]) - shape.aspect
    across = down = _UNMOVED
    for tie in (0.0, 1.0):  # with one axis fixed, all placements on the other cost one product
        fits = (cells[:, _SOURCE[across]] @ gain.T).take(_FLAT_SOURCE).sum(1)
        distortion = tie * P["aspect"] * (skew + _SCALE[across] - _SCALE) ** 2
        down = int((fits - firmness * moved - distortion).argmax())
        fits = (cells[_SOURCE[down]].T @ gain).take(_FLAT_SOURCE).sum(1)
        distortion = P["aspect"] * (skew + _SCALE - _SCALE[down]) ** 2
        across = int((fits - firmness * moved - distortion).argmax())
    cell = shape.box[2:] / SIDE
    start, length = _START[[across, down]] - PAD, _LENGTH[[across, down]]
    return shape.at(np.concatenate([shape.box[:2] + start * cell, (length * cell).clip(2)]))


def complete(shape: Shape, sighting: Sighting, others: Sequence[Mask]) -> Completion:
    """Fuse an aligned shape with the segmenter's guess, where something could be in front."""
    seen = _Evidence.around(shape.box, sighting, others)
    remembered = np.zeros((CANVAS, CANVAS), np.float32)
    remembered[PAD:-PAD, PAD:-PAD] = shape.cells
    whole = remembered > 0.5
    total = np.count_nonzero(whole) + 1
    lacking = whole & ~seen.shown & ~seen.outside
    # Slivers along the outline are misalignment or a moved limb, not occlusion.
    solid = _grown(_shrunk(lacking, P["open"]), P["open"] + 2) & lacking
    covered = lacking & (seen.guessed | seen.occupied)
    fits = np.count_nonzero(whole & seen.shown) > P["fit"] * np.count_nonzero(seen.shown)

    hidden, missing = _grown(_shrunk(covered, 3), 5) & lacking, 0.0
    count, parts = cv2.connectedComponents(solid.view(np.uint8))
    for part in (parts == index for index in range(1, count)):
        share, support = np.count_nonzero(part) / total, covered[part].mean()
        if support > 0.15 or (fits and share > (0.08 if sighting.guess is None else P["solid"])):
            hidden |= part
        else:
            missing += share
    hidden |= seen.guessed & (remembered > 0.5 - P["gw"])
    beyond = np.count_nonzero(whole & seen.outside & ~seen.shown) / total
    if np.count_nonzero(hidden) < 0.02 * total:
        return Completion(Mask.empty(sighting.visible.size), beyond, missing)
    joined = hidden | (_grown(hidden, 3) & seen.shown)  # leave no seam at the fragment
    soft = cv2.blur(joined.astype(np.float32), (3, 3))
    drawn = draw_mask(soft, _window(shape.box), sighting.visible.size)
    return Completion(drawn - sighting.visible, beyond, missing)


def _window(box: Floats) -> Floats:
    """The canvas around a box, in pixels."""
    return np.concatenate([box[:2] - box[2:] * PAD / SIDE, box[2:] * CANVAS / SIDE])


def _grown(cells: Bits, side: int) -> Bits:
    return cv2.dilate(cells.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def _shrunk(cells: Bits, side: int) -> Bits:
    return cv2.erode(cells.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
