"""Training examples for the heads: the frozen detector's own boxes, pooled, with their truth."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from amodal.data.scene import Scene, SceneObject
from amodal.media.warp import box_to_box, coverage
from amodal.models.base import Stage, to_array
from amodal.models.detr.heads import FEATURES
from amodal.models.detr.model import AmodalDetr, classify, network_input, with_sizes
from amodal.models.detr.windows import FINE, WIDE, near_window, pool, sampling_grids, wide_windows
from amodal.structures import Floats, Mask, Picture
from amodal.structures.boxes import box_iou, from_centres

Examples = dict[str, Tensor]
PER_VIEW = 8
STEPS = 16  # pooled features have unit variance, and are stored as bytes in steps of 1/16
DOUBT = 0.25  # the weight of "not hidden here" under a photograph's other objects


@torch.no_grad()
def fit_projections(model: AmodalDetr, pictures: Iterable[Picture]) -> None:
    samples: list[list[Tensor]] = [[] for _ in FEATURES]
    for picture in pictures:
        maps = model.detector(*network_input(picture)).maps
        for level, features in zip(samples, maps, strict=True):
            cells = features[0].flatten(1).T
            level.append(cells[:: len(cells) // 1000 + 1].clone())
    for projection, level in zip(model.heads.projections, samples, strict=True):
        projection.fit(torch.cat(level))  # type: ignore[operator]


def make_examples(views: Sequence[Scene], detect: Stage, rng: Generator) -> Examples:
    """Up to `PER_VIEW` objects from each view; the same ones, where the detector finds them."""
    luck = {obj.id: rng.random() for view in views for obj in view.objects}
    parts = []
    for scene in views:
        logits, centred, queries, *maps = detect(*network_input(scene.picture))
        boxes, scale = to_array(centred), np.array(scene.size[::-1] * 2)
        pairs = _match(scene.objects, from_centres(boxes) * scale, classify(logits)[1], rng)
        pairs.sort(key=lambda pair: -luck[pair[0].id] * pair[0].amodal.area ** 0.2)
        if not (pairs := pairs[:PER_VIEW]):
            continue
        chosen = [query for _, query in pairs]
        windows = wide_windows(boxes[chosen], scene.size)
        part = {"queries": with_sizes(to_array(queries)[chosen], windows, scene.size)}
        for name, x, grid in zip(FEATURES, maps, sampling_grids(windows, scene.size), strict=True):
            pooled = pool(x.float(), grid.to(x.device)).permute(0, 2, 3, 1)
            part[name] = (pooled * STEPS).round_().clamp_(-127, 127).to("cpu", torch.int8)
        truths = [_truth(scene, o, w) for (o, _), w in zip(pairs, windows * scale, strict=True)]
        parts.append(part | concatenate(truths))
    return concatenate(parts) if parts else {}


def concatenate(parts: Sequence[Examples]) -> Examples:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def unpack(examples: Examples, dtype: torch.dtype) -> Examples:
    """From the stored form to what `Heads.losses` takes."""
    features = {name: examples[name].permute(0, 3, 1, 2).to(dtype) / STEPS for name in FEATURES}
    masks = {name: examples[name] / 255 for name in ("visible", "hidden", "known")}
    return examples | features | masks


def _match(
    objects: Sequence[SceneObject], boxes: Floats, scores: Floats, rng: Generator
) -> list[tuple[SceneObject, int]]:
    """Give each object a confident query that fits its visible part better than any other's."""
    objects = [obj for obj in objects if obj.visible.area >= 20]
    if not objects:
        return []
    overlap = box_iou(np.array([obj.visible.box for obj in objects], float), boxes)
    allowed = (overlap > 0.4) & (overlap == overlap.max(0)) & (scores > 0.1)
    merit = allowed * (1 + overlap + scores + 0.5 * rng.random(overlap.shape))
    return [(obj, int(row.argmax())) for obj, row in zip(objects, merit, strict=True) if row.any()]


def _truth(scene: Scene, obj: SceneObject, wide: Floats) -> Examples:
    # COCO-style labels do not say what a photograph's objects hide of one another.
    neighbours = (o.amodal for o in scene.objects if not (obj.exact or o.exact or o is obj))
    doubted = reduce(or_, neighbours, Mask.empty(scene.size)) - obj.amodal
    near = near_window(wide)
    truth = {
        "visible": _sampled(obj.visible, near, FINE),
        "hidden": _sampled(obj.amodal - obj.visible, wide, WIDE),
        "known": (255 - (1 - DOUBT) * _sampled(doubted, wide, WIDE)).astype(np.uint8),
        "area": np.float32(obj.visible.area * FINE**2 / near[2:].prod()),
        "ids": np.int64(obj.id),
    }
    return {name: torch.as_tensor(value)[None] for name, value in truth.items()}


def _sampled(mask: Mask, window: Floats, cells: int) -> Picture:
    """The share of each cell that the mask covers, from 0 to 255."""
    fine = coverage(mask, box_to_box(window, np.array([0, 0, 3, 3]) * cells), (3 * cells,) * 2)
    return cv2.resize(fine, (cells, cells), interpolation=cv2.INTER_AREA)
