"""Segmenting pictures into COCO results."""

import json
import os
import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from amodal.data.dataset import Dataset, Image
from amodal.data.formats import coco
from amodal.data.reading import read_dataset
from amodal.errors import InputError
from amodal.files import read_json, replacing
from amodal.media.addresses import local_path
from amodal.media.pictures import list_pictures
from amodal.pipeline.rendering import Report
from amodal.pipeline.segmenter import Segmenter
from amodal.threads import ordered_map


@dataclass
class Tally:
    pictures: int = 0
    objects: int = 0
    faults: list[InputError] = field(default_factory=list)


def list_input(source: str | os.PathLike[str], pictures: Path | None = None) -> Dataset:
    """A COCO file's pictures with its ids, or those of a folder or file, numbered from 1."""
    path = local_path(source)
    if path.suffix.lower() == ".json" and path.is_file():
        dataset = read_dataset(path, pictures)
        dataset.require_pictures()
        return dataset
    paths = list_pictures(path) if path.is_dir() else [path]
    images = [Image(id, picture.name) for id, picture in enumerate(paths, 1)]
    return Dataset(path, paths[0].parent, "pictures", images, {})


def category_ids(dataset: Dataset, known: Mapping[str, int]) -> Mapping[str, int]:
    """The data's id for each class that the model knows, or else the model's own ids."""
    theirs = dataset.ids_by_name()
    ids = {name: theirs[name.casefold()] for name in known if name.casefold() in theirs}
    if theirs and not ids:
        raise InputError(f"{dataset.path}: the model knows none of its classes")
    return ids or known


def check_replaceable(output: Path) -> None:
    """Earlier results may be replaced; labels, pictures and other files may not."""
    if output.exists() and (output.is_dir() or output.stat().st_size):
        try:
            earlier = read_json(output)
        except InputError:
            earlier = None
        is_list = isinstance(earlier, list)
        if not (is_list and all(isinstance(e, dict) and "amodal_bbox" in e for e in earlier)):
            raise InputError(f"{output}: exists, and is not an earlier result; choose another -o")


def write_results(
    segmenter: Segmenter, dataset: Dataset, output: Path, report: Report, stop: threading.Event
) -> Tally:
    """Write results for every readable picture, or for those done when `stop` is set."""
    ids, tally = category_ids(dataset, segmenter.model.categories), Tally()
    note = {"random_weights": True} if segmenter.model.random else {}

    def segment(image: Image) -> list[str] | InputError:
        try:
            found = segmenter(dataset.picture(image))
        except InputError as error:
            return error
        return [json.dumps(result | note) for result in coco.results(image, found, ids)]

    with (
        replacing(output) as partial,
        partial.open("w", encoding="utf-8") as file,
        closing(ordered_map(segment, dataset.images, segmenter.workers)) as outcomes,
    ):
        file.write("[")
        for done, outcome in enumerate(outcomes, 1):
            if isinstance(outcome, InputError):
                tally.faults.append(outcome)
            else:
                tally.pictures += 1
                for line in outcome:
                    file.write((",\n" if tally.objects else "\n") + line)
                    tally.objects += 1
            report(done, len(dataset.images))
            if stop.is_set() and output.exists():
                raise KeyboardInterrupt  # part of a result must not replace a whole one
            if stop.is_set():
                break
        if tally.faults and not tally.pictures:
            raise tally.faults[0]
        file.write("\n]\n")
    return tally
