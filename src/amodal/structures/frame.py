"""What a tracker reports for one frame."""

from dataclasses import dataclass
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
