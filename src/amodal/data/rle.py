"""Masks to and from COCO's forms, without ever drawing a full frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from amodal.structures import Mask

Rle = dict[str, Any]


def encode(mask: Mask) -> Rle:
    """The compressed run-length code of the part of `mask` inside its picture."""
    mask, (height, width) = mask.clipped(), mask.size
    rows, columns = mask.crop.shape
    framed = np.zeros((columns, rows + 2), bool)
    framed[:, 1:-1] = mask.crop.T
    column, row = np.divmod(np.flatnonzero(framed[:, 1:] != framed[:, :-1]), rows + 1)
    edges = (column + mask.x) * height + row + mask.y
    if rows == height:  # a run may go on from the foot of one column into the next
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    counts = np.diff(edges[edges < height * width], prepend=0, append=height * width)
    code = coco.frPyObjects({"size": [height, width], "counts": counts.tolist()}, height, width)
    return {"size": [height, width], "counts": code["counts"].decode()}


def decode(code: Rle) -> Mask:
    """Read a run-length code, compressed or not."""
    height, width = map(int, code["size"])
    counts = code["counts"]
    counts = np.array(counts, np.int64) if isinstance(counts, list) else _expand(counts)
    if counts.sum() != height * width or (counts < 0).any():
        raise ValueError(f"run lengths do not fill a mask of {width}x{height}")
    if not counts[1::2].any():
        return Mask.empty((height, width))
    # Draw only the columns from the first run to the last.
    left, lead = divmod(int(counts[0]), height)
    counts = np.concatenate([[lead], counts[1 : len(counts) // 2 * 2]])
    counts = np.append(counts, -counts.sum() % height)
    columns = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(-1, height)
    return Mask.from_crop(columns.T, left, 0, (height, width))


def _expand(text: str | bytes) -> NDArray[np.int64]:
    """Undo the compression: signed numbers in 5-bit groups, each relative to the last but one."""
    letters = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)
    groups = letters.astype(np.int64) - 48
    last = np.flatnonzero(groups & 32 == 0)
    if not len(last) or last[-1] != len(groups) - 1:
        raise ValueError("a run-length code is cut short")
    lengths = np.diff(last, prepend=-1)
    first = last - lengths + 1
    shifts = 5 * (np.arange(len(groups)) - np.repeat(first, lengths))
    counts: NDArray[np.int64] = np.add.reduceat((groups & 31) << shifts, first)
    counts -= (groups[last] >> 4 & 1) << 5 * lengths
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts
