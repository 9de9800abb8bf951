"""From a visible fragment to the whole shape: align what is remembered, add what may be hidden."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.warp import box_to_box, coverage, draw_mask
from amodal.structures import Bits, Floats, Mask
from amodal.tracking.belief import CLEAR
from amodal.tracking.crowd import Others
from amodal.tracking.shape import SIDE, UNIT, Shape
from amodal.tracking.sightings import Sighting

# All work is on a canvas on which the shape's box is SIDE cells wide and high, whatever its size.
PAD = 16  # each side of the box can move this far in one step
CANVAS = SIDE + 2 * PAD
CENTRED = UNIT + np.array([PAD, PAD, 0, 0])

# What alignment pays, in shares of the shape's area, for each squared change.
SHIFT_COST, SCALE_COST, ASPECT_COST = 2.0, 1.0, 4.0
FRAGMENT_SCALE_COST = 0.3
MIN_FIT = 0.4  # below this share of the fragment's outline, a shape does not explain it
MAX_MISSING = 0.5  # nor does it if this much of it is gone for no reason
TIGHT_FIT = 0.5  # above this, a large lacking piece is hidden with no other sign of an occluder
MIN_GUESSED, MIN_COVERED = 0.15, 0.6  # otherwise, the share of it that must be under either sign
SLIVER_REST = 0.75  # with no head to ask, what so little outline lacks is hidden, fit or not
VOUCHED = 0.4  # an amodal head may take less than this share of an object for all of it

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


class Completion(NamedTuple):
    hidden: Mask  # the part inside the picture that does not show
    beyond: float  # the share of the shape that is outside the picture
    missing: float  # the share that is gone, with no sign of anything in front of it
    fits: bool  # whether the shape explains the fragment's outline


class _Evidence(NamedTuple):
    """What is known of each cell of the canvas."""

    shown: Bits
    guessed: Bits  # to be hidden, by the segmenter
    occupied: Bits  # by other objects
    outside: Bits  # the picture

    @classmethod
    def around(cls, box: Floats, sighting: Sighting, others: Others) -> "_Evidence":
        matrix = box_to_box(box, CENTRED)
        left, top, width, height = _window(box).tolist()

        def drawn(*masks: Mask | None) -> Bits:
            cells = np.zeros((CANVAS, CANVAS), bool)
            for mask in filter(None, masks):
                cells |= coverage(mask, matrix, (CANVAS, CANVAS)) > 127
            return cells

        steps = (np.arange(CANVAS) + 0.5) / CANVAS
        x, y, (rows, columns) = left + width * steps, top + height * steps, sighting.visible.size
        # Masks stop a little short of the edge that cuts them.
        outside = (np.abs(y / rows - 0.5) > 0.495)[:, None] | (np.abs(x / columns - 0.5) > 0.495)
        occupied = drawn(*others.near((left, top, width, height)).values())
        return cls(drawn(sighting.visible), drawn(sighting.guess), occupied, outside)


def align(shape: Shape, sighting: Sighting, others: Others) -> Shape:
    """Move and stretch a shape to hold the fragment, and to stay off the ground seen around it."""
    return _placed(shape, sighting, others, firmness=1)[1]


def find_again(starts: Sequence[Shape], sighting: Sighting, others: Others) -> Shape:
    """Align a shape that has been out of sight, from the best of the places where it may be."""
    placements = (_placed(s.holding(sighting.box), sighting, others, firmness=0.3) for s in starts)
    return max(placements, key=lambda placement: placement[0])[1]


def _placed(
    shape: Shape, sighting: Sighting, others: Others, firmness: float
) -> tuple[float, Shape]:
    """The best placement near where the shape is, and its merit."""
    seen = _Evidence.around(shape.box, sighting, others)
    cover = _grown(seen.guessed, 5) | seen.occupied | seen.outside
    if sighting.guess is None:  # an edge deep inside the shape is then taken for an occluder's
        cover |= _shrunk(_on_canvas(shape) > 0.5, 7)
    gain = np.full((CANVAS, CANVAS), -0.03, np.float32)
    gain[_grown(seen.shown, 7)] = -1
    gain[cover] = 0
    gain[seen.guessed] = 0.15
    gain[seen.shown] = 1
    gain /= shape.cells.sum() + 1

    cells = np.zeros((SIDE + 1, SIDE + 1), np.float32)
    cells[:SIDE, :SIDE] = shape.cells
    effort = SHIFT_COST * _SHIFT**2 + SCALE_COST * _SCALE**2 + 0.1 * (abs(_SHIFT) + abs(_SCALE))
    # A small fragment says little about the size of the whole.
    unseen = max(1 - sighting.visible.area / (shape.area + 1), 0)
    effort = firmness * effort + FRAGMENT_SCALE_COST * unseen**2 * abs(_SCALE)
    skew = np.log(shape.box[2] / shape.box[3]) - shape.aspect
    across = down = _UNMOVED
    for tie in (0, ASPECT_COST):  # with one axis fixed, one product rates all of the other's
        gains = _product(cells[:, _SOURCE[across]], gain.T).take(_FLAT_SOURCE).sum(1)
        down = int((gains - effort - tie * (skew + _SCALE[across] - _SCALE) ** 2).argmax())
        gains = _product(cells[_SOURCE[down]].T, gain).take(_FLAT_SOURCE).sum(1)
        merits = gains - effort - ASPECT_COST * (skew + _SCALE - _SCALE[down]) ** 2
        across = int(merits.argmax())
    cell = shape.box[2:] / SIDE
    start, length = _START[[across, down]] - PAD, _LENGTH[[across, down]]
    box = np.concatenate([shape.box[:2] + start * cell, (length * cell).clip(2)])
    return float(merits[across] - effort[down]), shape.at(box)


def complete(shape: Shape, sighting: Sighting, others: Others) -> Completion:
    """Fuse an aligned shape with the segmenter's guess, where something could be in front."""
    seen = _Evidence.around(shape.box, sighting, others)
    remembered = _on_canvas(shape)
    whole = remembered > 0.5
    total, fit = np.count_nonzero(whole) + 1, _fit(whole, seen)
    lacking = whole & ~seen.shown & ~seen.outside
    covered = lacking & (seen.guessed | seen.occupied)
    hidden, missing = _thick(covered, 3) & lacking, 0.0
    # Slivers along the outline are misalignment or a moved limb, so only thick pieces count.
    count, pieces = cv2.connectedComponents((_thick(lacking, 7) & lacking).view(np.uint8))
    large = 0.08 if sighting.guess is None else 0.2
    shown = np.count_nonzero(seen.shown)
    is_said_whole = sighting.guess is not None and np.count_nonzero(seen.guessed) < CLEAR * shown
    is_vouched = is_said_whole and shown > VOUCHED * total
    for piece in (pieces == index for index in range(1, count)):
        share = np.count_nonzero(piece) / total
        is_backed = seen.guessed[piece].mean() > MIN_GUESSED or covered[piece].mean() > MIN_COVERED
        is_backed |= sighting.guess is None and share > SLIVER_REST
        if is_backed or (fit > TIGHT_FIT and share > large and not is_vouched):
            hidden |= piece
        else:
            missing += share * (1 - covered[piece].mean())
    hidden |= seen.guessed & (remembered > 0.3)
    hidden &= _joined(_grown(hidden | seen.shown, 5) | seen.outside & whole, seen.shown)

    drawn = Mask.empty(sighting.visible.size)
    if np.count_nonzero(hidden) > 0.02 * total:
        seamless = hidden | (_grown(hidden, 3) & seen.shown)
        soft = cv2.blur(seamless.astype(np.float32), (3, 3))
        drawn = draw_mask(soft, _window(shape.box), drawn.size) - sighting.visible
    beyond = np.count_nonzero(whole & seen.outside & ~seen.shown) / total
    return Completion(drawn, float(beyond), float(missing), fit > MIN_FIT and missing < MAX_MISSING)


