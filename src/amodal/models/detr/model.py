"""The two stages of `detr-r50`, and the way from a picture through them to instances."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from amodal.errors import InputError
from amodal.media.pictures import resized
from amodal.models import folder, hub
from amodal.models.base import Card, Model, Selection, Stage, padded_count, to_array
from amodal.models.classes import COCO_CATEGORIES
from amodal.models.detr.detector import STRIDE, WIDTH, Detr
from amodal.models.detr.heads import EMBEDDING, Heads
from amodal.models.detr.windows import draw_masks, pool, sampling_grids, wide_windows
from amodal.nn.int8 import Affine, Int8ResNet
from amodal.nn.transformer import sine_positions
from amodal.structures import Floats, Instances, Picture, Size
from amodal.structures.boxes import box_iou, clip_boxes, from_centres, suppress

REPOSITORY, REVISION = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
PRETRAINED = Path(__file__).with_name("pretrained")
LEVELS = PRETRAINED / "levels.safetensors"  # of the detector's activations
PIXELS = 544 * 960  # every picture is scaled to about this area
LABELS, CATEGORY_IDS = list(COCO_CATEGORIES), list(COCO_CATEGORIES.values())


class Detect(nn.Module):
    """A picture to class logits, boxes, queries and the four maps that the heads read."""

    def __init__(self, detector: Detr, heads: Heads) -> None:
        super().__init__()
        self.detector, self.projections = detector, heads.projections

    def forward(self, pictures: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        logits, boxes, queries, maps = self.detector(pictures, positions)
        projected = (project(x) for project, x in zip(self.projections, maps, strict=True))
        return logits[0], boxes[0], queries[0], *projected


class Int8Detect(nn.Module):
    """`Detect`, with its ResNet in integers."""

    def __init__(self, detector: Detr, heads: Heads) -> None:
        super().__init__()
        *finer, self.projection = heads.projections
        readings = [Affine(x.weight, x.bias) for x in (*finer, detector.project)]  # type: ignore[arg-type]
        levels = folder.read_tensors(LEVELS)
        self.backbone = Int8ResNet(detector.backbone, levels, detector.mean, detector.std, readings)
        self.detector = detector

    def forward(self, pictures: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        c2, c3, c4, cells = self.backbone(pictures)
        logits, boxes, queries, maps = self.detector.attend(c2, c3, c4, cells, positions)
        return logits[0], boxes[0], queries[0], c2, c3, c4, self.projection(maps[3])


class Describe(nn.Module):
    """N queries, the four maps and where to sample them, to probabilities and embeddings."""

    def __init__(self, heads: Heads) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, queries: Tensor, *maps_and_grids: Tensor) -> tuple[Tensor, ...]:
        pooled = map(pool, maps_and_grids[:4], maps_and_grids[4:])
        visible, hidden, quality, embeddings = self.heads(*pooled, queries)
        return visible.sigmoid(), hidden.sigmoid(), quality.sigmoid(), embeddings


class AmodalDetr(Model):
    name = "detr-r50"
    categories = COCO_CATEGORIES
    published_min_score = 0.0  # DETR is scored on all of its 100 queries
    candidate_score = 0.3
    viewing_score = 0.8
    keep_share = 0.9
    temperature = 0.1
    picture_stages = ("detect",)

    def __init__(self, detector: Detr, heads: Heads, card: Card | None = None) -> None:
        self.detector, self.heads = detector.eval(), heads.eval()
        self.pixels = _pixels(card) if card else PIXELS

    @classmethod
    def load(cls, name: str, weights: Path | Literal["random"] | None, card: Card | None) -> Self:
        """`weights` are the heads'. The detector is the hub's."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            heads = Heads()
        if weights != "random":
            folder.load_weights(heads, weights or PRETRAINED / folder.WEIGHTS)
        checkpoint = hub.download(REPOSITORY, REVISION, "model.safetensors")
        model = cls(Detr.from_checkpoint(folder.read_tensors(checkpoint)), heads, card)
        model.set_random(weights == "random")
        model.rehash()
        return model

    @classmethod
    def outline(cls, name: str, card: Card) -> Self:
        with torch.device("meta"):
            return cls(Detr(), Heads(), card)

    def rehash(self) -> None:
        self.weights_hash = folder.fingerprint(self.heads, REVISION)

    def card(self) -> dict[str, Any]:
        return {
            "variant": self.name,
            "classes": [{"id": id, "name": name} for name, id in self.categories.items()],
            "preprocessing": {"pixels": self.pixels, "multiple": STRIDE, "colour": "RGB"},
            "detector": {"repository": REPOSITORY, "revision": REVISION},
            "licence": "Apache-2.0",
        }

    def stages(self) -> dict[str, nn.Module]:
        return {"detect": Detect(self.detector, self.heads), "describe": Describe(self.heads)}

    def int8_stages(self) -> dict[str, Callable[[], nn.Module]]:
        return {"detect": partial(Int8Detect, self.detector, self.heads)}

    def predict(self, rgb: Picture, run: Mapping[str, Stage], wanted: Selection) -> Instances:
        height, width = rgb.shape[:2]
        size = input_size((height, width), self.pixels)
        logits, centred, queries, *maps = run["detect"](*network_input(resized(rgb, size)))
        labels, scores = classify(logits, wanted.any_label)
        scores = scores**2  # DETR is overconfident
        boxes = clip_boxes(from_centres(to_array(centred)), 1, 1)
        chosen = _select(labels, scores, boxes, wanted)
        if not chosen:
            return Instances((), (), np.zeros(0), np.zeros((0, 4)), (), np.zeros((0, EMBEDDING)))

        rows = chosen + chosen[:1] * (padded_count(len(chosen), queries) - len(chosen))
        windows = wide_windows(to_array(centred)[rows], size)
        prompts = with_sizes(to_array(queries)[rows], windows, size)
        described = run["describe"](prompts, *maps, *sampling_grids(windows, size))
        visible, hidden, quality, embeddings = (to_array(x[: len(chosen)]) for x in described)
        # A rough mask counts less against following an object than against reporting it.
        scores = scores[chosen] * quality ** (0.45 if wanted.any_label else 0.5)
        kept = [n for n in np.argsort(-scores, kind="stable") if scores[n] >= wanted.min_score]
        scale = np.array([width, height] * 2)
        masks = [
            draw_masks(visible[n], hidden[n], windows[n] * scale, (height, width)) for n in kept
        ]
        return Instances(
            visible=tuple(shown for shown, _ in masks),
            labels=tuple(LABELS[label] for label in labels[chosen][kept]),
            scores=scores[kept],
            boxes=boxes[chosen][kept] * scale,
            amodal=tuple(whole for _, whole in masks),
            embeddings=embeddings[kept],
        )


