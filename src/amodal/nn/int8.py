"""A trained ResNet rewritten for 8-bit integers, from a summary of its activations.

The modules here still compute in floats. A runtime that knows the pattern computes in integers.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import FrozenBatchNorm
from amodal.nn.resnet import Bottleneck, ResNet

Levels = Mapping[str, Tensor]  # by activation, 2 x C: each channel's mean and its usual peak
EVENING = 0.5  # how far channels are rescaled to one range, which makes their weights uneven


class Affine(NamedTuple):
    """A convolution, its normalisation included."""

    weight: Tensor
    bias: Tensor
    stride: int = 1
    padding: int = 0

    @classmethod
    def of(cls, conv: nn.Module, norm: nn.Module) -> "Affine":
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, FrozenBatchNorm)
        gain = norm.weight / (norm.running_var + 1e-5).sqrt()
        weight, bias = conv.weight * gain[:, None, None, None], norm.bias - gain * norm.running_mean
        return cls(weight, bias, conv.stride[0], int(conv.padding[0]))


class Bytes(nn.Module):
    """A ReLU that rounds to 256 levels. Each channel is counted in a unit of its own."""

    def __init__(self, levels: Tensor, units: Tensor | None = None) -> None:
        super().__init__()
        mean, peak = levels.float()
        self.units = _units(peak) if units is None else units
        self.mean, self.step = mean / self.units, float((peak / self.units).max()) / 255

    def forward(self, x: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(F.relu(x), self.step, 0, 0, 255)


class Int8Conv(nn.Module):
    def __init__(self, conv: Affine, source: Bytes, units: Tensor, most: int = 127) -> None:
        """It reads `source`, and writes channels in `units`."""
        super().__init__()
        exact = conv.weight * source.units[:, None, None] / units[:, None, None, None]
        step = exact.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / most
        weight = _rounded(exact / step).clamp(-most, most)
        drift = (weight * step - exact).sum((2, 3)) @ source.mean  # of the mean, from rounding
        self.weight, self.step = nn.Buffer(weight.to(torch.int8)), nn.Buffer(step)
        self.bias = nn.Buffer(conv.bias / units - drift)
        self.stride, self.padding = conv.stride, conv.padding

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight.float() * self.step, self.bias, self.stride, self.padding)


class Int8Bottleneck(nn.Module):
    def __init__(
        self, block: Bottleneck, source: Bytes, inner: Sequence[Bytes], out: Bytes
    ) -> None:
        super().__init__()
        first, second = inner
        self.branch = nn.Sequential(
            *(Int8Conv(Affine.of(block.conv1, block.bn1), source, first.units), first),
            *(Int8Conv(Affine.of(block.conv2, block.bn2), first, second.units), second),
            Int8Conv(Affine.of(block.conv3, block.bn3), second, out.units),
        )
        self.shortcut: nn.Module = nn.Identity()
        if len(block.downsample):
            self.shortcut = Int8Conv(Affine.of(*block.downsample), source, out.units)
        self.out = out

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.branch(x) + self.shortcut(x))


class Int8ResNet(nn.Module):
    """From B x H x W x 3 bytes to one linear reading of each of C2 to C5."""

    def __init__(
        self, net: ResNet, levels: Levels, mean: Tensor, std: Tensor, readings: Sequence[Affine]
    ) -> None:
        """`mean` and `std` are those by which `net` wants its pixels normalised."""
        super().__init__()
        stem = Affine.of(net.conv1, net.bn1)
        weight = stem.weight / std[:, None, None]
        stem = Affine(weight, stem.bias - weight.sum((2, 3)) @ mean, stem.stride)
        self.border = nn.Buffer(mean.round().to(torch.uint8))
        pixels = Bytes(torch.stack([mean, torch.full((3,), 255.0)]), torch.ones(3))
        source = Bytes(levels["stem"])
        # Without VNNI, a processor adds pairs of products in 16 bits, which bright pixels fill.
        entry = Int8Conv(stem, pixels, source.units, most=63)
        self.stem = nn.Sequential(pixels, entry, source, nn.MaxPool2d(3, 2, 1))
        self.stages, self.readings = nn.ModuleList(), nn.ModuleList()
        for blocks, reading in zip(_stages(net), readings, strict=True):
            # What is added together must share its units.
            units = _units(torch.stack([levels[name][1] for name in blocks]).float().amax(0))
            stage = nn.Sequential()
            for name, block in blocks.items():
                inner = [Bytes(levels[f"{name}.{norm}"]) for norm in ("bn1", "bn2")]
                out = Bytes(levels[name], units)
                stage.append(Int8Bottleneck(block, source, inner, out))
                source = out
            self.stages.append(stage)
            self.readings.append(Int8Conv(reading, source, torch.ones_like(reading.bias)))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        for axis in (1, 2):  # the stem pads with zeros, which before normalisation are the mean
            edge = torch.zeros_like(pictures.narrow(axis, 0, 3)) + self.border
            pictures = torch.cat([edge, pictures, edge], axis)
        x, maps = self.stem(pictures.permute(0, 3, 1, 2).float()), []
        for stage, read in zip(self.stages, self.readings, strict=True):
            x = stage(x)
            maps.append(read(x))
        return maps


def measure_levels(net: ResNet, batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """Run `net` on normalised pictures, and summarise what each of its ReLUs gives."""
    watched: dict[str, nn.Module] = {"stem": net.bn1}
    for name, block in (item for stage in _stages(net) for item in stage.items()):
        watched |= {name: block, f"{name}.bn1": block.bn1, f"{name}.bn2": block.bn2}
    seen: dict[nn.Module, list[Tensor]] = {module: [] for module in watched.values()}

    def note(module: nn.Module, inputs: object, output: Tensor) -> None:
        x = F.relu(output)
        x = F.max_pool2d(x, 3, 2, 1) if module is net.bn1 else x
        seen[module].append(torch.stack([x.mean((0, 2, 3)), x.amax((0, 2, 3))]))

    hooks = [module.register_forward_hook(note) for module in seen]
    with torch.no_grad():
        for batch in batches:
            net(batch)
    for hook in hooks:
        hook.remove()
    stacks = {name: torch.stack(seen[module], 1) for name, module in watched.items()}
    return {
        name: torch.stack([means.mean(0), peaks.quantile(0.9, 0)])
        for name, (means, peaks) in stacks.items()
    }


def _stages(net: ResNet) -> list[dict[str, Bottleneck]]:
    blocks = {name: part for name, part in net.named_modules() if isinstance(part, Bottleneck)}
    return [{k: v for k, v in blocks.items() if k.startswith(f"layer{n}")} for n in (1, 2, 3, 4)]


def _units(peak: Tensor) -> Tensor:
    return peak.clamp(min=0.02 * float(peak.max()) + 1e-6) ** EVENING


def _rounded(weight: Tensor) -> Tensor:
    """Keep the sum of each kernel, so that an edge filter stays blind to a flat area."""
    rounded = weight.round().flatten(2)
    error = weight.flatten(2) - rounded
    lacking = error.sum(2, keepdim=True).round()
    rank = (-error * lacking.sign()).argsort(2).argsort(2)
    return (rounded + lacking.sign() * (rank < lacking.abs())).view_as(weight)
