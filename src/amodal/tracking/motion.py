"""How the camera and each object moved since the last frame, from sparse optical flow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.pictures import resized
from amodal.structures import Floats, Mask, Picture

PIXELS = 480 * 270  # flow is measured on a picture of this area
BACKGROUND_POINTS, OBJECT_POINTS = 160, 20
PATIENCE = 2.0  # seconds for which most of the picture may move unlike the camera


class Flow(NamedTuple):
    """Points that could be followed there and back again."""

    start: Floats
    end: Floats

    def shift(self, onto: Mask | None = None) -> Floats | None:
        """The median motion, of the points that land on `onto` if given."""
        moves = self.end - self.start
        moves = moves if onto is None else moves[onto.holds(self.end)]
        return np.median(moves, axis=0) if len(moves) >= 3 else None


class Motion:
    def __init__(self) -> None:
        self.camera: Floats = np.eye(2, 3)  # takes points from the last frame to this one
        self._grey: Picture | None = None
        self._outvoted = math.inf  # seconds; at first, the majority decides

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
        self.camera = self._fit_camera(flows[0], 1 / scale, elapsed)
        return flows[1:]

    def carried(self, points: Floats) -> Floats:
        """Where the camera's motion alone takes points."""
        return points @ self.camera[:, :2].T + self.camera[:, 2]

    def _fit_camera(self, flow: Flow, pixel: float, elapsed: float) -> Floats:
        """Prefer points that move as the camera just did: a passing lorry may be the majority."""
        slack = 2.5 * pixel + 0.3 * np.linalg.norm(self.carried(flow.start) - flow.start, axis=1)
        steady = np.linalg.norm(self.carried(flow.start) - flow.end, axis=1) < slack
        self._outvoted = 0 if 2 * steady.sum() > len(steady) else self._outvoted + elapsed
        if steady.sum() >= 10 and self._outvoted < PATIENCE:
            flow = Flow(flow.start[steady], flow.end[steady])
        if len(flow.start) < 10:
            return np.eye(2, 3)
        matrix, _ = cv2.estimateAffinePartial2D(*flow, ransacReprojThreshold=pixel, maxIters=200)
        return np.eye(2, 3) if matrix is None else matrix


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
