"""Labelled pictures, and pairs of frames, as a network's batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional as F

from amodal.data.dataset import Annotation, Dataset, Image
from amodal.data.measures import completed
from amodal.errors import InputError
from amodal.media.cuts import CutDetector
from amodal.media.warp import box_to_box, coverage
from amodal.models.classes import SAILVOS_WEIGHTS
from amodal.models.design import MIN_SIDE
from amodal.models.network import Network
from amodal.nn.batch import Batch, Kind, Targets
from amodal.structures import Box, Floats, Picture

REACH = 3  # frames between a key frame and its reference
MAX_DRAWS = 20


@dataclass(frozen=True)
class View:
    image: Image
    picture: Picture | Floats  # as the network takes it
    matrix: Floats  # from the image's pixels to these


class Frames:
    """Batch `step` depends on the data, the seed and the process alone."""

    def __init__(self, dataset: Dataset, model: Network, size: int, seed: int) -> None:
        self.dataset, self.design, self.kinds, self.size, self.seed = (
            dataset,
            model.design,
            model.kinds,
            size,
            seed,
        )
        self.pairs = model.learns_from_pairs
        self.labels = {id: label for label, id in enumerate(model.categories.values())}
        self.places = {f: (v.frames, n) for v in dataset.videos for n, f in enumerate(v.frames)}
        self.is_cut, self.order = cache(self._is_cut), lru_cache(4)(self._order)
        self.keys = dataset.images
        if not any(map(self._objects, self.keys)):
            advice = "; `amodal data synthesize` makes them" * ("amodal" in self.kinds)
            raise InputError(
                f"{dataset.path}: has no {' and '.join(self.kinds)} masks, "
                f"which {model.name} learns from{advice}"
            )
        if set(model.categories) == set(SAILVOS_WEIGHTS):  # VATrack leaves its empty frames out
            self.keys = list(filter(self._objects, self.keys))
        dataset.require_pictures()

    def batch(self, step: int, process: int, processes: int, device: torch.device) -> Batch:
        keys, references = [], []
        first = (step * processes + process) * self.size
        for number in range(first, first + self.size):
            epoch, place = divmod(number, len(self.keys))
            rng = np.random.default_rng([self.seed, 1, number])
            frames = [self.keys[self.order(epoch)[place]]]
            frames = self._pair(frames[0], rng) if self.pairs else frames
            views = self._views(frames, rng)
            keys.append(views[0])
            references += views[1:]
        stacked = self._stack(references, device) if references else None
        return self._stack(keys, device, stacked)

    def _order(self, epoch: int) -> Floats:
        return np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.keys))

    def _pair(self, key: Image, rng: Generator) -> list[Image]:
        """A key frame and a reference that shows one of its objects. A still is its own."""
        for _ in range(MAX_DRAWS):
            near = self._neighbours(key)
            tracks = {one.track for one in self._objects(key)}
            if not near or None in tracks:
                break
            reference = near[rng.integers(len(near))]
            if not tracks or tracks & {one.track for one in self._objects(reference)}:
                return [key, reference]
            key = self.keys[rng.integers(len(self.keys))]
        return [key, key]

    def _neighbours(self, image: Image) -> list[Image]:
        frames, here = self.places.get(image, ([image], 0))
        first = last = here
        while first > max(here - REACH, 0) and not self.is_cut(*frames[first - 1 : first + 1]):
            first -= 1
        while last < min(here + REACH, len(frames) - 1) and not self.is_cut(
            *frames[last : last + 2]
        ):
            last += 1
        return frames[first:here] + frames[here + 1 : last + 1]

    def _is_cut(self, before: Image, after: Image) -> bool:
        cuts = CutDetector()
        cuts.is_cut(self.dataset.picture(before))
        return cuts.is_cut(self.dataset.picture(after))

    def _objects(self, image: Image) -> list[Annotation]:
        """Those that are learnt: single, showing, and with every mask that is needed."""
        usable = (
            completed(one, image)
            for one in image.annotations
            if not (one.crowd or one.ignored) and all(getattr(one, kind) for kind in self.kinds)
        )
        limit = self.design.recipe.max_occlusion
        return [one for one in usable if one.area != 0 and (one.occlusion or 0) <= limit]

    def _views(self, images: Sequence[Image], rng: Generator) -> list[View]:
        """A pair shares its augmentation, but a still's second view is smaller."""
        design, views, seed = self.design, list[View](), rng.integers(2**32)
        for image in images:
            picture, same = self.dataset.picture(image), np.random.default_rng(seed)
            window = np.array([0, 0, picture.shape[1], picture.shape[0]])
            if design.recipe.distorts:
                picture, window = _distorted(picture, design.preprocessing.mean, same)
            scale = same.uniform(*design.recipe.scales)
            limits = design.size * scale, design.limits[1] * max(scale, 1)
            if views and image is images[0] and not design.preprocessing.square:
                limits = 0.85 * limits[0], 0.85 * limits[1]
            size = design.preprocessing.size_for(
                picture.shape[:2], (round(limits[0]), round(limits[1]))
            )
            resized, canvas = design.preprocessing.resize(picture, size), [0, 0, size[1], size[0]]
            if same.random() < 0.5:
                resized, canvas = resized[:, ::-1], [size[1], 0, -size[1], size[0]]
            views.append(View(image, resized, box_to_box(window, np.array(canvas))))
        return views

    def _stack(
        self, views: list[View], device: torch.device, references: Batch | None = None
    ) -> Batch:
        pixels = self.design.preprocessing.stack([view.picture for view in views])
        pixels = F.pad(pixels, (0, max(MIN_SIDE - pixels.shape[3], 0)))
        targets = [self._targets(view, pixels.shape[2:], device) for view in views]
        return Batch(pixels.to(device, memory_format=torch.channels_last), targets, references)

    def _targets(self, view: View, padded: Sequence[int], device: torch.device) -> Targets:
        image, (height, width) = view.image, view.picture.shape[:2]
        objects = self._objects(image)
        boxes: dict[Kind, Floats] = {}
        masks: dict[Kind, Floats] = {}
        kept = np.ones(len(objects), bool)
        for kind in self.kinds:
            boxes[kind] = _moved(
                [o.box if kind == "visible" else o.amodal_box for o in objects], view
            )
            masks[kind] = np.zeros((len(objects), *padded), bool)
            for plane, one in zip(masks[kind], objects, strict=True):
                mask = image.mask(getattr(one, kind))
                plane[:height, :width] = coverage(mask, view.matrix, (height, width)) > 127
            kept &= (boxes[kind][:, 2:] - boxes[kind][:, :2] >= 1).all(1) & masks[kind].any((1, 2))

        def tensor(values: object, dtype: torch.dtype | None = None) -> torch.Tensor:
            return torch.as_tensor(np.asarray(values)[kept], dtype=dtype, device=device)

        crowds = [completed(one, image).box for one in image.annotations if one.crowd]
        ids = [n if one.track is None else hash(one.track) for n, one in enumerate(objects)]
        return Targets(
            (height, width),
            labels=tensor([self.labels[one.category] for one in objects], torch.long),
            ids=tensor(ids, torch.long),
            boxes={kind: tensor(x) for kind, x in boxes.items()},
            masks={kind: tensor(x) for kind, x in masks.items()},
            crowds=torch.as_tensor(_moved(list(filter(None, crowds)), view), device=device),
        )


