"""Compositing: layers pasted over a picture, with every object's exact whole and visible shape."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from amodal.media.warp import similarity, warp_mask, warp_picture
from amodal.structures import Floats, Mask, Picture, Size


@dataclass(frozen=True)
class Cutout:
    """The part of a picture under a mask."""

    picture: Picture
    mask: Mask

    def placed(self, x: float, y: float, scale: float, mirrored: bool = False) -> Floats:
        """The matrix that puts the middle of the cutout at (x, y)."""
        left, top, width, height = self.mask.box
        centred = similarity(-left - width / 2, -top - height / 2)
        return similarity(x, y, scale) @ np.diag([-1 if mirrored else 1, 1, 1]) @ centred


@dataclass
class SceneObject:
    id: int
    amodal: Mask
    visible: Mask
    exact: bool = False  # if not, things in its photograph may hide parts that no label shows

    def moved(self, matrix: Floats, size: Size) -> "SceneObject":
        whole = warp_mask(self.amodal, matrix, size).clipped()
        is_clear = self.visible is self.amodal
        shown = whole if is_clear else warp_mask(self.visible, matrix, size) & whole
        return SceneObject(self.id, whole, shown, self.exact)


@dataclass
class Scene:
    picture: Picture
    objects: list[SceneObject] = field(default_factory=list)

    @property
    def size(self) -> Size:
        return self.picture.shape[0], self.picture.shape[1]

    def paste(
        self,
        cutout: Cutout,
        matrix: Floats,
        id: int | None = None,
        behind: SceneObject | None = None,
        softness: float = 0.7,
    ) -> None:
        """Paste on top, or just `behind` an object. With an `id` the cutout is an object too."""
        whole = warp_mask(cutout.mask, matrix, self.size).clipped()
        shown = whole - behind.visible if behind else whole
        if not shown:
            return
        x, y, width, height = shown.box
        layer = warp_picture(
            cutout.picture, similarity(-x, -y) @ matrix, (height, width), cv2.BORDER_REFLECT
        )
        alpha = cv2.GaussianBlur(shown.crop.astype(np.float32), (0, 0), softness)
        under = self.picture[y : y + height, x : x + width]
        under[:] = cv2.blendLinear(layer, under, alpha, 1 - alpha)
        for other in self.objects:
            other.visible -= shown
        if id is not None:
            self.objects.append(SceneObject(id, whole, shown, exact=True))
