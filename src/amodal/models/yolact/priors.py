"""YOLACT's boxes, which run from 0 to 1 over the picture."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from amodal.nn.boxes import Coder, around, grid, inside

RATIOS = 1, 0.5, 2
CODER = Coder(0.1, 0.2, limits=(-math.inf, math.inf))


@lru_cache
def priors(side: int, device: torch.device) -> Tensor:
    """All three at a cell are square, as they were when the checkpoints were trained."""
    levels, roots = [], torch.tensor(RATIOS, device=device).sqrt()[:, None]
    for level in range(5):
        cells, scale = math.ceil(side / (8 << level)), int((24 << level) / 550 * side + 1e-9)
        centres = (grid((cells, cells), device)[:, None] + 0.5) / cells
        levels.append(around(centres, scale * roots / side).flatten(0, 1))
    return torch.cat(levels)


def within(boxes: Tensor, cells: int) -> Tensor:
    """N x cells x cells: each box, with a margin of one cell."""
    return inside(boxes * cells + boxes.new_tensor([-1, -1, 1, 1]), (cells, cells))
