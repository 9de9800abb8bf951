"""Seeded clips of cut-out objects moving over one another, with exact labels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from amodal.data import rle
from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.scene import Cutout, Scene
from amodal.data.writing import write_dataset
from amodal.errors import InputError
from amodal.media.pictures import resized, write_picture
from amodal.media.warp import similarity, warp_picture
from amodal.structures import Floats, Mask, Picture, Size

LABELS = "labels.json"
MARGIN = 1.35  # the backdrop's size, over the frame's: room for the camera to move


@dataclass(frozen=True)
class Actor:
    cutout: Cutout
    category: int | None  # `None` for a wall, which has no label
    middle: Floats  # where it is half-way through the clip
    travel: Floats  # over the whole clip
    scale: float
    growth: float = 0.0
    sway: float = 0.0  # degrees

    def pose(self, phase: float) -> Floats:
        """Its matrix at `phase`, which runs from -0.5 to 0.5."""
        x, y = self.middle + phase * self.travel
        turn = cv2.getRotationMatrix2D((x, y), self.sway * math.sin(9 * phase), 1)
        placed = self.cutout.placed(x, y, self.scale * math.exp(self.growth * phase))
        return np.vstack([turn, (0, 0, 1)]) @ placed


def synthesize(
    source: Dataset,
    folder: Path,
    report: Callable[[int, int], None],
    *,
    clips: int,
    frames: int,
    size: Size,
    seed: int,
) -> Dataset:
    """Write `<clip>/<frame>.jpg` and, last, `labels.json` into a new folder."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; use a new folder")
    source.require_pictures()
    stock = _Stock(source)
    made = Dataset(folder / LABELS, folder, "coco", [], source.categories)
    for number in range(1, clips + 1):
        video = Video(number, f"clip-{number:04}")
        for scene, actors in _scenes(stock, np.random.default_rng([seed, number]), frames, size):
            image = Image(len(made.images) + 1, f"{video.name}/{len(video.frames):06}.jpg", size)
            for depth, obj in enumerate(reversed(scene.objects)):
                visible, amodal = (rle.encode(mask)["counts"] for mask in (obj.visible, obj.amodal))
                category = actors[obj.id].category
                assert category is not None
                label = Annotation(category, visible, amodal=amodal, track=obj.id, depth=depth)
                image.annotations.append(label)
            write_picture(folder / image.name, scene.picture)
            video.frames.append(image)
            made.images.append(image)
            report(len(made.images), clips * frames)
        made.videos.append(video)
    write_dataset(made, "coco", made.path)
    return made


