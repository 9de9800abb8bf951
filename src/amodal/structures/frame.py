"""What a tracker reports for one frame."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from amodal.structures.detections import to_detections
from amodal.structures.mask import Mask
from amodal.structures.types import Box, Picture

if TYPE_CHECKING:
    from supervision import Detections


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


class Drawable(Protocol):
    def picture(self) -> Picture | None: ...

    def encode(self, objects: Sequence[TrackedObject], suffix: str) -> bytes: ...


@dataclass(frozen=True)
class Frame:
    index: int
    time: float  # seconds from the first frame
    objects: tuple[TrackedObject, ...]
    canvas: Drawable | None = field(default=None, repr=False, compare=False)

    @property
    def picture(self) -> Picture | None:
        """The RGB picture that was tracked, if it can still be had. A file is decoded for it."""
        return self.canvas.picture() if self.canvas else None

    def _repr_png_(self) -> bytes | None:
        """What a notebook displays."""
        return self.canvas.encode(self.objects, ".png") if self.canvas else None

    def __reduce__(self) -> tuple[Any, ...]:
        """An open video cannot go to another process."""
        return Frame, (self.index, self.time, self.objects)

    def to_supervision(self, categories: Mapping[str, int] | None = None) -> "Detections":
        """Whole shapes and boxes where they are known, with ids as `tracker_id`."""
        objects = self.objects
        return to_detections(
            [obj.mask for obj in objects],
            [obj.box or obj.mask.box for obj in objects],
            [obj.label for obj in objects],
            [obj.score for obj in objects],
            categories,
            [obj.id for obj in objects],
            state=np.array([obj.state for obj in objects], str),
            occlusion=np.array([obj.occlusion for obj in objects], float),
        )

    def keeping(self, ids: Collection[int]) -> "Frame":
        """With only these objects, and no mention of the others."""
        is_kept = ids.__contains__
        objects = (
            replace(obj, occluded_by=obj.occluded_by and tuple(filter(is_kept, obj.occluded_by)))
            for obj in self.objects
            if obj.id in ids
        )
        return replace(self, objects=tuple(objects))
