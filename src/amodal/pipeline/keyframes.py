"""Choosing the frames that must be segmented: all but those that their neighbours describe."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2

from amodal.media.pictures import resized
from amodal.media.source import Still
from amodal.structures import Picture

MAX_GAP = 0.085  # seconds between keyframes: every second frame at 24 to 30 FPS
MAX_CHANGE = 0.35  # the share of the picture that may change across that gap
THUMBNAIL = 72, 128
Skipped = list[tuple[int, float]]  # frames, by number and time


class Keyframe(NamedTuple):
    still: Still
    skipped: Skipped  # just before it


def keyframes(stills: Iterable[Still]) -> Iterator[Keyframe]:
    """The first and last frames, and those on both sides of a cut, are always among them."""
    key: tuple[float, Picture] | None = None  # the last keyframe's time and thumbnail
    held: tuple[Keyframe, Picture] | None = None  # a frame whose successor decides its fate
    for still in stills:
        small, skipped = resized(still.rgb, THUMBNAIL), []
        if held:
            (last, earlier), last_small = held
            is_near = key and still.time - key[0] <= MAX_GAP
            if key and is_near and _is_alike(key[1], last_small) and _is_alike(key[1], small):
                skipped = [*earlier, (last.number, last.time)]
            else:
                key = last.time, last_small
                yield held[0]
        held = Keyframe(still, skipped), small
    if held:
        yield held[0]


def _is_alike(a: Picture, b: Picture) -> bool:
    return bool((cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY) > 20).mean() <= MAX_CHANGE)
