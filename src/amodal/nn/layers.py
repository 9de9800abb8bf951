"""Small layers that several networks share."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = TypeVar("Layer", bound=nn.Module)
Norm = Callable[[int], nn.Module]
RARE = -math.log(99)  # the logit of 0.01, at which classes under a focal loss start


class FrozenBatchNorm(nn.Module):
    """Batch normalisation by stored statistics. Its scale and shift are fixed unless `learns`."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, learns: bool = False) -> None:
        super().__init__()
        kind = nn.Parameter if learns else nn.Buffer
        self.weight, self.bias = kind(torch.ones(channels)), kind(torch.zeros(channels))
        self.running_mean = nn.Buffer(torch.zeros(channels))
        self.running_var = nn.Buffer(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


def group_norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(32, channels)


def conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True, groups: int = 1
) -> nn.Conv2d:
    """Padded to keep its size, and initialised for a ReLU."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bias)
    return normal(layer, math.sqrt(2 / (kernel**2 * inputs // groups)))


def linear_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    """`conv`, initialised for no activation."""
    return normal(conv(inputs, outputs, kernel, stride), std=(inputs * kernel**2) ** -0.5)


def normal(layer: Layer, std: float, bias: float = 0.0) -> Layer:
    for name, weight in layer.named_parameters(recurse=False):
        if name == "bias":
            nn.init.constant_(weight, bias)
        elif not weight.is_meta:  # for which PyTorch would take a second to import its compiler
            nn.init.normal_(weight, std=std)
    return layer


def hidden(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def activated(layer: nn.Module, norm: nn.Module | None = None, slope: float = 0) -> nn.Sequential:
    """`layer` under the name `conv`, then `norm`, then a ReLU that leaks at `slope`."""
    parts = {"conv": layer, "norm": norm, "relu": nn.LeakyReLU(slope) if slope else nn.ReLU()}
    return nn.Sequential(OrderedDict((k, v) for k, v in parts.items() if v is not None))


def unit(
    inputs: int, outputs: int, norm: Norm | None = None, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    """A convolution, a normalisation in place of its bias, and a ReLU."""
    layer = conv(inputs, outputs, kernel, stride, bias=norm is None)
    return activated(layer, norm(outputs) if norm else None)


def tower(inputs: int, width: int, depth: int, norm: Norm | None = None) -> nn.Sequential:
    return nn.Sequential(*(unit(width if n else inputs, width, norm) for n in range(depth)))


def doubling() -> nn.Upsample:
    return nn.Upsample(scale_factor=2, mode="bilinear")


def resize(x: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    return F.interpolate(x, list(size), mode="bilinear", align_corners=align_corners)


def coordinates(x: Tensor) -> Tensor:
    """B x 2 x H x W: x and then y, each from -1 to 1 over the map `x`."""
    down, across = (torch.arange(n, device=x.device) / (n - 1 + 1e-9) * 2 - 1 for n in x.shape[2:])
    zero = torch.zeros_like(x[:, :1], dtype=torch.float32)
    return torch.cat([zero + across, zero + down[:, None]], 1)


def channels_last(x: Tensor) -> Tensor:
    """Maps and crops go between stages as N x H x W x C, which RoIAlign and runtimes favour."""
    return x.permute(0, 2, 3, 1)


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def rows(x: Tensor, width: int) -> Tensor:
    """B x (A * width) x H x W to B x (H * W * A) x width."""
    return channels_last(x).reshape(x.shape[0], -1, width)


def per_picture(outputs: Sequence[Tensor]) -> list[Sequence[Tensor]]:
    """From several batches to each picture's part of them."""
    return list(zip(*outputs, strict=True))