def _moved(boxes: Sequence[Box | None], view: View) -> Floats:
    """As corners inside the view."""
    low, extent = np.array(boxes, float).reshape(-1, 2, 2).transpose(1, 0, 2)
    corners = np.stack([low, low + extent], 1) * view.matrix.diagonal()[:2] + view.matrix[:2, 2]
    return np.sort(corners, 1).clip(0, view.picture.shape[1::-1]).reshape(-1, 4).astype(np.float32)


def _distorted(picture: Picture, fill: Sequence[float], rng: Generator) -> tuple[Picture, Floats]:
    """Other colours, and a window that crops the picture or reaches past it."""
    hue, saturation, gain, offset = rng.uniform((-18, 0.5, 0.5, -32), (18, 1.5, 1.5, 32))
    hsv = cv2.cvtColor(picture, cv2.COLOR_RGB2HSV_FULL).astype(np.float32)
    tinted = np.dstack(
        [(hsv[..., 0] + hue) % 256, (hsv[..., 1] * saturation).clip(0, 255), hsv[..., 2]]
    )
    if rng.random() < 0.5:
        picture = cv2.cvtColor(tinted.astype(np.uint8), cv2.COLOR_HSV2RGB_FULL)
    if rng.random() < 0.5:
        picture = (picture * gain + offset).clip(0, 255).astype(np.uint8)
    whole = np.array(picture.shape[1::-1])
    extent = np.ceil(
        whole * rng.choice([1, rng.uniform(0.5, 1), rng.uniform(1, 2)]) * rng.uniform(0.85, 1.15, 2)
    )
    left, top = np.round((whole - extent) * rng.random(2))
    shift = np.array([[1, 0, -left], [0, 1, -top]])
    size = int(extent[0]), int(extent[1])
    return cv2.warpAffine(picture, shift, size, borderValue=fill), np.array([left, top, *size])
