"""Drawing tracked objects: what shows is filled in, what is hidden is hatched and outlined."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from amodal.structures import Bits, Mask, Picture, TrackedObject

Colour = tuple[int, int, int]
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def colour_of(id: int) -> Colour:
    """Steps of the golden ratio keep the hues of nearby ids far apart."""
    levels = colorsys.hsv_to_rgb(id * 0.618034 % 1, 0.85 - 0.2 * (id // 8 % 2), 1)
    red, green, blue = (round(255 * level) for level in levels)
    return red, green, blue


def draw(rgb: Picture, objects: Sequence[TrackedObject], warning: str = "") -> Picture:
    canvas = rgb.copy()
    pen = max(round(min(rgb.shape[:2]) / 480), 1)
    objects = sorted((obj for obj in objects if obj.mask), key=lambda obj: -obj.mask.area)
    filled = [obj.mask if obj.visible is None else obj.visible for obj in objects]
    for obj, shown in zip(objects, filled, strict=True):
        _tint(canvas, shown, shown.crop, colour_of(obj.id), 0.45)
        cv2.polylines(canvas, _outline(shown), True, colour_of(obj.id), pen, cv2.LINE_AA)
    for obj, shown in zip(objects, filled, strict=True):
        if hidden := obj.mask - shown:
            _tint(canvas, hidden, hidden.crop & _stripes(hidden, pen), colour_of(obj.id), 0.8)
            outline = _outline(hidden)
            cv2.polylines(canvas, outline, True, colour_of(obj.id), pen, cv2.LINE_AA)
            cv2.polylines(canvas, _dashes(outline, 5 * pen), False, WHITE, pen, cv2.LINE_AA)
    for obj in objects:
        _label(canvas, obj, pen)
    for colour, width in ((BLACK, 4 * pen), (WHITE, pen)) if warning else ():
        cv2.putText(
            canvas, warning, (8 * pen, 24 * pen), FONT, 0.7 * pen, colour, width, cv2.LINE_AA
        )
    return canvas


def _tint(canvas: Picture, mask: Mask, where: Bits, colour: Colour, strength: float) -> None:
    if mask:
        x, y, width, height = mask.box
        region = canvas[y : y + height, x : x + width]
        blend = np.column_stack([(1 - strength) * np.eye(3), strength * np.array(colour)])
        cv2.copyTo(cv2.transform(region, blend), where.view(np.uint8), region)


def _stripes(mask: Mask, pen: int) -> Bits:
    height, width = mask.crop.shape
    line = np.arange(height + width - 1) % (8 * pen) < 2 * pen
    return np.lib.stride_tricks.sliding_window_view(line, width)


def _outline(mask: Mask) -> Sequence[Picture]:
    if not mask:
        return []
    pixels, origin = mask.crop.view(np.uint8), (mask.x, mask.y)
    return cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=origin)[0]


def _dashes(outline: Sequence[Picture], length: int) -> list[Picture]:
    return [
        line[start : start + length]
        for line in outline
        for start in range(0, len(line), 2 * length)
    ]


def _label(canvas: Picture, obj: TrackedObject, pen: int) -> None:
    text = f"{obj.label} {obj.id}" + (" hidden" if obj.state == "hidden" else "")
    scale, colour = 0.42 * pen, colour_of(obj.id)
    (width, height), below = cv2.getTextSize(text, FONT, scale, pen)
    width, height = width + 4 * pen, height + below + pen
    x = obj.mask.x + (obj.mask.box[2] - width) // 2
    x, y = max(min(x, canvas.shape[1] - width), 0), max(obj.mask.y - height, 0)
    paper, ink = (BLACK, WHITE) if obj.state == "hidden" else (colour, BLACK)
    if np.dot(paper, (0.3, 0.6, 0.1)) < 110:
        ink = WHITE
    cv2.rectangle(canvas, (x, y), (x + width, y + height), paper, cv2.FILLED)
    cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, pen)
    cv2.putText(canvas, text, (x + 2 * pen, y + height - below), FONT, scale, ink, pen, cv2.LINE_AA)
