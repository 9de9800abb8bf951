"""YolactEdge for video: between keyframes, the deep levels are warped rather than computed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.classes import YOUTUBE_VIS_CATEGORIES
from amodal.models.design import Checkpoint, Design
from amodal.models.network import Stages
from amodal.models.yolact.model import YOLACT_EDGE, Trunk, Yolact
from amodal.nn.batch import Batch
from amodal.nn.layers import activated, channels_last, conv, coordinates, normal, resize
from amodal.structures import Instances, Picture

KEY_EVERY = 5  # frames
DESIGN = replace(
    YOLACT_EDGE,
    recipe=replace(YOLACT_EDGE.recipe, rate=2e-4, drops=()),
    categories=YOUTUBE_VIS_CATEGORIES,
    checkpoint=Checkpoint(
        "the ResNet-101 YouTube-VIS model",
        page="https://drive.google.com/file/d/1mSxesVaMmYc13cPHiEnRvubPxy8WBjJW",
    ),
)


def _leaky(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return activated(conv(inputs, outputs, stride=stride), slope=0.1)


class Warp(nn.Module):
    """Moves a stored map by a predicted flow, then scales and shifts it. It starts as a copy."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.conv = normal(conv(inputs, 2, bias=False), std=0)
        self.scale, self.bias = (normal(conv(inputs, width, 1), 0, start) for start in (1, 0))

    def forward(self, x: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        flow = self.conv(x)  # in eighths of the grid's units, not in pixels
        grid = channels_last(coordinates(stored) + flow / 8)
        moved = F.grid_sample(stored.float(), grid, align_corners=True)
        return moved * self.scale(x) + self.bias(x), flow


class FeatFlowNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // 4
        self.conv1, self.conv2, self.conv3 = (
            nn.Sequential(_leaky(a * narrow, b * narrow, stride), _leaky(b * narrow, b * narrow))
            for a, b, stride in ((2, 1, 1), (1, 2, 2), (2, 4, 2))
        )
        self.pred3, self.pred2 = Warp(width, width), Warp(width + 2, width)
        self.upfeat3, self.upflow3 = conv(width, 2 * narrow, bias=False), conv(2, 2, bias=False)
        # The step to level 3 is in the checkpoints, but only its authors' pretraining used it.
        self.upfeat2, self.upflow2 = conv(width + 2, narrow, bias=False), conv(2, 2, bias=False)
        self.pred1 = Warp(2 * narrow + 2, width)

    def forward(self, both: Tensor, fourth: Tensor, fifth: Tensor) -> tuple[Tensor, Tensor]:
        middle = self.conv2(self.conv1(both))
        coarse = self.conv3(middle)
        fifth, flow = self.pred3(coarse, fifth)
        coarse, flow = (resize(x, middle.shape[2:]) for x in (coarse, flow))
        middle = torch.cat([middle, self.upfeat3(coarse), self.upflow3(flow)], 1)
        return self.pred2(middle, fourth)[0], fifth


class Transform(nn.Module):
    """A frame's lateral of C3, and its keyframe's levels and lateral, to the merged levels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce, self.flow_net = _leaky(width, width // 4), FeatFlowNet(width)
        self.refine = nn.ModuleList(_leaky(2 * width, width) for _ in range(2))

    def forward(
        self, lateral: Tensor, fourth: Tensor, fifth: Tensor, stored: Tensor
    ) -> list[Tensor]:
        both = torch.cat([self.reduce(lateral), self.reduce(stored)], 1)
        warped = self.flow_net(both, fourth, fifth)
        merged = [lateral + resize(warped[0], lateral.shape[2:])]
        for refine, x in zip(self.refine, warped, strict=True):
            lateral = resize(lateral, x.shape[2:])
            merged.append(x + refine(torch.cat([x, lateral], 1)))
        return merged


class Partial(nn.Module):
    """Takes the trunk's place between keyframes, and shares its first layers."""

    def __init__(self, trunk: Trunk, transform: Transform) -> None:
        super().__init__()
        self.trunk, self.transform = trunk, transform

    def forward(
        self, pictures: Tensor, fourth: Tensor, fifth: Tensor, stored: Tensor
    ) -> tuple[Tensor, ...]:
        lateral = self.trunk.laterals[0](self.trunk.backbone.to_c3(pictures)[1])
        return tuple(self.transform(lateral, fourth, fifth, stored))


@dataclass(frozen=True)
class Keyframe:
    maps: tuple[Tensor, ...]  # levels 4 and 5, and the lateral of C3
    age: int = 1  # of the next frame


class YolactEdgeVideo(Yolact):
    designs = {"yolact-edge-video": DESIGN}  # noqa: RUF012
    stateful = learns_from_pairs = True
    picture_stages = (*Yolact.picture_stages, "partial")

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.transform = Transform(design.width)

    def stages(self) -> dict[str, nn.Module]:
        return {
            "trunk": self.trunk,
            "partial": Partial(self.trunk, self.transform),
            "heads": self.heads,
        }

    def renames(self) -> Renames:
        return (
            (r"^transform\.reduce\.conv", "flow_net_pre_convs.convs.0.0"),
            (r"^transform\.refine\.(\d)\.conv", r"spa.refine_convs.\1.0"),
            (r"^(transform\.flow_net\.conv\d\.\d)\.conv", r"\1.0"),
            (r"^transform\.", ""),
            *super().renames(),
        )

    @torch.no_grad()
    def follow(
        self, rgb: Picture, run: Stages, wanted: Selection, memory: Keyframe | None
    ) -> tuple[Instances, Keyframe]:
        picture = self.prepare(rgb)
        if memory and memory.age < KEY_EVERY:
            merged = run["partial"](picture.pixels, *memory.maps)
            memory = replace(memory, age=memory.age + 1)
        else:
            outputs = run["trunk"](picture.pixels)
            merged, memory = outputs[:3], Keyframe(outputs[1:])
        return self.decode(merged, picture, run, wanted), memory

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The references are keyframes. The pictures are warped from them, and must come out as
        they would have in full."""
        assert batch.references
        key, full = self.trunk(batch.references.pictures), self.trunk(batch.pictures)
        warped = self.transform(*(x.detach() for x in (full[3], *key[1:])))
        merged = [torch.cat(pair) for pair in zip(key[:3], warped, strict=True)]
        losses = self.losses_from(merged, batch.references.targets + batch.targets)
        pairs = []
        for ours, theirs, output in zip(warped[1:], full[1:3], self.heads.outputs[1:], strict=True):
            weight, bias = (x.detach() for x in output.parameters())
            sides = ours, theirs.detach()
            pairs += [sides, tuple(F.relu(F.conv2d(x, weight, bias, padding=1)) for x in sides)]
        errors = [1 - F.cosine_similarity(a.float(), b.float()).mean() for a, b in pairs]
        return losses | {"transform": torch.stack(errors).mean()}
