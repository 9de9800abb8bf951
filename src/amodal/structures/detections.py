"""To and from `supervision.Detections`. Masks stay crops on both sides."""

import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from amodal.errors import InputError
from amodal.structures.mask import Mask

if TYPE_CHECKING:
    from supervision import Detections

NAME = "class_name"  # supervision's own key


def to_detections(
    masks: Sequence[Mask],
    boxes: ArrayLike,
    labels: Sequence[str],
    scores: ArrayLike,
    categories: Mapping[str, int] | None,
    ids: Sequence[int] | None = None,
    **data: Any,
) -> "Detections":
    """Without `categories`, a class's id is a hash of its name, the same in every frame."""
    from supervision import CompactMask, Detections

    compact = None
    if masks:
        masks = [mask.clipped() for mask in masks]
        crops = [mask.crop if mask else np.zeros((1, 1), bool) for mask in masks]
        origins = np.array([(mask.x, mask.y) for mask in masks])
        compact = CompactMask.from_crops(crops, origins, masks[0].size)
    corners = np.array(boxes, float).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    classes = [categories[x] if categories else zlib.crc32(x.encode()) >> 8 for x in labels]
    return Detections(
        xyxy=corners,
        mask=compact,
        confidence=np.array(scores, float),
        class_id=np.array(classes, int),
        tracker_id=None if ids is None else np.array(ids, int),
        data={NAME: np.array(labels, str)} | {k: v for k, v in data.items() if v is not None},
    )


def masks_of(detections: "Detections") -> tuple[Mask, ...]:
    masks = detections.mask
    if masks is None and len(detections):
        raise InputError("these detections have boxes only; masks are needed")
    if masks is None or isinstance(masks, np.ndarray):
        return tuple(map(Mask.from_array, () if masks is None else masks))
    origins, size = masks.offsets.tolist(), masks.image_shape
    return tuple(Mask.from_crop(masks.crop(n), x, y, size) for n, (x, y) in enumerate(origins))


def labels_of(detections: "Detections", categories: Mapping[str, int] | None) -> tuple[str, ...]:
    """Their names; or else their class ids, by name where `categories` gives one."""
    if NAME in detections.data:
        return tuple(map(str, detections.data[NAME]))
    if detections.class_id is None:
        return ("object",) * len(detections)
    names = {id: name for name, id in (categories or {}).items()}
    return tuple(names.get(id, str(id)) for id in detections.class_id.tolist())
