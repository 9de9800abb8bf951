"""Finding jump cuts as they happen."""

from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.pictures import resized
from amodal.structures import Floats, Picture

BLOCK = 10  # thumbnail pixels
BLOCKS = 16 * 9


class Comparison(NamedTuple):
    changed: float  # the share of blocks that differ, once optical flow is undone
    followed: float  # the share of textured blocks that are then alike
    pan: Floats  # the median flow across and down, as shares of the picture


class CutDetector:
    """At a cut, optical flow explains almost none of the picture. A pan, a flash or a wall
    that sweeps past changes as many pixels, but leaves their texture to be followed."""

    def __init__(self) -> None:
        self._previous: Picture | None = None
        self._was_followed = True

    def is_cut(self, rgb: Picture) -> bool:
        """Whether this frame starts a new shot. The first frame does not."""
        before, now = self._previous, thumbnail(rgb)
        self._previous = now
        if before is None or before.shape != now.shape:
            return before is not None
        changed, followed, _ = compare(before, now)
        was_followed, self._was_followed = self._was_followed, followed > 0.3
        if changed < 0.5 or followed > 0.3:
            return False
        # A whip pan is hard to follow too, but it starts gradually and keeps its colours.
        is_sudden = followed < 0.1 and was_followed
        return is_sudden or _colour_distance(*_without_bars(before, now)) > 0.3


def thumbnail(rgb: Picture) -> Picture:
    ratio = np.clip(rgb.shape[0] / rgb.shape[1], 1 / 8, 8)
    rows, columns = round((BLOCKS * ratio) ** 0.5), round((BLOCKS / ratio) ** 0.5)
    return resized(rgb, (rows * BLOCK, columns * BLOCK))


def compare(before: Picture, now: Picture) -> Comparison:
    """Take two thumbnails."""
    size = before.shape[1::-1]
    before, now = _without_bars(before, now)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    flow = search.calc(_grey(before), _grey(now), None)  # type: ignore[call-overload]
    pan = np.median(flow[::BLOCK, ::BLOCK], (0, 1)) / size
    flow += np.indices(before.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    undone = cv2.remap(now, flow, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    changed = _blocks(cv2.absdiff(before, undone)).mean(2) >= 8
    a, b = (x - cv2.blur(x, (5, 5)) for x in (_grey(p).astype("f4") for p in (before, undone)))
    energy_a, energy_b = _blocks(a * a), _blocks(b * b)
    textured = np.maximum(energy_a, energy_b) > 4
    alike = _blocks(a * b) > 0.6 * np.sqrt(energy_a * energy_b) + 0.1
    followed = (alike & textured).sum() / max(textured.sum(), 1)
    return Comparison(float(changed.mean()), float(followed), pan)


def _without_bars(before: Picture, now: Picture) -> tuple[Picture, Picture]:
    """Letterbox bars outlast every cut."""
    x, y, width, height = cv2.boundingRect((_grey(cv2.max(before, now)) > 12).view(np.uint8))
    if min(width, height) < 3 * BLOCK + 4:
        return before, now
    inside = slice(y + 2, y + height - 2), slice(x + 2, x + width - 2)
    return before[inside].copy(), now[inside].copy()


def _colour_distance(before: Picture, now: Picture) -> float:
    """The share of pixels that would have to change colour to make the histograms equal."""
    a, b = (cv2.calcHist([p], [0, 1, 2], None, [6] * 3, [0, 256] * 3) for p in (before, now))
    return float(np.abs(a - b).sum() / (2 * a.sum()))


def _grey(rgb: Picture) -> Picture:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _blocks(x: Floats) -> Floats:
    return cv2.resize(x, (x.shape[1] // BLOCK, x.shape[0] // BLOCK), interpolation=cv2.INTER_AREA)
