"""SOTR, as its code builds it: row and column attention in parallel, with no normalisation."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from amodal.models import keys
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.grid.network import GRIDS, GridNetwork, MaskFeature, grid_inputs
from amodal.models.preprocessing import DETECTRON2
from amodal.nn.fpn import Fpn
from amodal.nn.layers import RARE, channels_first, channels_last, conv, normal, resize, rows
from amodal.nn.resnet import ResNet, Style

DESIGN = Design(
    backbone="resnet101",
    size=1000,
    aspect=1333 / 1000,
    preprocessing=DETECTRON2,
    recipe=Recipe(rate=0.01, batch=8, drops=(210 / 300, 250 / 300), scales=(0.64, 1.024)),
    checkpoint=Checkpoint(
        "SOTR_R101_DCN",
        page="https://drive.google.com/file/d/19Dy6sXrwaNwGwNvuQyv5pZMWGM_at0ym",
    ),
    viewing_score=0.3,
)
DEPTH, HEAD = 12, 32


class LineAttention(nn.Module):
    """Attention within each column of B x C x H x W, or within each row."""

    def __init__(self, width: int, in_columns: bool) -> None:
        super().__init__()
        self.heads, self.in_columns = width // HEAD, in_columns
        self.to_q, self.to_kv = (nn.Linear(width, n * width, bias=False) for n in (1, 2))
        self.to_out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = channels_last(x).transpose(1, 2) if self.in_columns else channels_last(x)
        lines = x.flatten(0, 1)
        query, key, value = (
            part.reshape(-1, lines.shape[1], self.heads, HEAD).transpose(1, 2)
            for part in (self.to_q(lines), *self.to_kv(lines).chunk(2, -1))
        )
        mixed = (query @ key.transpose(2, 3) * HEAD**-0.5).softmax(-1) @ value
        x = self.to_out(mixed.transpose(1, 2).flatten(2)).reshape(x.shape)
        return channels_first(x.transpose(1, 2) if self.in_columns else x)


class Gated(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.g, self.fn = nn.Parameter(torch.zeros(())), branch

    def forward(self, x: Tensor) -> Tensor:
        return self.g * self.fn(x)


class TwinTransformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        for _ in range(DEPTH):
            self.blocks.append(nn.ModuleList(Gated(LineAttention(width, c)) for c in (True, False)))
            convs = (
                nn.Sequential(conv(width, width), nn.LeakyReLU(), conv(width, width))
                for _ in range(2)
            )
            self.blocks.append(nn.ModuleList(map(Gated, convs)))

    def forward(self, x: Tensor) -> Tensor:
        width, x = x.shape[3], torch.cat([x, x], 3)  # the convolutions see across the join
        for block in self.blocks:
            first, second = block.children()
            x = x + first(x) + second(x)
        return (x[..., :width] + x[..., width:]) / 2


class Trunk(nn.Module):
    def __init__(self, backbone: str, width: int, classes: int) -> None:
        super().__init__()
        style = Style(stride_first=True, deformable="modulated")
        self.backbone = ResNet(backbone, style).freeze_start()
        self.neck = Fpn(self.backbone.channels, width)
        self.transformer = TwinTransformer(width)
        self.cate_pred = normal(nn.Linear(width, classes), std=0.01, bias=RARE)
        self.kernel_pred = normal(nn.Linear(width, width), std=0.01)
        self.feature = MaskFeature(width, width)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        levels = self.neck(self.backbone(pictures))
        grids = (
            resize(x, (side, side)) for x, side in zip(grid_inputs(levels), GRIDS, strict=True)
        )
        cells = torch.cat([rows(self.transformer(x), self.cate_pred.in_features) for x in grids], 1)
        feature = self.feature([*levels[:3], self.transformer(levels[3])])
        return self.cate_pred(cells), self.kernel_pred(cells), feature


class Sotr(GridNetwork):
    designs = {"sotr-r101": DESIGN}  # noqa: RUF012
    classifier = "trunk.cate_pred.bias"
    ranges = (1, 96), (48, 192), (96, 384), (192, 768), (384, 2048)

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.trunk = Trunk(design.backbone, design.width, len(categories))

    def renames(self) -> Renames:
        return (
            (r"(blocks\.\d*[02468]\.\d)\.", r"\1.fn."),
            (r"^trunk\.transformer", "cate_head.transformer.layers"),
            (r"^trunk\.(\w+_pred)", r"cate_head.\1"),
            (r"^(trunk\.feature.*)\.conv\.", r"\1.0."),
            (r"^(trunk\.feature.*)\.norm\.", r"\1.1."),
            (r"^trunk\.feature\.branches", "mask_head.convs_all_levels"),
            (r"^trunk\.feature\.output", "mask_head.conv_pred"),
            *keys.detectron2(first_level=2),
        )
