"""Annotations as columns, for one kind of shape: visible masks, amodal masks or boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
from hotcoco import mask as coco
from numpy.typing import NDArray

from amodal.data.dataset import Annotation, Dataset, Image
from amodal.data.formats.fields import refusing
from amodal.data.rle import Rle

Column = NDArray[Any]
CHUNK = 20_000
NO_BOX = (np.nan,) * 4


@dataclass(frozen=True)
class Table:
    """A row for each object: in one image, or through one video. Unknown numbers are NaN."""

    unit: Column  # the index of its image or video
    category: Column
    score: Column
    area: Column  # the one by which it falls in a size range
    occlusion: Column
    crowd: Column
    ignored: Column
    track: Column  # its number among all tracks; -1 outside videos
    shape: Column  # run-length counts, or N x 4 boxes
    extent: Column  # the exact area of `shape`
    row: Column  # in the `Columns` that it came from

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, rows: Column) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})


class Layout:
    """A truth's images in the order in which ties are broken, and the video of each."""

    def __init__(self, truth: Dataset) -> None:
        def by_id(item: Any) -> tuple[bool, Any]:
            return isinstance(item.id, str), item.id

        videos = sorted(truth.videos, key=by_id)
        places = {f: (v, n) for v, video in enumerate(videos) for n, f in enumerate(video.frames)}
        self.images = sorted(truth.images, key=by_id)
        self.video, self.frame = np.array([places.get(i, (-1, 0)) for i in self.images]).T
        self.sizes = [image.size for image in self.images]

    def rles(self, units: Column, codes: Column) -> list[Rle]:
        pairs = zip(units.tolist(), codes.tolist(), strict=True)
        return [{"size": self.sizes[unit], "counts": code} for unit, code in pairs]


class Columns:
    """All the annotations of the truth, or of the results."""

    def __init__(self, by_image: Mapping[Image, Sequence[Annotation]], layout: Layout) -> None:
        self.layout = layout
        lists = [by_image.get(image, ()) for image in layout.images]
        self.rows = [one for annotations in lists for one in annotations]
        self.unit = np.repeat(np.arange(len(lists)), [len(annotations) for annotations in lists])
        self.category = self.numbers("category").astype(np.int64)
        self.codes = {kind: np.array(self.values(kind), object) for kind in ("visible", "amodal")}
        self.has = {kind: codes.astype(bool) for kind, codes in self.codes.items()}
        self.pixels = {kind: self._from_masks(kind, coco.area, self.has[kind]) for kind in self.has}
        self.stated_boxes = {"visible": self._boxes("box"), "amodal": self._boxes("amodal_box")}

    def values(self, name: str) -> list[Any]:
        return list(map(attrgetter(name), self.rows))

    def numbers(self, name: str) -> Column:
        values = self.values(name)
        is_unknown = values.count(None) == len(values)
        return np.full(len(values), np.nan) if is_unknown else np.array(values, float)

    def boxes(self, kind: str) -> Column:
        """As stated, or else around the mask."""
        stated = self.stated_boxes[kind]
        lacking = np.isnan(stated[:, 0]) & self.has[kind]
        return first_known(stated, self._from_masks(kind, coco.to_bbox, lacking, 4))

    @cached_property
    def occlusion(self) -> Column:
        shown = self.pixels["visible"] / self.pixels["amodal"].clip(1)
        return first_known(self.numbers("occlusion"), 1 - shown).clip(0, 1)

    @cached_property
    def is_hidden(self) -> Column:
        return (self.pixels["visible"] == 0) & (self.pixels["amodal"] > 0)

    @cached_property
    def track(self) -> Column:
        """In a video, an object without an identity is a track of one frame."""
        tracks, videos = self.values("track"), self.layout.video[self.unit]
        if videos.max(initial=-1) < 0 or tracks.count(None) == len(tracks):
            return np.full(len(tracks), -1)
        numbers: dict[object, int] = {}
        keys = enumerate(zip(videos.tolist(), tracks, strict=True))
        found = [numbers.setdefault(n if k[1] is None else k, len(numbers)) for n, k in keys]
        return np.where(videos < 0, -1, found)

    @cached_property
    def _common(self) -> tuple[Column, Column, Column]:
        return self.numbers("score"), self.numbers("crowd") > 0, self.numbers("ignored") > 0

    def table(self, shape: Column, extent: Column, area: Column, keep: Column) -> Table:
        score, crowd, ignored = self._common
        facts = self.unit, self.category, score, area, self.occlusion, crowd, ignored, self.track
        table = Table(*facts, shape, extent, np.arange(len(self.rows)))
        return table[np.flatnonzero(keep & ~np.isnan(extent))]

    def _boxes(self, name: str) -> Column:
        boxes = self.values(name)
        if not any(boxes):
            return np.full((len(boxes), 4), np.nan)
        return np.array([box or NO_BOX for box in boxes], float)

    def _from_masks(self, kind: str, measure: Any, wanted: Column, *width: int) -> Column:
        values, rows = np.full((len(wanted), *width), np.nan), np.flatnonzero(wanted)
        for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)) if len(rows) else ():
            rles = self.layout.rles(self.unit[chunk], self.codes[kind][chunk])
            try:
                values[chunk] = measure(rles)
            except ValueError:
                for unit, one in zip(self.unit[chunk], rles, strict=True):
                    with refusing(f"{self.layout.images[unit].name}: has a bad {kind} mask"):
                        measure(one)
                raise
        return values


def first_known(*columns: Column) -> Column:
    known = columns[0]
    for column in columns[1:]:
        known = np.where(np.isnan(known), column, known)
    return known
