"""How the camera and each object moved since the last frame, from sparse optical flow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.pictures import resized
from amodal.structures import Floats, Mask, Picture
from amodal.tracking.camera import Camera

PIXELS = 480 * 270  # flow is measured on a picture of this area
BACKGROUND_POINTS, OBJECT_POINTS = 160, 20


class Flow(NamedTuple):
    """Points that could be followed there and back again."""

    start: Floats
    end: Floats

    def shift(self, onto: Mask | None = None) -> Floats | None:
        """The median motion, of the points that land on `onto` if given."""
        moves = self.end - self.start
        moves = moves if onto is None else moves[onto.holds(self.end)]
        return np.median(moves, axis=0) if len(moves) >= 3 else None

    def zoom(self, onto: Mask) -> float | None:
        """The log of how much the points that land on `onto` have spread."""
        kept = onto.holds(self.end)
        if kept.sum() < 6:
            return None
        start, end = (points[kept, None] - points[kept] for points in self)
        zooms = []
        for before, after in zip(start.T, end.T, strict=True):  # across, then down
            far = before > 0.4 * before.max()
            zooms.append(np.median(after[far] / before[far]) if far.any() else 1)
        # A swinging limb or an occluder's edge changes one axis; coming nearer changes both.
        return math.log(max(float(np.median([*zooms, 1])), 0.1))


class Motion:
    def __init__(self) -> None:
        self.camera = Camera()
        self._grey: Picture | None = None

    def update(self, rgb: Picture, shown: Sequence[Mask], elapsed: float) -> list[Flow]:
        """Measure the camera, and return the flow of each mask of the last frame."""
        height, width = rgb.shape[:2]
        scale = min(math.sqrt(PIXELS / (height * width)), 1)
        size = max(round(height * scale), 1), max(round(width * scale), 1)
        before, now = self._grey, resized(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size)
        self._grey = now
        if before is None:
            return []
        background = _grid(0, 0, width, height, math.sqrt(height * width / BACKGROUND_POINTS))
        for mask in shown:
            background = background[~mask.holds(background)]
        groups = [background, *map(_points_on, shown)]
        start = np.concatenate(groups)
        end, good = _follow(before, now, (start * scale).astype(np.float32))
        bounds = np.cumsum([len(points) for points in groups])[:-1]
        parts = zip(groups, np.split(end, bounds), np.split(good, bounds), strict=True)
        flows = [Flow(first[kept], last[kept] / scale) for first, last, kept in parts]
        self.camera.update(*flows[0], 1 / scale, elapsed)
        return flows[1:]


def _follow(before: Picture, now: Picture, start: Floats) -> tuple[Floats, Floats]:
    """Where the points went, and which of them come back when followed the other way."""

    def step(source: Picture, target: Picture, points: Floats) -> tuple[Floats, Floats]:
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            source, target, points, None, winSize=(9, 9), maxLevel=3, criteria=criteria
        )
        return moved.reshape(-1, 2), found.ravel() == 1

    if not len(start):
        return start, np.zeros(0, bool)
    end, found = step(before, now, start)
    back, found_back = step(now, before, end)
    return end, found & found_back & (np.linalg.norm(back - start, axis=1) < 1)


def _grid(x: int, y: int, width: int, height: int, step: float) -> Floats:
    across = np.arange(x + min(step, width) / 2, x + width, step)
    down = np.arange(y + min(step, height) / 2, y + height, step)
    return np.column_stack([np.tile(across, len(down)), np.repeat(down, len(across))])


def _points_on(mask: Mask) -> Floats:
    points = _grid(*mask.box, max(math.sqrt(mask.area / OBJECT_POINTS), 3))
    return points[mask.holds(points)]