def _fit(whole: Bits, seen: _Evidence) -> float:
    """The share of the fragment's outline, where nothing cuts it, that runs along the shape's."""
    cut = _grown(seen.guessed | seen.occupied | seen.outside, 5)
    own = seen.shown & ~_shrunk(seen.shown, 3) & ~cut
    along = _grown(whole, 7) & ~_shrunk(whole, 9)
    return float((np.count_nonzero(own & along) + 10) / (np.count_nonzero(own) + 10))


def _on_canvas(shape: Shape) -> Floats:
    return cv2.copyMakeBorder(shape.cells, PAD, PAD, PAD, PAD, cv2.BORDER_CONSTANT)


def _window(box: Floats) -> Floats:
    """The canvas around a box, in pixels."""
    return np.concatenate([box[:2] - box[2:] * PAD / SIDE, box[2:] * CANVAS / SIDE])


def _product(a: Floats, b: Floats) -> Floats:
    """A matrix product in row bands, each too small for BLAS to wake threads that then spin."""
    return np.matmul(np.ascontiguousarray(a).reshape(5, -1, CANVAS), np.ascontiguousarray(b))


def _joined(cells: Bits, roots: Bits) -> Bits:
    """The pieces of `cells` that hold any of `roots`."""
    count, pieces = cv2.connectedComponents(cells.view(np.uint8))
    return (np.bincount(pieces[roots], minlength=count) > 0).take(np.asarray(pieces, int))


def _thick(cells: Bits, side: int) -> Bits:
    return _grown(_shrunk(cells, side), side + 2)


def _grown(cells: Bits, side: int) -> Bits:
    return cv2.dilate(cells.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def _shrunk(cells: Bits, side: int) -> Bits:
    return cv2.erode(cells.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
