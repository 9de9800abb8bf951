"""From small grids of probabilities to full-size masks, at a cost that follows the object.

Bilinear sampling is a matrix on each side of the grid, so only the needed rows are computed.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from amodal.structures import Floats, Mask, Size


def paste(probabilities: Tensor, boxes: Tensor, size: Size) -> tuple[Mask, ...]:
    """Stretch each of N square grids over its box, with zeros around it."""
    masks = []
    for grid, box in zip(probabilities.float().cpu(), boxes.tolist(), strict=True):
        top, down = _over(box[1], box[3], len(grid), size[0])
        left, across = _over(box[0], box[2], len(grid), size[1])
        masks.append(Mask.from_crop((down @ grid @ across.T).numpy() >= 0.5, left, top, size))
    return tuple(masks)


def _over(low: float, high: float, cells: int, extent: int) -> tuple[int, Tensor]:
    first = max(math.floor(low), 0)
    centres = np.arange(first, min(math.ceil(high), extent)) + 0.5
    return first, _weights((centres - low) * cells / max(high - low, 1e-6) - 0.5, cells)


def enlarge(probabilities: Tensor, down: Tensor, across: Tensor) -> tuple[Mask, ...]:
    """Resize N x h x w grids by the matrices H x h and W x w, and keep what is above one half."""
    size, masks = (len(down), len(across)), []
    probabilities, reaches = probabilities.cpu(), [_reach(down), _reach(across)]
    for grid in probabilities:
        above = grid.numpy() > 0.5
        if not above.any():
            masks.append(Mask.empty(size))
            continue
        (ys, rows), (xs, columns) = (_span(above.any(1 - n), *reaches[n]) for n in (0, 1))
        levels = down[ys, rows] @ grid[rows, columns] @ across[xs, columns].T
        masks.append(Mask.from_crop(levels.numpy() > 0.5, xs.start, ys.start, size))
    return tuple(masks)


def _reach(matrix: Tensor) -> tuple[Floats, Floats]:
    """The first and the last cell that each pixel reads."""
    reads = matrix.numpy() > 0
    return reads.argmax(1), reads.shape[1] - 1 - reads[:, ::-1].argmax(1)


def _span(above: Floats, firsts: Floats, lasts: Floats) -> tuple[slice, slice]:
    """The pixels that read a cell above one half, and all the cells that they read."""
    cells = np.flatnonzero(above)
    start = min(int(np.searchsorted(lasts, cells[0])), len(lasts) - 1)
    stop = max(int(np.searchsorted(firsts, cells[-1], "right")), start + 1)
    return slice(start, stop), slice(firsts[start], lasts[stop - 1] + 1)


@lru_cache(maxsize=16)
def resizing(cells: int, pixels: int) -> Tensor:
    """The pixels x cells matrix of a bilinear resize."""
    return _weights(((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1), cells)


def _weights(points: Floats, cells: int) -> Tensor:
    distances = np.abs(points[:, None] - np.arange(cells), dtype=np.float32)
    return torch.from_numpy(np.maximum(1 - distances, 0))
