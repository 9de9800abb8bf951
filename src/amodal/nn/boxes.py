"""Boxes as tensors of left, top, right and bottom."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from amodal.structures import Size

MAX_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class Coder:
    """Deltas from one box to another: the shift over the size, and the log of the growth."""

    shift: float = 1.0  # the standard deviations by which they are divided
    growth: float = 1.0
    limits: tuple[float, float] = -MAX_GROWTH, MAX_GROWTH

    def encode(self, boxes: Tensor, wanted: Tensor) -> Tensor:
        shift = (centres(wanted) - centres(boxes)) / sides(boxes)
        return torch.cat(
            [shift / self.shift, (sides(wanted) / sides(boxes)).log() / self.growth], -1
        )

    def decode(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        deltas = deltas.float()
        growth = (deltas[..., 2:] * self.growth).clamp(*self.limits).exp()
        centre = centres(boxes) + deltas[..., :2] * self.shift * sides(boxes)
        return around(centre, sides(boxes) * growth)


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def clip(boxes: Tensor, size: Size) -> Tensor:
    return boxes.clamp(min=0).minimum(boxes.new_tensor(size[::-1] * 2))


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """Shared areas, of boxes that broadcast."""
    width = (a[..., 2].minimum(b[..., 2]) - a[..., 0].maximum(b[..., 0])).clamp(min=0)
    return width * (a[..., 3].minimum(b[..., 3]) - a[..., 1].maximum(b[..., 1])).clamp(min=0)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def iou(a: Tensor, b: Tensor) -> Tensor:
    """... x N x 4 and ... x M x 4 to ... x N x M."""
    a, b = a[..., None, :], b[..., None, :, :]
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-6)


def giou_loss(a: Tensor, b: Tensor, smoothing: float = 0.0) -> Tensor:
    shared = intersection(a, b)
    union = area(a) + area(b) - shared + 1e-6
    hull = (a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2])).prod(1) + 1e-6
    return 1 - (shared + smoothing) / (union + smoothing) + (hull - union) / hull


def grid(size: Size, device: torch.device) -> Tensor:
    """The column and row of each cell of a map, row by row."""
    down, across = (torch.arange(n, dtype=torch.float32, device=device) for n in size)
    return torch.cartesian_prod(down, across).flip(1)


def inside(boxes: Tensor, size: Size) -> Tensor:
    """N x H x W: the pixels whose index lies in each box."""
    down, across = (torch.arange(n, device=boxes.device) for n in size)
    rows = (down >= boxes[:, 1:2]) & (down < boxes[:, 3:4])
    return rows[:, :, None] & ((across >= boxes[:, 0:1]) & (across < boxes[:, 2:3]))[:, None]
