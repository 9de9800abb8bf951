"""A binary mask whose cost follows the size of the object, not of the picture."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from amodal.structures.types import Bits, Size

Window = tuple[int, int, int, int]  # x, y, width, height


@dataclass(frozen=True, eq=False, repr=False)
class Mask:
    """A tight `crop`, whose top left pixel is at (`x`, `y`) in a picture of `size` (H, W).

    `np.asarray(mask)` is the full frame. `&`, `|` and `-` are set operations. A mask may
    reach past the picture's edge until it is `clipped`; those in results never do.
    """

    crop: Bits
    x: int
    y: int
    size: Size

    @classmethod
    def from_crop(cls, crop: NDArray[Any], x: int, y: int, size: Size) -> "Mask":
        """Trim any array, true where it is not zero, to its content."""
        rows = np.flatnonzero(crop.any(1))
        if not len(rows):
            return cls.empty(size)
        crop = crop[rows[0] : rows[-1] + 1]
        columns = np.flatnonzero(crop.any(0))
        crop = crop[:, columns[0] : columns[-1] + 1].astype(bool, order="C")
        return cls(crop, int(x + columns[0]), int(y + rows[0]), size)

    @classmethod
    def from_array(cls, pixels: ArrayLike) -> "Mask":
        """Take a full frame of booleans, of 0 and 255, or of probabilities."""
        frame = np.asarray(pixels)
        if frame.ndim != 2:
            raise ValueError(f"a mask must be height x width, not of shape {frame.shape}")
        return cls.from_crop(frame if frame.dtype == bool else frame > 0.5, 0, 0, frame.shape)

    @classmethod
    def empty(cls, size: Size) -> "Mask":
        return cls(np.zeros((0, 0), bool), 0, 0, size)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.crop))

    @property
    def box(self) -> Window:
        """x, y, width and height."""
        return self.x, self.y, self.crop.shape[1], self.crop.shape[0]

    def within(self, x: int, y: int, width: int, height: int) -> Bits:
        """A new array of the pixels in any window."""
        pixels = np.zeros((height, width), bool)
        if shared := _shared(self.box, (x, y, width, height)):
            pixels[_slices(shared, x, y)] = self.crop[_slices(shared, self.x, self.y)]
        return pixels

    def holds(self, points: NDArray[Any]) -> Bits:
        """Which of N points (x, y) lie on the mask."""
        x, y = (np.floor(points).astype(int) - (self.x, self.y)).T
        inside: Bits = (x >= 0) & (y >= 0) & (x < self.crop.shape[1]) & (y < self.crop.shape[0])
        inside[inside] = self.crop[y[inside], x[inside]]
        return inside

    def shifted(self, x: float, y: float) -> "Mask":
        return Mask(self.crop, self.x + round(x), self.y + round(y), self.size) if self else self

    def clipped(self) -> "Mask":
        """The part inside the picture."""
        shared = _shared(self.box, (0, 0, self.size[1], self.size[0]))
        if shared == self.box:
            return self
        if shared is None:
            return Mask.empty(self.size)
        return Mask.from_crop(self.within(*shared), shared[0], shared[1], self.size)

    def overlap(self, other: "Mask") -> int:
        """The number of pixels in both."""
        shared = _shared(self.box, other.box)
        if shared is None:
            return 0
        ours, theirs = (mask.crop[_slices(shared, mask.x, mask.y)] for mask in (self, other))
        return int(np.count_nonzero(ours & theirs))

    def iou(self, other: "Mask") -> float:
        shared = self.overlap(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def __and__(self, other: "Mask") -> "Mask":
        shared = _shared(self.box, other.box)
        if shared is None:
            return Mask.empty(self.size)
        return Mask.from_crop(self.within(*shared) & other.within(*shared), *shared[:2], self.size)

    def __sub__(self, other: "Mask") -> "Mask":
        if not self.overlap(other):
            return self
        return Mask.from_crop(self.crop & ~other.within(*self.box), self.x, self.y, self.size)

    def __or__(self, other: "Mask") -> "Mask":
        if not (self and other):
            return self or other
        x, y = min(self.x, other.x), min(self.y, other.y)
        width = max(mask.x + mask.crop.shape[1] for mask in (self, other)) - x
        height = max(mask.y + mask.crop.shape[0] for mask in (self, other)) - y
        crop = self.within(x, y, width, height) | other.within(x, y, width, height)
        return Mask(crop, x, y, self.size)

    def __bool__(self) -> bool:
        return self.crop.size > 0

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mask)
            and (self.size, self.box) == (other.size, other.box)
            and np.array_equal(self.crop, other.crop)
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.within(0, 0, self.size[1], self.size[0]).astype(dtype or bool, copy=False)

    def __repr__(self) -> str:
        return f"Mask(box={self.box}, area={self.area}, size={self.size})"


def _shared(a: Window, b: Window) -> Window | None:
    x, y = max(a[0], b[0]), max(a[1], b[1])
    width, height = min(a[0] + a[2], b[0] + b[2]) - x, min(a[1] + a[3], b[1] + b[3]) - y
    return (x, y, width, height) if width > 0 and height > 0 else None


def _slices(window: Window, left: int, top: int) -> tuple[slice, slice]:
    x, y, width, height = window
    return slice(y - top, y - top + height), slice(x - left, x - left + width)
