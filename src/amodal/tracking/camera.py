"""The camera's motion, told apart from that of a wall or a lorry that fills the picture."""

import math

import cv2
import numpy as np

from amodal.structures import Bits, Floats

STILL = np.eye(2, 3)
MIN_POINTS = 10
PATIENCE = 2.0  # seconds for which most of the picture may move unlike the camera
FADING_SPAN = 1.0  # seconds over which motion that cannot be seen is taken to die away
MIN_SCREEN = 0.12  # the share of the points that must move together to be a passing screen


class Camera:
    def __init__(self) -> None:
        self._step: Floats = STILL  # takes points from the last frame to this one
        # How the ground and a screen in front of it move: a step less STILL, for each second.
        self._ground: Floats | None = None
        self._screen: Floats | None = None
        self._outvoted = 0.0  # seconds

    def carried(self, points: Floats) -> Floats:
        """Where the camera's motion alone takes points."""
        return _moved(points, self._step)

    def update(self, start: Floats, end: Floats, pixel: float, elapsed: float) -> None:
        """Take points that are on no object, and that are measured to within `pixel`."""

        def follow(rate: Floats | None, give: float) -> Bits:
            if rate is None:
                return np.zeros(len(start), bool)
            expected = _moved(start, STILL + rate * elapsed)
            slack = 2.5 * pixel + give * np.linalg.norm(expected - start, axis=1)
            return np.linalg.norm(expected - end, axis=1) < slack

        steady = follow(self._ground, 0.3)
        screened = follow(self._screen, 0.2) & ~steady
        self._outvoted = self._outvoted + elapsed if screened.sum() > steady.sum() else 0
        if self._outvoted > PATIENCE:
            steady, screened, self._screen = screened, steady, None
        ground = steady if steady.sum() >= MIN_POINTS else ~screened
        step = _fit(start[ground], end[ground], pixel)
        if step is None:
            fading = math.exp(-elapsed / FADING_SPAN)
            step = STILL if self._ground is None else STILL + self._ground * elapsed * fading
        self._step = step
        if elapsed > 0:
            self._ground = (step - STILL) / elapsed
            rest = ~follow(self._ground, 0.3)
            screen = _fit(start[rest], end[rest], pixel, MIN_SCREEN * len(start))
            self._screen = None if screen is None else (screen - STILL) / elapsed


def _moved(points: Floats, step: Floats) -> Floats:
    return points @ step[:, :2].T + step[:, 2]


def _fit(start: Floats, end: Floats, pixel: float, least: float = 0) -> Floats | None:
    """The motion that most of the points share, if at `least` that many do."""
    if len(start) < max(least, MIN_POINTS):
        return None
    step, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=pixel, maxIters=200)
    return step if step is not None and agree.sum() >= least else None
