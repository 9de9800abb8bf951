"""A clip for trying things out: a photographed motorcycle passes behind an astronaut.

The photographs come with scikit-image, and the model cuts them out itself.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from skimage import data as photographs

from amodal.data.scene import Cutout, Scene
from amodal.errors import InputError
from amodal.media.pictures import resized
from amodal.media.writer import video_writer
from amodal.structures import Instances, Picture

SIZE, RATE, FRAMES = (480, 854), 24, 84


def make_clip(path: Path, segment: Callable[[Picture], Instances]) -> None:
    backdrop = resized(photographs.rocket()[60:420], SIZE)
    rider = _cut_out(photographs.stereo_motorcycle()[0], "motorcycle", segment)
    astronaut = _cut_out(photographs.astronaut(), "person", segment)
    height, width = SIZE
    tall = 0.97 * height
    with video_writer(path, SIZE, RATE) as write:
        for index, across in enumerate(np.linspace(0.13, 0.87, FRAMES)):
            scene = Scene(backdrop.copy())
            scene.paste(rider, rider.placed(across * width, 0.8 * height, 200 / rider.mask.box[2]))
            scale = tall / astronaut.mask.box[3]
            scene.paste(astronaut, astronaut.placed(width / 2, height - tall / 2 + 4, scale))
            write(scene.picture, index / RATE)


def _cut_out(picture: Picture, label: str, segment: Callable[[Picture], Instances]) -> Cutout:
    found = segment(picture)
    masks = [mask for mask, name in zip(found.visible, found.labels, strict=True) if name == label]
    if not any(masks):
        raise InputError(f"the demo needs a model that finds the {label} in its photograph")
    return Cutout(picture, max(masks, key=lambda mask: mask.area))
