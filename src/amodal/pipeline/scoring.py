"""Scoring a segmenter on labelled pictures, without a results file in between."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from amodal.data.dataset import Annotation, Dataset, Image
from amodal.data.formats import coco
from amodal.data.results import Results
from amodal.evaluation.evaluator import score
from amodal.pipeline.pictures import category_ids
from amodal.pipeline.segmenter import Segmenter


def first_pictures(dataset: Dataset, limit: int | None) -> Dataset:
    images = dataset.images[:limit]
    kept = set(images)
    videos = [replace(v, frames=[f for f in v.frames if f in kept]) for v in dataset.videos]
    return replace(dataset, images=images, videos=[video for video in videos if video.frames])


def annotate(
    segmenter: Segmenter, dataset: Dataset, images: Iterable[Image]
) -> list[list[Annotation]]:
    ids = category_ids(dataset, segmenter.model.categories)
    return [coco.annotations(image, segmenter(dataset.picture(image)), ids) for image in images]


def figures_of(segmenter: Segmenter, dataset: Dataset) -> dict[str, Any]:
    found = annotate(segmenter, dataset, dataset.images)
    return score(dataset, Results(dict(zip(dataset.images, found, strict=True))))


def mask_ap(figures: Mapping[str, Any]) -> float | None:
    """Of amodal masks, or failing that of visible ones."""
    return next(
        (x for kind in ("amodal", "visible") if (x := figures[kind]["AP"]) is not None), None
    )
