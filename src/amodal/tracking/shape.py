"""A remembered silhouette, and where it is believed to be."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from amodal.media.warp import box_to_box, coverage, draw_mask
from amodal.structures import Floats, Mask, Size

SIDE = 64
UNIT = np.array([0, 0, SIDE, SIDE], float)


@dataclass(frozen=True, eq=False)
class Shape:
    cells: Floats  # SIDE x SIDE, from 0 to 1, stretched over the box
    box: Floats
    aspect: float  # the log of width over height, when it was seen clearly

    @classmethod
    def of(cls, mask: Mask) -> "Shape":
        box = np.array(mask.box, float)
        levels = coverage(mask, box_to_box(box, UNIT), (SIDE, SIDE))
        cells = cv2.blur(levels, (3, 3)) / np.float32(255)
        return cls(cells, box, float(np.log(box[2] / box[3])))

    @property
    def centre(self) -> Floats:
        return self.box[:2] + self.box[2:] / 2

    @property
    def area(self) -> float:
        return float(self.cells.mean() * self.box[2] * self.box[3])

    def at(self, box: Floats) -> "Shape":
        return replace(self, box=box)

    def shifted(self, shift: Floats) -> "Shape":
        return self.at(np.concatenate([self.box[:2] + shift, self.box[2:]]))

    def zoomed(self, zoom: float) -> "Shape":
        """Grown about its centre by the factor whose log is `zoom`."""
        extent = (self.box[2:] * np.exp(zoom)).clip(1)
        return self.at(np.concatenate([self.centre - extent / 2, extent]))

    def holding(self, box: Floats) -> "Shape":
        """Moved the least that puts `box` inside its own, or around it."""
        low = box[:2] - self.box[:2]
        high = low + box[2:] - self.box[2:]
        return self.shifted(np.clip(0, np.minimum(low, high), np.maximum(low, high)))

    def blended(self, other: "Shape", share: float) -> "Shape":
        """`share` of the way to `other`, in outline and in place."""
        return Shape(
            self.cells + np.float32(share) * (other.cells - self.cells),
            self.box + share * (other.box - self.box),
            self.aspect + share * (other.aspect - self.aspect),
        )

    def mask(self, size: Size) -> Mask:
        """The part inside a picture of `size`."""
        return draw_mask(self.cells, self.box, size)
