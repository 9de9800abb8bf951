"""The one type into which every format is read. Results use the same `Annotation`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from amodal.data import rle
from amodal.errors import InputError, reason
from amodal.media.pictures import read_picture
from amodal.structures import Box, Mask, Picture, Size

Id = int | str
Code = str  # the `counts` of a compressed run-length code; the size is its image's


class Annotation(Struct, gc=False):
    """One object in one image. What the source does not say is `None`."""

    category: int
    visible: Code | None = None
    box: Box | None = None  # of the visible part
    amodal: Code | None = None
    amodal_box: Box | None = None
    score: float | None = None
    track: Id | None = None  # the same in every frame of a video
    id: Id | None = None
    crowd: bool = False  # a region of many objects
    ignored: bool = False  # neither wanted nor an error, like a reflection
    area: float | None = None  # these three as the source states them
    amodal_area: float | None = None
    occlusion: float | None = None
    depth: int | None = None  # 0 is the nearest
    box_score: float | None = None  # where a model ranks its boxes otherwise than its masks


@dataclass(eq=False)
class Image:
    id: Id
    name: str  # its file, from the data set's root
    size: Size | None = None
    annotations: list[Annotation] = field(default_factory=list)

    def objects(self) -> list[Annotation]:
        """The annotations of single objects that have a visible mask."""
        return [one for one in self.annotations if one.visible and not one.crowd]

    def rle(self, code: Code) -> rle.Rle:
        return {"size": list(self.size or ()), "counts": code}

    def mask(self, code: Code) -> Mask:
        try:
            return rle.decode(self.rle(code))
        except ValueError as error:
            raise InputError(f"{self.name}: has a bad mask: {reason(error)}") from error


@dataclass(eq=False)
class Video:
    id: Id
    name: str
    frames: list[Image] = field(default_factory=list)


@dataclass(eq=False)
class Dataset:
    path: Path
    root: Path  # the folder from which images are named
    format: str
    images: list[Image]
    categories: dict[int, str]
    videos: list[Video] = field(default_factory=list)  # their frames are among `images`

    def annotations(self) -> Iterator[Annotation]:
        return (annotation for image in self.images for annotation in image.annotations)

    def ids_by_name(self) -> dict[str, int]:
        """Class ids, by names without case or surrounding space."""
        return {name.strip().casefold(): id for id, name in self.categories.items()}

    def require_pictures(self) -> None:
        for image in self.images:
            if not (self.root / image.name).is_file():
                raise InputError(
                    f"{self.path}: lists {self.root / image.name}, which is missing; "
                    "--images names the pictures' folder"
                )

    def picture(self, image: Image) -> Picture:
        picture = read_picture(self.root / image.name)
        if image.size and picture.shape[:2] != image.size:
            found, stated = (f"{size[1]}x{size[0]}" for size in (picture.shape, image.size))
            raise InputError(
                f"{self.root / image.name}: is {found} when upright, but its labels say {stated}"
            )
        return picture
