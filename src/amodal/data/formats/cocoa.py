"""COCOA: for each picture, named regions with amodal polygons, in depth order."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from amodal.data.dataset import Annotation, Dataset, Id, Image
from amodal.data.formats.fields import MALFORMED, Complain, Json, describe, read_code, read_id
from amodal.media.pictures import SUFFIXES, read_picture


def read(
    images: Mapping[Id, Image], entries: Iterable[Json], path: Path, complain: Complain
) -> Dataset:
    """Names are free text: each becomes a class. A picture's first labelling is the one read."""
    named: list[tuple[Annotation, str]] = []
    for entry in entries:
        if (image := images.get(entry["image_id"])) is None:
            complain(f"annotation {entry.get('id')}: names unknown image {entry['image_id']!r}")
            continue
        for number, region in enumerate([] if image.annotations else entry["regions"]):
            try:
                amodal = read_code(region["segmentation"], image)
                annotation = Annotation(
                    0,
                    visible=read_code(region.get("visible_mask"), image) or amodal,
                    amodal=amodal,
                    id=len(named) + 1,
                    occlusion=region.get("occlude_rate"),
                    depth=int(region.get("order", number + 1)) - 1,
                )
                named.append((annotation, region["name"].strip().casefold()))
                image.annotations.append(annotation)
            except MALFORMED as error:
                complain(f"{image.name}, region {number + 1}: {describe(error)}")
    ids = {name: id for id, name in enumerate(sorted({name for _, name in named}), 1)}
    for annotation, name in named:
        annotation.category = ids[name]
    categories = {id: name for name, id in ids.items()}
    return Dataset(path, path.parent, "cocoa", list(images.values()), categories)


def read_loose(documents: Mapping[Path, Json], path: Path, complain: Complain) -> Dataset:
    """One file for each picture, which lies beside it under the same stem."""
    images: dict[Id, Image] = {}
    for file, document in documents.items():
        beside = [p for suffix in sorted(SUFFIXES) if (p := file.with_suffix(suffix)).is_file()]
        if not beside:
            raise ValueError(f"{file.name} needs its picture beside it, to know its size")
        height, width = read_picture(beside[0]).shape[:2]
        id = read_id(document["image_id"])
        images[id] = Image(id, beside[0].name, (height, width))
    dataset = read(images, documents.values(), path, complain)
    dataset.root = path if path.is_dir() else path.parent
    return dataset
