"""Swin Transformer as detectors use it, and CBNetV2's composition of two."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import stochastic_depth

from amodal.nn.layers import channels_first, channels_last, conv, normal

SIZES = {"swin-t": (96, (2, 2, 6, 2)), "swin-l": (192, (2, 2, 18, 2))}  # width and depths
WINDOW, SHIFT, HEAD = 7, 3, 32
DROP_PATH = 0.2


class WindowAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // HEAD
        self.qkv, self.proj = _linear(width, 3 * width), _linear(width, width)
        table = 0.02 * torch.randn((2 * WINDOW - 1) ** 2, self.heads)
        self.relative_position_bias_table = nn.Parameter(table)

    def forward(self, windows: Tensor, barrier: Tensor | None) -> Tensor:
        """(B * N) x 49 x C. `barrier`, of (B * N) x 1 x 49 x 49, is added to the logits."""
        qkv = self.qkv(windows).reshape(-1, WINDOW**2, 3, self.heads, HEAD).permute(2, 0, 3, 1, 4)
        line = torch.arange(WINDOW, device=windows.device)
        place = (line[:, None] * (2 * WINDOW - 1) + line).flatten()
        index = place[:, None] - place + 2 * WINDOW * (WINDOW - 1)
        bias = self.relative_position_bias_table[index].permute(2, 0, 1)[None]
        bias = bias if barrier is None else bias + barrier
        weights = (qkv[0] @ qkv[1].transpose(2, 3) * HEAD**-0.5 + bias).softmax(-1)
        return self.proj((weights @ qkv[2]).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, drop: float) -> None:
        super().__init__()
        self.norm1, self.attn = nn.LayerNorm(width), WindowAttention(width)
        self.norm2, self.drop = nn.LayerNorm(width), drop
        self.mlp = nn.Sequential(_linear(width, 4 * width), nn.GELU(), _linear(4 * width, width))

    def forward(self, x: Tensor, order: Tensor, back: Tensor, barrier: Tensor | None) -> Tensor:
        """B x L x C tokens, with their `_windows`."""
        padded = F.pad(self.norm1(x), (0, 0, 0, 1))  # all padding reads this one token of zeros
        windows = padded.index_select(1, order).reshape(-1, WINDOW**2, x.shape[2])
        attended = self.attn(windows, barrier).reshape(x.shape[0], -1, x.shape[2])
        x = x + stochastic_depth(attended.index_select(1, back), self.drop, "row", self.training)
        return x + stochastic_depth(self.mlp(self.norm2(x)), self.drop, "row", self.training)


def _windows(x: Tensor, shift: int) -> tuple[Tensor, Tensor, Tensor | None]:
    """Padding, rolling and partitioning as one gather: the token at each place of each window,
    the place of each token, and the barrier between tokens that only the roll brought together."""
    batch, height, width, _ = x.shape
    sources, wrapped, windows, places = [], [], [], []
    for extent in (height, width):
        count = (extent + WINDOW - 1) // WINDOW
        rolled = torch.arange(count * WINDOW, device=x.device).reshape(-1, WINDOW) + shift
        sources.append(rolled % (count * WINDOW))
        wrapped.append((rolled >= count * WINDOW).long())
        moved = (torch.arange(extent, device=x.device) + count * WINDOW - shift) % (count * WINDOW)
        windows.append(torch.div(moved, WINDOW, rounding_mode="trunc"))
        places.append(moved % WINDOW)
    y, x_ = sources[0][:, None, :, None], sources[1][None, :, None, :]
    inside = ((y < height) & (x_ < width)).long()
    order = inside * (y * width + x_) + (1 - inside) * (height * width)
    window = windows[0][:, None] * sources[1].shape[0] + windows[1]
    back = window * WINDOW**2 + places[0][:, None] * WINDOW + places[1]
    if not shift:
        return order.flatten(), back.flatten(), None
    region = (2 * wrapped[0][:, None, :, None] + wrapped[1][None, :, None, :]).reshape(
        -1, WINDOW**2
    )
    barrier = -100 * (region[:, None, :, None] != region[:, None, None, :]).float()
    return order.flatten(), back.flatten(), barrier.repeat(batch, 1, 1, 1)


class Merging(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.reduction = nn.LayerNorm(4 * width), _linear(4 * width, 2 * width, False)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.reduction(self.norm(torch.cat(parts, 3)))


class Level(nn.Module):
    def __init__(self, width: int, drops: Sequence[float], is_last: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, drop) for drop in drops)
        self.norm = nn.LayerNorm(width)
        self.downsample = nn.Identity() if is_last else Merging(width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """B x H x W x C to this level's B x C x H x W output, and the next one's input."""
        layouts, tokens = [_windows(x, 0), _windows(x, SHIFT)], x.flatten(1, 2)
        for number, block in enumerate(self.blocks):
            tokens = block(tokens, *layouts[number % 2])
        x = tokens.reshape(x.shape)
        return channels_first(self.norm(x)), self.downsample(x)


class DualSwin(nn.Module):
    """An assisting Swin, whose levels are added to the inputs of the lead's."""

    def __init__(self, name: str) -> None:
        super().__init__()
        width, depths = SIZES[name]
        widths = self.channels = [width << level for level in range(4)]
        self.patches, self.norm = nn.Conv2d(3, width, 4, stride=4), nn.LayerNorm(width)
        drops = iter(DROP_PATH * n / (sum(depths) - 1) for n in range(sum(depths)))
        rates = [[next(drops) for _ in range(depth)] for depth in depths]
        self.assisting, self.lead = (
            nn.ModuleList(Level(widths[n], rates[n], is_last=n == 3) for n in range(4))
            for _ in range(2)
        )
        self.links = nn.ModuleList(
            nn.ModuleList([nn.Identity(), *(normal(conv(w, to, 1), 0) for w in widths[n + 1 :])])
            for n, to in enumerate(widths)
        )

    def forward(self, pictures: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """C2 to C5 of the assisting backbone, and of the lead."""
        x = start = self.norm(channels_last(self.patches(pictures)))
        first, second = [], []
        for level in self.assisting:
            output, x = level(x)
            first.append(output)
        x = start
        for number, level in enumerate(self.lead):
            for above, link in enumerate(self.links[number].children()):
                added = link(first[number + above])
                x = x + channels_last(
                    F.interpolate(added, scale_factor=2**above) if above else added
                )
            output, x = level(x)
            second.append(output)
        return first, second


def _linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    return normal(nn.Linear(inputs, outputs, bias), std=0.02)
