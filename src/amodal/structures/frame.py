"""What a tracker reports for one frame."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from amodal.structures.mask import Mask
from amodal.structures.types import Box


@dataclass(frozen=True)
class TrackedObject:
    """What neither the model nor the tracker predicts is `None`."""

    id: int
    label: str
    score: float
    box: Box | None  # of the whole object; it may leave the picture
    amodal: Mask | None
    visible: Mask | None  # empty while the object is hidden
    occluded_by: tuple[int, ...] | None = ()

    @property
    def mask(self) -> Mask:
        """The most that is known of its shape: the amodal mask, or else the visible one."""
        mask = self.visible if self.amodal is None else self.amodal
        assert mask is not None
        return mask

    @property
    def state(self) -> Literal["visible", "hidden"]:
        is_hidden = self.amodal and self.visible is not None and not self.visible
        return "hidden" if is_hidden else "visible"

    @property
    def occlusion(self) -> float | None:
        """The share of the whole shape that does not show."""
        if self.visible is None or not self.amodal:
            return None
        return max(1 - self.visible.area / self.amodal.area, 0.0)


@dataclass(frozen=True)
class Frame:
    index: int
    time: float  # seconds from the first frame
    objects: tuple[TrackedObject, ...]

    def keeping(self, ids: Collection[int]) -> "Frame":
        """With only these objects, and no mention of the others."""
        is_kept = ids.__contains__
        objects = (
            replace(obj, occluded_by=obj.occluded_by and tuple(filter(is_kept, obj.occluded_by)))
            for obj in self.objects
            if obj.id in ids
        )
        return replace(self, objects=tuple(objects))
