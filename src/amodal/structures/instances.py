"""What a segmenter finds in one picture."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from amodal.structures.boxes import from_corners
from amodal.structures.detections import labels_of, masks_of, to_detections
from amodal.structures.mask import Mask
from amodal.structures.types import Floats

if TYPE_CHECKING:
    from supervision import Detections

CARRIED = "embeddings", "amodal_boxes", "box_scores"  # in the `data` of supervision's detections


@dataclass(frozen=True, eq=False)
class Instances:
    """N objects. What the segmenter does not predict is `None`."""

    visible: tuple[Mask, ...] | None
    labels: tuple[str, ...]
    scores: Floats  # N
    boxes: Floats | None  # N x 4: x, y, width and height of the visible part
    amodal: tuple[Mask, ...] | None = None
    embeddings: Floats | None = None  # N x D
    amodal_boxes: Floats | None = None  # N x 4, where the model regresses them
    box_scores: Floats | None = None  # N, where boxes are ranked otherwise than masks

    def __post_init__(self) -> None:
        if self.visible is None and self.amodal is None:
            raise ValueError("Instances needs visible masks, amodal masks or both")
        counts = {name: len(value) for name, value in vars(self).items() if value is not None}
        if len(set(counts.values())) > 1:
            raise ValueError(f"Instances needs one of each per object, but has {counts}")

    @classmethod
    def from_masks(
        cls,
        masks: Iterable[Mask | ArrayLike],
        labels: Iterable[str],
        scores: ArrayLike,
        *,
        amodal: Iterable[Mask | ArrayLike] | None = None,
        embeddings: ArrayLike | None = None,
    ) -> "Instances":
        """Wrap any segmenter's output. `masks` are the visible parts, each a full frame."""
        visible = _masks(masks)
        vectors = None if embeddings is None else np.asarray(embeddings, np.float32)
        if vectors is not None:
            vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
        return cls(
            visible,
            tuple(map(str, labels)),
            np.asarray(scores, float).reshape(-1),
            np.array([mask.box for mask in visible], float).reshape(-1, 4),
            None if amodal is None else _masks(amodal),
            vectors,
        )

    @classmethod
    def from_supervision(
        cls, detections: "Detections", categories: Mapping[str, int] | None = None
    ) -> "Instances":
        """`categories`, ids by name, is for detections that carry no class names."""
        data, scores = detections.data, detections.confidence
        masks, amodal = masks_of(detections), data.get("amodal")
        is_whole = any(data.get("is_amodal", ()))
        arrays = {name: np.asarray(data[name]) for name in CARRIED if name in data}
        return cls(
            None if is_whole else masks,
            labels_of(detections, categories),
            np.ones(len(masks)) if scores is None else np.asarray(scores, float),
            None if is_whole else from_corners(np.asarray(detections.xyxy, float)),
            masks if is_whole else None if amodal is None else _masks(amodal),
            **arrays,
        )

    def to_supervision(self, categories: Mapping[str, int] | None = None) -> "Detections":
        """Visible masks and boxes. The rest goes in `data`, and comes back from there."""
        has_both = self.visible is not None and self.amodal is not None
        return to_detections(
            self.masks,
            [mask.box for mask in self.masks] if self.boxes is None else self.boxes,
            self.labels,
            self.scores,
            categories,
            amodal=list(self.amodal or ()) if has_both else None,
            is_amodal=np.ones(len(self), bool) if self.visible is None else None,
            **{name: getattr(self, name) for name in CARRIED},
        )

    @property
    def masks(self) -> tuple[Mask, ...]:
        """The visible masks, or the amodal ones of a model that predicts no others."""
        return self.visible or self.amodal or ()

    def __len__(self) -> int:
        return len(self.labels)


def _masks(masks: Iterable[Mask | ArrayLike]) -> tuple[Mask, ...]:
    return tuple(mask if isinstance(mask, Mask) else Mask.from_array(mask) for mask in masks)
