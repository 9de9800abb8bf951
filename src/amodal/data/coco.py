"""COCO instance files in, COCO results out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amodal.data import rle
from amodal.errors import InputError, reason
from amodal.files import read_json
from amodal.media.pictures import read_picture
from amodal.structures import Instances, Mask, Picture, Size

Json = dict[str, Any]


@dataclass(frozen=True)
class Image:
    id: int | str
    path: Path
    size: Size | None = None  # as the labels state it
    annotations: list[Json] = field(default_factory=list)

    def read(self) -> Picture:
        picture = read_picture(self.path)
        if self.size and picture.shape[:2] != self.size:
            found, stated = (f"{size[1]}x{size[0]}" for size in (picture.shape, self.size))
            raise InputError(f"{self.path}: is {found} when upright, but its labels say {stated}")
        return picture

    @property
    def objects(self) -> list[Json]:
        """The annotations of single objects that have a mask."""
        return [a for a in self.annotations if a.get("segmentation") and not a.get("iscrowd")]

    def mask(self, annotation: Json, size: Size) -> Mask:
        try:
            mask = rle.from_segmentation(annotation["segmentation"], size)
            if mask.size != size:
                raise ValueError(f"its size is {mask.size[1]}x{mask.size[0]}, not the picture's")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.path}: annotation {annotation.get('id')} has a bad mask: {reason(error)}"
            ) from error
        return mask


@dataclass(frozen=True)
class Dataset:
    path: Path
    images: list[Image]
    categories: dict[str, int]  # id by name


def read_coco(path: Path, pictures: Path | None = None) -> Dataset:
    """Read a COCO file, whose picture names are relative to `pictures` or to its own folder."""
    document = read_json(path)
    try:
        images = {}
        for entry in document["images"]:
            if entry["id"] in images:
                raise ValueError(f"image id {entry['id']} is used twice")
            name = entry["file_name"].replace("\\", "/")
            size = (int(entry["height"]), int(entry["width"])) if entry.get("width") else None
            images[entry["id"]] = Image(entry["id"], (pictures or path.parent) / name, size)
        for annotation in document.get("annotations") or []:
            if annotation["image_id"] not in images:
                raise ValueError(f"an annotation names unknown image {annotation['image_id']!r}")
            images[annotation["image_id"]].annotations.append(annotation)
        categories = {entry["name"]: int(entry["id"]) for entry in document.get("categories") or []}
    except KeyError as error:
        raise InputError(f"{path}: not a COCO file: {error} is missing") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a COCO file: {reason(error)}") from error
    if not images:
        raise InputError(f"{path}: lists no pictures")
    for image in images.values():
        if not image.path.is_file():
            raise InputError(
                f"{path}: lists {image.path}, which is missing; --images names the pictures' folder"
            )
    return Dataset(path, list(images.values()), categories)


def results(image: Image, found: Instances, categories: Mapping[str, int]) -> Iterator[Json]:
    """One picture's instances as COCO results, leaving out classes that have no id."""
    for index, label in enumerate(found.labels):
        if label not in categories:
            continue
        amodal = None if found.amodal is None else found.amodal[index]
        yield {
            "image_id": image.id,
            "file_name": image.path.name,
            "category_id": categories[label],
            "score": round(float(found.scores[index]), 5),
            "bbox": [round(float(value), 2) for value in found.boxes[index]],
            "segmentation": rle.encode(found.visible[index]),
            "amodal_bbox": None if amodal is None else list(amodal.box),
            "amodal_segmentation": None if amodal is None else rle.encode(amodal),
        }