def input_size(size: Size, pixels: int = PIXELS) -> Size:
    """About `pixels` in whole cells, and as near the picture's own proportions as that allows."""
    cells = pixels / STRIDE**2
    short = max(round(math.sqrt(cells * min(size) / max(size))), 1)
    long = min(round(short * max(size) / min(size)), round(1.1 * cells / short))
    return (STRIDE * short, STRIDE * long) if size[0] < size[1] else (STRIDE * long, STRIDE * short)


def network_input(rgb: Picture) -> tuple[Tensor, Tensor]:
    return torch.tensor(rgb[None]), _positions(rgb.shape[0] // STRIDE, rgb.shape[1] // STRIDE)


def classify(logits: Tensor, any_label: bool = False) -> tuple[Floats, Floats]:
    """Each query's index into `LABELS`, and the probability of that class, or of any."""
    probabilities = softmax(to_array(logits), axis=1)[:, CATEGORY_IDS]
    return probabilities.argmax(1), probabilities.sum(1) if any_label else probabilities.max(1)


def with_sizes(queries: Floats, windows: Floats, size: Size) -> Tensor:
    """Pooling makes every window square, so the heads are told its real size."""
    sides = np.log(windows[:, 2:] * size[::-1] / 128)
    return torch.from_numpy(np.hstack([queries, sides], dtype=np.float32))


def _pixels(card: Card) -> int:
    """A model folder keeps the size at which it was made."""
    match card:
        case {"preprocessing": {"pixels": int(pixels)}} if 128**2 <= pixels <= 2048**2:
            return pixels
    raise InputError(f"{folder.CARD}: preprocessing.pixels must be from {128**2} to {2048**2}")


@lru_cache(maxsize=32)
def _positions(rows: int, columns: int) -> Tensor:
    return sine_positions(rows, columns, WIDTH)


def _select(labels: Floats, scores: Floats, boxes: Floats, wanted: Selection) -> list[int]:
    order = [
        int(index)
        for index in np.argsort(-scores, kind="stable")
        if scores[index] >= wanted.min_score
        and (wanted.classes is None or LABELS[labels[index]] in wanted.classes)
    ]
    return [order[i] for i in suppress(box_iou(boxes[order], boxes[order]), wanted.max_overlap)]
