"""A clip for trying things out: a photographed motorcycle passes behind an astronaut.

The photographs come with scikit-image, and the model cuts them out itself.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from skimage import data as photographs

from amodal.data.scene import Cutout, Scene
from amodal.errors import InputError
from amodal.media.pictures import resized
from amodal.media.writer import video_writer
from amodal.structures import Instances, Mask, Picture

SIZE, RATE, FRAMES = (480, 854), 24, 84


def make_clip(path: Path, segment: Callable[[Picture], Instances]) -> None:
    backdrop = resized(photographs.rocket()[60:420], SIZE)
    bike = _cut_out(photographs.stereo_motorcycle()[0][130:], "motorcycle", segment)
    astronaut = _cut_out(photographs.astronaut(), "person", segment)
    height, width = SIZE
    scale = 1.15  # shows her down to the chest
    with video_writer(path, SIZE, RATE) as write:
        for index, across in enumerate(np.linspace(0.12, 0.88, FRAMES)):
            scene = Scene(backdrop.copy())
            scene.paste(bike, bike.placed(across * width, 0.86 * height, 180 / bike.mask.box[2]))
            scene.paste(astronaut, astronaut.placed(width / 2, 0.82 * height, scale))
            write(scene.picture, index / RATE)


def _cut_out(picture: Picture, label: str, segment: Callable[[Picture], Instances]) -> Cutout:
    found = segment(picture)
    masks = [mask for mask, name in zip(found.masks, found.labels, strict=True) if name == label]
    if not any(masks):
        raise InputError(f"the demo needs a model that finds the {label} in its photograph")
    mask = max(masks, key=lambda mask: mask.area)
    # Keep the main piece, without wisps of the photograph's background.
    solid = cv2.morphologyEx(mask.crop.view(np.uint8), cv2.MORPH_OPEN, np.ones((21, 21), np.uint8))
    pieces = cv2.connectedComponents(solid)[1]
    main = pieces == np.bincount(pieces.ravel(), solid.ravel()).argmax()
    return Cutout(picture, Mask.from_crop(main & mask.crop, mask.x, mask.y, mask.size))
