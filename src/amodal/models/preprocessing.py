"""From a picture to a network's input, as each framework does it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from amodal.structures import Floats, Picture, Size

Limits = tuple[int, int]  # on the short side and on the long one


@dataclass(frozen=True)
class Prepared:
    pixels: Tensor  # 1 x 3 x H x W, padded
    size: Size  # without the padding
    original: Size

    def to_original(self, boxes: Tensor) -> Tensor:
        factors = [self.original[n] / self.size[n] for n in (1, 0, 1, 0)]
        return boxes * boxes.new_tensor(factors)


@dataclass(frozen=True)
class Preprocessing:
    mean: tuple[float, float, float]  # of red, green and blue, from 0 to 255
    std: tuple[float, float, float]
    colour: str = "RGB"  # the order that the network takes
    antialiased: bool = False
    square: bool = False  # stretched to a square in floating point, with no padding

    def size_for(self, size: Size, limits: Limits) -> Size:
        if self.square:
            return limits[0], limits[0]
        scale = min(limits[0] / min(size), limits[1] / max(size))
        return max(int(size[0] * scale + 0.5), 1), max(int(size[1] * scale + 0.5), 1)

    def resize(self, rgb: Picture, size: Size) -> Picture | Floats:
        if self.antialiased:
            return np.asarray(Image.fromarray(rgb).resize(size[::-1], Image.Resampling.BILINEAR))
        return cv2.resize(rgb.astype(np.float32) if self.square else rgb, size[::-1])

    def stack(self, pictures: Sequence[Picture | Floats]) -> Tensor:
        """Resized pictures, normalised and padded to one size, as B x 3 x H x W."""
        multiple = 1 if self.square else 32
        height, width = (
            -(-max(p.shape[n] for p in pictures) // multiple) * multiple for n in (0, 1)
        )
        pixels = np.zeros((len(pictures), 3, height, width), np.float32)
        for planes, picture in zip(pixels, pictures, strict=True):
            for plane, letter in zip(planes, self.colour, strict=True):
                channel, used = "RGB".index(letter), plane[: picture.shape[0], : picture.shape[1]]
                np.subtract(picture[..., channel], np.float32(self.mean[channel]), out=used)
                used *= np.float32(1 / self.std[channel])
        return torch.from_numpy(pixels)

    def prepare(self, rgb: Picture, limits: Limits) -> Prepared:
        original = rgb.shape[0], rgb.shape[1]
        size = self.size_for(original, limits)
        return Prepared(self.stack([self.resize(rgb, size)]), size, original)


MMDETECTION = Preprocessing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
DETECTRON2 = Preprocessing(MMDETECTION.mean, (1, 1, 1), "BGR", antialiased=True)
YOLACT = Preprocessing((123.68, 116.78, 103.94), (58.40, 57.12, 57.38), square=True)
