"""The feature pyramid. Levels are listed from the finest."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import linear_conv


class Fpn(nn.Module):
    def __init__(self, channels: Sequence[int], width: int, extra: int = 0) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(linear_conv(inputs, width, 1) for inputs in channels)
        self.outputs = nn.ModuleList(linear_conv(width, width, 3) for _ in channels)
        self.extra = nn.ModuleList(linear_conv(width, width, 3, stride=2) for _ in range(extra))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]
        for level in reversed(range(len(merged) - 1)):
            merged[level] = merged[level] + F.interpolate(merged[level + 1], scale_factor=2)
        levels = [output(x) for output, x in zip(self.outputs, merged, strict=True)]
        for number, extra in enumerate(self.extra):
            levels.append(extra(F.relu(levels[-1]) if number else levels[-1]))
        return levels


def with_p6(levels: Sequence[Tensor]) -> list[Tensor]:
    return [*levels, levels[-1][:, :, ::2, ::2]]
