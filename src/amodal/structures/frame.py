"""What a tracker reports for one frame."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from amodal.structures.mask import Mask
from amodal.structures.types import Box


@dataclass(frozen=True)
class TrackedObject:
    id: int
    label: str
    score: float
    box: Box  # of the whole object; it may leave the picture
    amodal: Mask
    visible: Mask  # inside `amodal`; empty while the object is hidden
    occluded_by: tuple[int, ...] = ()

    @property
    def state(self) -> Literal["visible", "hidden"]:
        return "visible" if self.visible else "hidden"

    @property
    def occlusion(self) -> float:
        """The share of the whole shape that does not show."""
        return 1 - self.visible.area / self.amodal.area


@dataclass(frozen=True)
class Frame:
    index: int
    time: float  # seconds from the first frame
    objects: tuple[TrackedObject, ...]

    def keeping(self, ids: Collection[int]) -> "Frame":
        """With only these objects, and no mention of the others."""
        objects = (
            replace(obj, occluded_by=tuple(id for id in obj.occluded_by if id in ids))
            for obj in self.objects
            if obj.id in ids
        )
        return replace(self, objects=tuple(objects))
