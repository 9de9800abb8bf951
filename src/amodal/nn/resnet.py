"""ResNet and ResNeXt, with the parameter names that published checkpoints use."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import FrozenBatchNorm, conv
from amodal.nn.sampling import DeformableConv

DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnext101": (3, 4, 23, 3),  # 64 groups of 4
}


@dataclass(frozen=True)
class Style:
    """How the frameworks' ResNets differ."""

    stride_first: bool = False  # on a bottleneck's 1x1 convolution, rather than on its 3x3
    learns_norms: bool = False  # their scales and shifts; the statistics never change
    deformable: Literal["plain", "modulated"] | None = None  # `conv2`, in all but the first stage

    def norm(self, channels: int, scale: float = 1.0) -> FrozenBatchNorm:
        norm = FrozenBatchNorm(channels, self.learns_norms)
        nn.init.constant_(norm.weight, scale)
        return norm

    def shortcut(self, inputs: int, outputs: int, stride: int) -> nn.Sequential:
        if stride == 1 and inputs == outputs:
            return nn.Sequential()
        return nn.Sequential(conv(inputs, outputs, 1, stride, bias=False), self.norm(outputs, 0.7))

    def conv2(self, width: int, level: int, stride: int = 1, groups: int = 1) -> nn.Module:
        if self.deformable and level:
            return DeformableConv(width, width, stride, modulated=self.deformable == "modulated")
        return conv(width, width, 3, stride, bias=False, groups=groups)


PLAIN = Style()
BRANCH = 0.2  # the scale at which a residual branch starts, so that depth does not overflow


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, level: int, stride: int, style: Style) -> None:
        super().__init__()
        width = self.outputs = 64 << level
        self.conv1, self.bn1 = conv(inputs, width, 3, stride, bias=False), style.norm(width)
        self.conv2, self.bn2 = style.conv2(width, level), style.norm(width, BRANCH)
        self.downsample = style.shortcut(inputs, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, level: int, stride: int, style: Style, groups: int) -> None:
        super().__init__()
        outputs = self.outputs = 256 << level
        width = outputs if groups > 1 else outputs // 4
        first, second = (stride, 1) if style.stride_first else (1, stride)
        self.conv1, self.bn1 = conv(inputs, width, 1, first, bias=False), style.norm(width)
        self.conv2, self.bn2 = style.conv2(width, level, second, groups), style.norm(width)
        self.conv3, self.bn3 = conv(width, outputs, 1, bias=False), style.norm(outputs, BRANCH)
        self.downsample = style.shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        y = F.relu(self.bn2(self.conv2(y)))
        return F.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, name: str = "resnet50", style: Style = PLAIN) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, 64, 7, stride=2, bias=False), style.norm(64)
        self.channels: list[int] = []
        stages, inputs, groups = [], 64, 64 if name == "resnext101" else 1
        for level, depth in enumerate(DEPTHS[name]):
            stages.append(nn.Sequential())
            for number in range(depth):
                shape = inputs, level, 2 if level and not number else 1, style
                block = BasicBlock(*shape) if name == "resnet18" else Bottleneck(*shape, groups)
                stages[-1].append(block)
                inputs = block.outputs
            self.channels.append(inputs)
        self.layer1, self.layer2, self.layer3, self.layer4 = stages

    def freeze_start(self) -> "ResNet":
        for part in (self.conv1, self.bn1, self.layer1):
            part.requires_grad_(False)
        return self

    def to_c3(self, x: Tensor) -> tuple[Tensor, Tensor]:
        c2 = self.layer1(F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1))
        return c2, self.layer2(c2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Normalised B x 3 x H x W to C2, C3, C4 and C5, at strides 4, 8, 16 and 32."""
        c2, c3 = self.to_c3(x)
        c4 = self.layer3(c3)
        return c2, c3, c4, self.layer4(c4)
