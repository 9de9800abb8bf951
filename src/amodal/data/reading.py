"""Recognising a format by its content."""

import os
from itertools import chain
from pathlib import Path

from msgspec.json import decode

from amodal.data.dataset import Dataset
from amodal.data.formats import coco, cocoa, mot, runs, youtube_vis
from amodal.data.formats.fields import Complain, refusing
from amodal.errors import InputError
from amodal.files import json_items, read_json, read_json_parts
from amodal.media.source import local_path


def read_dataset(
    source: str | os.PathLike[str], pictures: Path | None = None, faults: list[str] | None = None
) -> Dataset:
    """Read labels in any known format. Pictures are named from `pictures`, or from beside them.

    A faulty entry is refused; given `faults`, it is noted there and left out instead.
    """
    path = local_path(source)

    def complain(fault: str) -> None:
        if faults is None:
            raise InputError(f"{path}: {fault}")
        faults.append(fault)

    with refusing(f"{path}: not labels in a known format"):
        dataset = _read(path, pictures, complain)
    if not dataset.images:
        raise InputError(f"{path}: lists no pictures")
    dataset.root = pictures or dataset.root
    return dataset


def _read(path: Path, pictures: Path | None, complain: Complain) -> Dataset:
    if files := runs.find_runs(path):
        return runs.read(files, path)
    if path.is_file():
        if path.suffix.lower() in (".txt", ".csv"):
            return mot.read([path], path, pictures or path.parent, complain)
        return _read_json(path, complain)
    for pattern in ("gt/gt.txt", "*/gt/gt.txt", "[!.]*.gt.txt", "[!.]*.txt"):
        if files := sorted(path.glob(pattern)):
            return mot.read(files, path, pictures or path, complain)
    documents = {file: read_json(file) for file in sorted(path.glob("[!.]*.json"))}
    if documents and all("regions" in document for document in documents.values()):
        return cocoa.read_loose(documents, path, complain)
    raise InputError(f"{path}: holds no runs, MOT text or COCOA pictures; name the labels' file")


def _read_json(path: Path, complain: Complain) -> Dataset:
    parts = read_json_parts(path)
    if isinstance(parts, list):
        raise InputError(f"{path}: is a list, as results are, and not a data set")
    entries = json_items(parts.pop("annotations", None))
    document = {key: decode(part) for key, part in parts.items()}
    if "regions" in document:
        return cocoa.read_loose({path: document}, path, complain)
    if "images" not in document and "videos" in document:
        return youtube_vis.read(document, entries, path, complain)
    first = next(entries, None)
    if first is not None and "regions" in first:
        images = coco.read_images(document, complain)
        return cocoa.read(images, chain([first], entries), path, complain)
    return coco.read(document, [] if first is None else chain([first], entries), path, complain)
