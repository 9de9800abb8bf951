"""VoVNetV2-39: one-shot aggregation, with a channel gate in every block."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import FrozenBatchNorm, conv, normal, tower, unit

STAGES = (1, 128, 256), (1, 160, 512), (2, 192, 768), (2, 224, 1024)  # blocks, width, outputs


class Aggregation(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.chain = tower(inputs, width, 5, FrozenBatchNorm)
        self.merge = unit(inputs + 5 * width, outputs, FrozenBatchNorm, kernel=1)
        self.gate = normal(conv(outputs, outputs, 1), std=0.01, bias=1.5)
        self.is_residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.chain:
            parts.append(layer(parts[-1]))
        y = self.merge(torch.cat(parts, 1))
        y = y * F.hardsigmoid(self.gate(y.mean((2, 3), keepdim=True)))
        return y + x if self.is_residual else y


class VoVNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.channels = [outputs for _, _, outputs in STAGES]
        shapes = (3, 64, 2), (64, 64, 1), (64, 128, 2)
        self.stem = nn.Sequential(*(unit(a, b, FrozenBatchNorm, stride=s) for a, b, s in shapes))
        self.stages = nn.ModuleList(
            nn.Sequential(*(Aggregation(out if n else inputs, width, out) for n in range(blocks)))
            for inputs, (blocks, width, out) in zip([128, *self.channels], STAGES, strict=False)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """To C2, C3, C4 and C5."""
        maps, x = [], self.stem(x)
        for level, stage in enumerate(self.stages):
            x = stage(F.max_pool2d(x, 3, stride=2, ceil_mode=True) if level else x)
            maps.append(x)
        return maps
