"""Arithmetic on arrays of boxes, each x, y, width and height."""

import numpy as np

from amodal.structures.types import Floats


def intersections(a: Floats, b: Floats) -> Floats:
    """N x M shared areas."""
    low = np.maximum(a[:, None, :2], b[None, :, :2])
    high = np.minimum((a[:, :2] + a[:, 2:])[:, None], (b[:, :2] + b[:, 2:])[None])
    return (high - low).clip(0).prod(2)


def box_iou(a: Floats, b: Floats) -> Floats:
    shared = intersections(a, b)
    return shared / (a[:, 2:].prod(1)[:, None] + b[:, 2:].prod(1) - shared).clip(1e-9)


def from_centres(boxes: Floats) -> Floats:
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., 2:]], -1)


def from_corners(boxes: Floats) -> Floats:
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], -1)


def clip_boxes(boxes: Floats, width: float, height: float) -> Floats:
    low, high = (p.clip(0, (width, height)) for p in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
    return np.hstack([low, high - low])


def suppress(overlaps: Floats, limit: float) -> list[int]:
    """Greedy non-maximum suppression of N items, strongest first, given N x N overlaps."""
    kept: list[int] = []
    for index, row in enumerate(overlaps):
        if not (row[kept] > limit).any():
            kept.append(index)
    return kept
