"""What lets a `Frame` show itself, in a notebook or a preview."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from amodal.media import overlay
from amodal.media.pictures import resized
from amodal.structures import Picture, Size, TrackedObject

MAX_SIDE = 1280
GREY = 64


@dataclass(frozen=True)
class Canvas:
    """A frame's picture is fetched when it is wanted, so that keeping frames costs little."""

    size: Size
    fetch: Callable[[], Picture | None]

    @classmethod
    def holding(cls, rgb: Picture) -> "Canvas":
        return cls(rgb.shape[:2], lambda: rgb)

    @classmethod
    def borrowing(cls, rgb: Picture) -> "Canvas":
        """It has the picture for as long as the picture's owner does."""
        return cls(rgb.shape[:2], weakref.ref(rgb))

    def picture(self) -> Picture | None:
        return self.fetch()

    def encode(self, objects: Sequence[TrackedObject], suffix: str) -> bytes:
        """The objects over the picture, or over grey once that is gone, as a picture file."""
        rgb = self.fetch()
        rgb = np.full((*self.size, 3), GREY, np.uint8) if rgb is None else rgb
        scale = min(MAX_SIDE / max(self.size), 1)
        height, width = (max(round(side * scale), 1) for side in self.size)
        small = resized(overlay.draw(rgb, objects), (height, width))
        return cv2.imencode(suffix, cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1].tobytes()
