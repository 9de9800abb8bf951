"""Measuring one model, in a process of its own: `python -m amodal.benchmark.worker JOB ROW`."""

import base64
import sys
from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import msgspec
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from amodal.benchmark import machine
from amodal.benchmark.results import Row
from amodal.benchmark.runner import Job
from amodal.benchmark.timing import Timer
from amodal.data import rle
from amodal.data.dataset import Annotation, Dataset, Image
from amodal.data.reading import read_dataset
from amodal.data.results import Results
from amodal.errors import InputError, reason
from amodal.evaluation.evaluator import KINDS, score
from amodal.media import overlay
from amodal.media.frames import DEFAULT_RATE
from amodal.media.pictures import resized
from amodal.media.source import Still
from amodal.models.base import Selection
from amodal.pipeline.choosing import choose
from amodal.pipeline.pictures import category_ids
from amodal.pipeline.scoring import first_pictures, results_of
from amodal.pipeline.segmenter import MAX_OVERLAP, Segmenter
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.video import Pipeline, candidates
from amodal.structures import Mask, Picture, TrackedObject

SHOWN, SHOWN_SIDE = 3, 480  # pictures with masks drawn on them


def measure(job: Job) -> Row:
    runtime, model = choose(job.model, job.weights, job.runtime, job.device)
    for earlier in job.earlier:
        is_current = earlier.versions.get("amodal") == machine.versions()["amodal"]
        if is_current and (earlier.runtime, earlier.weights_hash) == (
            runtime.name,
            model.weights_hash,
        ):
            return earlier
    images = Path(job.images) if job.images else None
    data = first_pictures(read_dataset(Path(job.data), images), job.limit)
    segmenter = Segmenter(model, runtime, Selection(model.published_min_score))
    row = job.row()
    row.runtime, row.variant, row.versions = runtime.name, model.name, machine.versions()
    row.weights_hash, row.random_weights = model.weights_hash, model.random
    row.precision = runtime.precision(model.export.precision if model.export else None)
    row.precision = f"int8+{row.precision}" if segmenter.int8_stages else row.precision
    row.device_gflops = job.gflops or machine.measure_gflops(runtime.device)
    is_video = bool(data.videos)
    frames = [frame for video in data.videos for frame in video.frames] or data.images
    timed = [data.picture(image) for image in frames[: job.timed]]
    row.speed = Timer(copy(segmenter)).measure(timed, job.runs, is_video)
    if not model.random and any(data.annotations()):
        row.accuracy = _accuracy(segmenter, data)
    if not model.random and job.pictures:
        row.pictures = [_drawn(segmenter, data.picture(image)) for image in data.images[:SHOWN]]
    _count(segmenter, timed, is_video, row)
    return row


def _accuracy(segmenter: Segmenter, data: Dataset) -> dict[str, Any] | None:
    if not set(data.ids_by_name()) & {name.casefold() for name in segmenter.model.categories}:
        return None
    found = results_of(segmenter, data)
    boxes = score(data, found)
    for one in (one for annotations in found.by_image.values() for one in annotations):
        one.box = one.amodal_box = None  # as in the paper, a mask is then sized by its own area
    figures = score(data, found) | {"box": boxes["box"]}
    figures["per_class"]["box"] = boxes["per_class"]["box"]
    if data.videos:
        tracked = score(data, Results(_tracked(segmenter, data)))
        for kind in KINDS:
            figures[kind] |= {k: v for k, v in tracked[kind].items() if k.startswith("vAP")}
    return figures


def _tracked(segmenter: Segmenter, data: Dataset) -> dict[Image, list[Annotation]]:
    """As `track` gives them; the published trackers at their published threshold."""
    model, ids, found = segmenter.model, category_ids(data, segmenter.model.categories), {}
    threshold = model.viewing_score if model.tracker == "amodal" else model.published_min_score
    segmenter = copy(segmenter)
    segmenter.wanted = candidates(model, model.tracker, threshold)
    pipeline = Pipeline(
        segmenter, threshold, None, live=False, every_frame=True, tracker=model.tracker
    )
    for video in data.videos:
        stills = (Still(n, n / DEFAULT_RATE, data.picture(f)) for n, f in enumerate(video.frames))
        for image, frame in zip(video.frames, pipeline.follow(stills, Stopwatch()), strict=True):
            found[image] = [
                Annotation(
                    ids[o.label],
                    _code(o.visible or None),
                    None,
                    _code(o.amodal),
                    o.box,
                    o.score,
                    o.id,
                )
                for o in frame.objects
                if o.label in ids
            ]
    return found


def _code(mask: Mask | None) -> str | None:
    return None if mask is None else rle.encode(mask)["counts"]


def _drawn(segmenter: Segmenter, rgb: Picture) -> str:
    scale = SHOWN_SIDE / max(rgb.shape)
    rgb = resized(rgb, (max(round(rgb.shape[0] * scale), 1), max(round(rgb.shape[1] * scale), 1)))
    model = segmenter.model
    found = model.predict(
        rgb, segmenter.stages, Selection(model.viewing_score, max_overlap=MAX_OVERLAP)
    )
    nothing = [None] * len(found)
    shapes = zip(found.labels, found.amodal or nothing, found.visible or nothing, strict=True)
    objects = [
        TrackedObject(id, label, 1, None, amodal, visible)
        for id, (label, amodal, visible) in enumerate(shapes, 1)
    ]
    return base64.b64encode(
        cv2.imencode(".jpg", overlay.draw(rgb, objects)[..., ::-1])[1].data
    ).decode()


def _count(segmenter: Segmenter, pictures: Sequence[Picture], is_video: bool, row: Row) -> None:
    """Parameters, and the operations of the calls that the pictures cause. It empties the model."""
    calls: list[tuple[str, list[Tensor]]] = []

    def noted(name: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        calls.append((name, [x.to("meta") for x in inputs]))
        return segmenter.stages[name](*inputs)

    noting = copy(segmenter)
    noting.stages = {name: partial(noted, name) for name in segmenter.stages}
    segment = noting.for_video() if is_video else noting
    for picture in pictures:
        segment(picture)
    first, *others = calls[0][1][0].shape[1:]
    row.input_size = (others[0], others[1]) if first == 3 else (first, others[0])
    modules = torch.nn.ModuleDict(segmenter.model.stages())
    row.parameters = sum(weight.numel() for weight in modules.parameters())
    if not segmenter.model.runtimes:  # other people's networks may need real numbers to run
        modules.to("meta")
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            for name, inputs in calls:
                modules[name](*inputs)
        row.gflops = counter.get_total_flops() / len(pictures) / 1e9


def main() -> None:
    job = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Job)
    try:
        row = measure(job)
    except (InputError, OSError, MemoryError, torch.OutOfMemoryError) as error:
        is_full = isinstance(error, MemoryError | torch.OutOfMemoryError)
        row = job.row("ran out of memory" if is_full else str(error) or reason(error))
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(row))


if __name__ == "__main__":
    main()