class _Stock:
    """A labelled set, as a supply of cutouts and of empty backdrops."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.objects = [(image, one) for image in dataset.images for one in image.objects()]
        if not self.objects:
            raise InputError(f"{dataset.path}: has no masks to cut out")

    def cutout(self, rng: Generator) -> tuple[Cutout, int]:
        """Of several objects, the one most likely to be whole: large, in one piece, uncut."""

        def merit(image: Image, one: Annotation) -> float:
            mask = image.mask(one.visible or "")
            if not mask:
                return 0
            x, y, width, height = mask.box
            is_cut = min(x, y, mask.size[1] - x - width, mask.size[0] - y - height) < 2
            pieces = cv2.connectedComponents(mask.crop.view(np.uint8))[0] - 1
            shown = 1 - (one.occlusion or 0)
            return min(math.sqrt(mask.area), 120) * shown**4 / pieces / (4 if is_cut else 1)

        drawn = (self.objects[index] for index in rng.integers(len(self.objects), size=12))
        image, one = max(drawn, key=lambda pair: merit(*pair))
        if not (mask := image.mask(one.visible or "")):
            raise InputError(f"{self.dataset.path}: most of its masks are empty")
        return Cutout(self.dataset.picture(image), mask), one.category

    def backdrop(self, rng: Generator, size: Size) -> Picture:
        """Of several pictures, the one with the fewest labelled pixels, and those painted over."""

        def labelled(image: Image) -> Mask:
            union = Mask.empty(image.size or (1, 1))
            for one in image.annotations:
                union |= image.mask(one.visible) if one.visible else union
            return union

        images = self.dataset.images
        drawn = {i: labelled(i) for i in (images[n] for n in rng.integers(len(images), size=8))}
        image = min(drawn, key=lambda i: drawn[i].area / math.prod(drawn[i].size))
        picture, small = resized(self.dataset.picture(image), size), (size[0] // 8, size[1] // 8)
        holes = cv2.resize(np.asarray(drawn[image], np.uint8) * 255, size[::-1])
        holes = cv2.dilate(holes, np.ones((13, 13), np.uint8))
        filled = cv2.inpaint(resized(picture, small), resized(holes, small), 3, cv2.INPAINT_TELEA)
        return cv2.copyTo(resized(filled, size), holes, picture)


def _scenes(
    stock: _Stock, rng: Generator, frames: int, size: Size
) -> Iterator[tuple[Scene, list[Actor]]]:
    extent = np.array(size[::-1], float)
    backdrop = stock.backdrop(rng, (round(size[0] * MARGIN), round(size[1] * MARGIN)))
    actors = _cast(stock, rng, extent)
    pan, zoom = extent * rng.uniform(-0.2, 0.2, 2), rng.uniform(-0.12, 0.12)
    for index in range(frames):
        phase = (index - frames // 2) / frames
        x, y = extent / 2 + pan * math.sin(2 * phase) / 2
        camera = similarity(x, y, math.exp(zoom * phase)) @ similarity(*-extent / 2)
        centred = camera @ similarity(*extent * (1 - MARGIN) / 2)
        scene = Scene(warp_picture(backdrop, centred, size, cv2.BORDER_REFLECT))
        for id, actor in enumerate(actors):
            label = None if actor.category is None else id
            scene.paste(actor.cutout, camera @ actor.pose(phase), label)
        yield scene, actors


def _cast(stock: _Stock, rng: Generator, extent: Floats) -> list[Actor]:
    """From back to front. Half-way through, the first is wholly behind the second."""
    short = extent.min()

    def sideways(low: float, high: float) -> Floats:
        return extent * (rng.choice([-1, 1]) * rng.uniform(low, high), rng.uniform(-0.1, 0.1))

    def reach(cutout: Cutout) -> float:
        return math.hypot(*cutout.mask.box[2:]) / 2

    (hider, kind), (hidden, hidden_kind) = stock.cutout(rng), stock.cutout(rng)
    spot, scale = extent * rng.uniform(0.4, 0.6, 2), 0.85 * short / max(hider.mask.box[2:])
    depths = cv2.distanceTransform(np.pad(hider.mask.crop, 1).view(np.uint8), cv2.DIST_L2, 5)
    room = 0.9 * depths.max() * scale  # the radius of the circle that it can cover
    if room > 0.17 * short and rng.random() < 0.7:
        deepest = np.array(np.unravel_index(depths.argmax(), depths.shape)[::-1]) - 0.5
        middle = spot - scale * (deepest - np.array(hider.mask.box[2:]) / 2)
        front = Actor(hider, kind, middle, sideways(0, 0.15), scale)
    else:
        room = short * rng.uniform(0.17, 0.3)
        size = round(2 * extent[1]), round(2.3 * room)
        wall = Cutout(stock.backdrop(rng, size), Mask.from_array(np.ones(size, bool)))
        front = Actor(wall, None, spot, sideways(0, 0.15), 1)
    passing = front.travel + sideways(0.6, 0.8)
    actors = [Actor(hidden, hidden_kind, spot, passing, room / reach(hidden), sway=3), front]
    for _ in range(rng.integers(1, 4)):
        cutout, category = stock.cutout(rng)
        scale = short * rng.uniform(0.14, 0.3) / reach(cutout)
        middle, growth, sway = extent * rng.uniform(0.15, 0.85, 2), *rng.uniform(-1, 1, 2)
        actors.append(
            Actor(cutout, category, middle, sideways(0, 0.6), scale, 0.4 * growth, 6 * sway)
        )
    return actors
