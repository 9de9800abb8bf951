"""RoIAlign and deformable convolution, both as weighted sums of a map's pixels.

With channels last, a pixel is one row of a table, and `embedding_bag` sums rows several times
faster than torchvision's CPU operators do.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import channels_first, channels_last, conv, normal


def roi_align(
    features: Tensor, boxes: Tensor, size: int, samples: int | None = None, split: int = 1
) -> Tensor:
    """H x W x C features and N boxes in their pixels, to N x size x size x C.

    It is the aligned form, with `samples` per bin and axis, or else one for each pixel.
    With `split`, it is the average of a crop that many times as fine.
    """
    height, width, channels = features.shape
    if not len(boxes):
        return features.new_zeros(0, size, size, channels, dtype=torch.float32)
    top, tall, down = _taps(boxes[:, 1], boxes[:, 3], size, height, samples, split)
    left, wide, across = _taps(boxes[:, 0], boxes[:, 2], size, width, samples, split)
    # Each bin sums a block of pixels. List the blocks' rows, and then each row's pixels.
    y_bin, x_bin = _bin_pairs(len(boxes), size, boxes.device)
    counts = tall[y_bin] * wide[x_bin]
    owner, row = _ragged(tall[y_bin])
    y_bin, x_bin = y_bin[owner], x_bin[owner]
    starts, row_weights = (top[y_bin] + row) * width + left[x_bin], down[y_bin, row]
    owner, column = _ragged(wide[x_bin])
    table = features.float().reshape(-1, channels)
    weights = row_weights[owner] * across[x_bin[owner], column]
    offsets = counts.cumsum(0) - counts
    sums = F.embedding_bag(
        starts[owner] + column, table, offsets, mode="sum", per_sample_weights=weights
    )
    return sums.view(-1, size, size, channels)


def _taps(
    low: Tensor, high: Tensor, size: int, extent: int, samples: int | None, split: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, for N * size bins: the first pixel read, how many are, and their weights."""
    step = ((high - low) / size).repeat_interleave(size)[:, None]
    start = (low - 0.5).repeat_interleave(size)[:, None]
    start = start + step * torch.arange(size, device=low.device).repeat(len(low))[:, None]
    count = split * ((step / split).ceil() if samples is None else torch.full_like(step, samples))
    most = max(int(count.max()), 1)
    number = torch.arange(most, device=low.device)
    points = start + (number + 0.5) * step / count.clamp(min=1)
    share = ((number < count) & (points >= -1) & (points <= extent)) / count.clamp(min=1)
    points = points.clamp(0, extent - 1)
    first, below = points[:, :1].floor(), points.floor()
    place = ((below - first) * (share > 0)).long()
    weights = points.new_zeros(len(points), int(place.max()) + 2)
    weights.scatter_add_(1, place, share * (1 - points + below))
    weights.scatter_add_(1, place + 1, share * (points - below))
    return first[:, 0].long(), (weights.flip(1).cumsum(1) > 0).sum(1), weights


def _bin_pairs(count: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    bins = torch.arange(count * size, device=device).view(count, size)
    return bins.repeat_interleave(size, 1).flatten(), bins.repeat(1, size).flatten()


def _ragged(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For lists of these lengths, laid end to end: each item's list, and its place in that."""
    owner = torch.repeat_interleave(counts)
    return owner, torch.arange(len(owner), device=counts.device) - (counts.cumsum(0) - counts)[
        owner
    ]


def pool_levels(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, size: int, first_stride: int
) -> Tensor:
    """RoIAlign of each box from its own level of a pyramid of H x W x C maps."""
    crops = maps[0].new_empty(len(boxes), size, size, maps[0].shape[-1], dtype=torch.float32)
    for level, features in enumerate(maps):
        chosen = torch.nonzero(levels == level)[:, 0]
        crops[chosen] = roi_align(features, boxes[chosen] / (first_stride << level), size)
    return crops


def pool_by_size(maps: Sequence[Tensor], boxes: Tensor, size: int) -> Tensor:
    """From P2 to P5: a box of 224 pixels a side reads P4."""
    sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()
    levels = torch.log2(sides / 56 + 1e-6).floor().clamp(0, 3)
    return pool_levels(maps[:4], boxes, levels, size, first_stride=4)


def pool_batch(maps: Sequence[Sequence[Tensor]], boxes: Sequence[Tensor], size: int) -> Tensor:
    return torch.cat([pool_by_size(*picture, size) for picture in zip(maps, boxes, strict=True)])


class DeformableConv(nn.Module):
    """3x3 with no bias. Offsets stay apart from positions, which 16-bit floats would round."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, modulated: bool = False) -> None:
        super().__init__()
        self.stride, self.modulated = stride, modulated
        self.weight = conv(inputs, outputs, bias=False).weight
        self.offsets = normal(conv(inputs, 27 if modulated else 18, stride=stride), std=0)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        offsets = channels_last(self.offsets(x)).float()  # B x H' x W' x (9 of y and x, 9 gates)
        tap = torch.arange(9, dtype=torch.int32, device=x.device)
        picture, down, across = (
            torch.arange(n, dtype=torch.int32, device=x.device) for n in offsets.shape[:3]
        )
        tap_row = torch.div(tap, 3, rounding_mode="trunc")
        centres = self.stride * down[:, None, None] - 1, self.stride * across[:, None] - 1
        ys, y_weights = _neighbours(centres[0] + tap_row, offsets[..., 0:18:2], height)
        xs, x_weights = _neighbours(centres[1] + tap - 3 * tap_row, offsets[..., 1:18:2], width)
        if self.modulated:
            y_weights = y_weights * offsets[..., 18:, None].sigmoid()
        ys = ys + (picture * height)[:, None, None, None, None]
        pixels = (ys[..., None] * width + xs[..., None, :]).reshape(-1, 4)
        weights = (y_weights[..., None] * x_weights[..., None, :]).reshape(-1, 4)
        taps = _weighted_rows(channels_last(x).reshape(-1, channels), pixels, weights)
        taps = taps.reshape(batch, offsets.shape[1], offsets.shape[2], -1)
        return channels_first(F.linear(taps, channels_last(self.weight).flatten(1)))


def _neighbours(positions: Tensor, offsets: Tensor, extent: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the two pixels around each point, and their weights; zero outside."""
    whole = offsets.floor()
    below, part = positions + whole.int(), offsets - whole
    pixels = torch.stack([below, below + 1], -1)
    inside = (pixels >= 0) & (pixels < extent)
    return pixels * inside, torch.stack([1 - part, part], -1) * inside


def _weighted_rows(table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    if table.is_cuda or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        # Gathers are the form that every runtime has.
        parts = [table.index_select(0, chosen[:, n]) * weights[:, n, None] for n in range(4)]
        return parts[0] + parts[1] + parts[2] + parts[3]
    return F.embedding_bag(chosen, table.float(), mode="sum", per_sample_weights=weights)
