"""Two views of a labelled picture, with occluders aimed at its objects."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from amodal.data.dataset import Dataset, Image
from amodal.data.scene import Cutout, Scene, SceneObject
from amodal.errors import InputError
from amodal.media.pictures import resized
from amodal.media.warp import similarity, warp_mask, warp_picture
from amodal.structures import Mask, Picture, Size

CANVASES = (480, 704), (704, 480)
AIMED_AT = 0.15, 0.65  # the share of objects that get an occluder, in each view
MAX_OCCLUDERS = 4
MIN_SIDE = 24  # smaller objects are not aimed at


class Views:
    """Endless pairs of scenes. Pair `index` depends on the data and the seed alone."""

    def __init__(self, dataset: Dataset, seed: int = 0) -> None:
        self.dataset = dataset
        self.images = [image for image in dataset.images if image.objects()]
        if not self.images:
            raise InputError(f"{dataset.path}: has no masks to train on")
        dataset.require_pictures()
        self.seed = seed
        self.order = np.random.default_rng(seed).permutation(len(self.images))

    def pair(self, index: int) -> list[Scene]:
        """An object has the same id in both views."""
        rng = np.random.default_rng([self.seed, index])
        image = self.images[self.order[index % len(self.images)]]
        original = self._load(image)
        scenes = [_view(original, rng) for _ in AIMED_AT]
        for view, (scene, share) in enumerate(zip(scenes, AIMED_AT, strict=True)):
            targets = [o for o in scene.objects if o.amodal.area > MIN_SIDE**2]
            targets = [targets[i] for i in rng.permutation(len(targets)) if rng.random() < share]
            for number, target in enumerate(targets[:MAX_OCCLUDERS]):
                id = len(original.objects) + view * MAX_OCCLUDERS + number
                self._occlude(scene, target, id, rng)
            scene.picture = _degraded(scene.picture, rng)
        return scenes

    def _occlude(self, scene: Scene, target: SceneObject, id: int, rng: Generator) -> None:
        """Hide 10% to 75% of `target`, or slide an object behind it, sparing the rest."""
        donor = self._load(self.images[rng.integers(len(self.images))])
        picture, masks = donor.picture, (obj.visible for obj in donor.objects)
        large = [mask for mask in masks if mask.area > 64**2 and not _touches_edge(mask)]
        is_object = bool(large) and rng.random() < 0.7
        behind = target if is_object and rng.random() < 0.25 else None
        x, y, width, height = target.amodal.box
        shape = large[rng.integers(len(large))] if is_object else _obstacle(picture, rng)
        cutout = Cutout(picture, shape)
        for _ in range(10):
            side = math.sqrt(target.amodal.area) * rng.uniform(0.6, 1.6)
            scale = min(side / math.sqrt(shape.area), 3.0)
            if not is_object:  # walls and poles outreach what they hide
                scale = max(width, height) * rng.uniform(0.8, 3) / max(shape.crop.shape)
                scale = min(scale, 3.0)
            reach_x, reach_y = (np.array(shape.box[2:]) * scale + (width, height)) / 2
            across = x + width / 2 + reach_x * rng.uniform(-0.9, 0.9)
            down = y + height / 2 + reach_y * rng.triangular(-0.7, 0.1, 0.9)
            matrix = cutout.placed(across, down, scale, mirrored=rng.random() < 0.5)
            placed = warp_mask(shape, matrix, scene.size)
            hidden = placed.overlap(target.visible) / max(
                (placed if behind else target.visible).area, 1
            )
            lost = sum(placed.overlap(o.visible) > 0.8 * o.visible.area for o in scene.objects)
            if 0.1 < hidden < 0.75 and lost <= 1 + len(scene.objects) // 4:
                softness = rng.uniform(0.3, 1.2)
                scene.paste(cutout, matrix, id if is_object else None, behind, softness)
                return

    def _load(self, image: Image) -> Scene:
        """A picture and its masks, no larger than a canvas needs."""
        scene = Scene(self.dataset.picture(image))
        for id, one in enumerate(image.objects()):
            visible = image.mask(one.visible or "")
            whole = image.mask(one.amodal) | visible if one.amodal else visible
            scene.objects.append(SceneObject(id, whole, visible, exact=bool(one.amodal)))
        if (scale := 720 / min(scene.size)) < 1:
            size = round(scene.size[0] * scale), round(scene.size[1] * scale)
            moved = [obj.moved(similarity(scale=scale), size) for obj in scene.objects]
            return Scene(resized(scene.picture, size), moved)
        return scene


def _view(scene: Scene, rng: Generator) -> Scene:
    """Zoom, crop, tilt, mirror and relight."""
    picture, (height, width) = scene.picture, scene.size
    size: Size = CANVASES[height > width]
    scale = max(size[0] / height, size[1] / width) * (1 + 0.35 * rng.random() ** 2)
    spare = np.array([width * scale - size[1], height * scale - size[0]])
    x, y = np.array(size[::-1]) / 2 + spare * rng.uniform(-0.5, 0.5, 2)
    tilt = np.vstack([cv2.getRotationMatrix2D((0, 0), rng.normal(0, 2), 1), (0, 0, 1)])
    mirror = np.diag([rng.choice([-1, 1]), 1, 1])
    matrix = similarity(x, y, scale) @ tilt @ mirror @ similarity(-width / 2, -height / 2)
    gain = rng.uniform(0.8, 1.2) * rng.uniform(0.96, 1.04, 3)
    curve = 255 * (np.arange(256)[:, None] / 255) ** rng.uniform(0.8, 1.25) * gain
    canvas = warp_picture(picture, matrix, size, cv2.BORDER_REPLICATE)
    canvas = cv2.LUT(canvas, curve.clip(0, 255).astype(np.uint8)[None])
    moved = (obj.moved(matrix, size) for obj in scene.objects)
    return Scene(canvas, [obj for obj in moved if obj.visible])


def _obstacle(picture: Picture, rng: Generator) -> Mask:
    """The outline of a wall, pole, rail or rock, to be filled from `picture`."""
    height, width = picture.shape[:2]
    middle, side = np.array([width, height]) / 2, min(height, width)
    if rng.random() < 0.7:
        angle = rng.choice([0, 0, 0, 90]) + rng.normal(0, 8) * rng.integers(2)
        extent = side * math.exp(rng.uniform(-2.8, 0)), side
        corners = cv2.boxPoints((tuple(middle), extent, angle))
    else:
        angles = np.sort(rng.uniform(0, 2 * math.pi, 14))
        radii = side / 2 * rng.uniform(0.6, 1, (14, 1))
        corners = middle + radii * np.stack([np.cos(angles), np.sin(angles)], 1)
    blank = np.zeros((height, width), np.uint8)
    return Mask.from_array(cv2.fillPoly(blank, [corners.astype(np.int32)], (1,)))


def _degraded(picture: Picture, rng: Generator) -> Picture:
    """Blur and compress as video does, which also hides the seams of pasting."""
    if rng.random() < 0.25:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.4), sigmaY=0.6)
    if rng.random() < 0.5:
        code = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])[
            1
        ]
        picture = np.asarray(cv2.imdecode(code, cv2.IMREAD_COLOR))
    return picture


def _touches_edge(mask: Mask) -> bool:
    x, y, width, _ = mask.box
    return min(x, y, mask.size[1] - x - width) < 2
