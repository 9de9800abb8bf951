"""Scoring a segmenter on labelled pictures, without a results file in between."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from amodal.data.dataset import Annotation, Dataset, Image
from amodal.data.formats import coco
from amodal.data.results import Results
from amodal.errors import InputError
from amodal.evaluation.evaluator import score
from amodal.models import MODELS
from amodal.models.base import Model
from amodal.pipeline.pictures import category_ids
from amodal.pipeline.segmenter import Segmenter


def first_pictures(dataset: Dataset, limit: int | None) -> Dataset:
    images = dataset.images[:limit]
    kept = set(images)
    videos = [replace(v, frames=[f for f in v.frames if f in kept]) for v in dataset.videos]
    return replace(dataset, images=images, videos=[video for video in videos if video.frames])


def sequences(dataset: Dataset) -> list[list[Image]]:
    """Each video's frames, and each other picture alone."""
    frames = {frame for video in dataset.videos for frame in video.frames}
    return [v.frames for v in dataset.videos] + [[i] for i in dataset.images if i not in frames]


def annotate(
    segmenter: Segmenter, dataset: Dataset, images: Sequence[Image]
) -> list[list[Annotation]]:
    """Of one of the `sequences`."""
    ids, segment = category_ids(dataset, segmenter.model.categories), segmenter.for_video()
    return [coco.annotations(image, segment(dataset.picture(image)), ids) for image in images]


def results_of(segmenter: Segmenter, dataset: Dataset) -> Results:
    pairs = (zip(one, annotate(segmenter, dataset, one), strict=True) for one in sequences(dataset))
    return Results(dict(chain.from_iterable(pairs)))


def scorable_kinds(model: Model, dataset: Dataset) -> Sequence[str]:
    """The kinds of mask that the model predicts and the data has, amodal first."""
    category_ids(dataset, model.categories)
    predicted = (kind for kind in ("amodal", "visible") if kind in MODELS[model.name].outputs)
    kinds = [kind for kind in predicted if any(getattr(one, kind) for one in dataset.annotations())]
    if not kinds:
        raise InputError(f"{dataset.path}: has no masks of the kind that {model.name} predicts")
    return kinds


def average_precisions(segmenter: Segmenter, dataset: Dataset) -> dict[str, float]:
    kinds = scorable_kinds(segmenter.model, dataset)
    figures = score(dataset, results_of(segmenter, dataset))
    return {kind: figures[kind]["AP"] or 0.0 for kind in (*kinds, "box")}
