"""DLA-34: deep layer aggregation."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import conv, unit


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, width, 3, stride, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, bias=False), nn.BatchNorm2d(width)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + residual)


class Pair(nn.Module):
    """Two blocks, and a root that reads both and `extra` more channels. It halves if it widens."""

    def __init__(self, inputs: int, width: int, extra: int = 0) -> None:
        super().__init__()
        self.project = _projection(inputs, width) if inputs != width else None
        self.tree1 = Block(inputs, width, 2 if self.project else 1)
        self.tree2 = Block(width, width)
        self.root = unit(2 * width + extra, width, nn.BatchNorm2d, kernel=1)

    def forward(self, x: Tensor, *extras: Tensor) -> Tensor:
        first = self.tree1(x, self.project(F.max_pool2d(x, 2)) if self.project else x)
        return self.root(torch.cat([self.tree2(first, first), first, *extras], 1))


class Tree(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.tree1, self.tree2 = Pair(inputs, width), Pair(width, width, extra=inputs + width)
        self.project = _projection(inputs, width)  # in the checkpoints, but never used

    def forward(self, x: Tensor) -> Tensor:
        first = self.tree1(x)
        return self.tree2(first, F.max_pool2d(x, 2), first)


class Dla(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.channels = [64, 128, 256, 512]
        self.base_layer = unit(3, 16, nn.BatchNorm2d, kernel=7)
        self.level0 = unit(16, 16, nn.BatchNorm2d)
        self.level1 = unit(16, 32, nn.BatchNorm2d, stride=2)
        self.level2, self.level3, self.level4 = Pair(32, 64), Tree(64, 128), Tree(128, 256)
        self.level5 = Pair(256, 512, extra=256)

    def forward(self, x: Tensor) -> list[Tensor]:
        """To C2, C3, C4 and C5."""
        c2 = self.level2(self.level1(self.level0(self.base_layer(x))))
        c3 = self.level3(c2)
        c4 = self.level4(c3)
        return [c2, c3, c4, self.level5(c4, F.max_pool2d(c4, 2))]


def _projection(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, width, 1, bias=False), nn.BatchNorm2d(width))
