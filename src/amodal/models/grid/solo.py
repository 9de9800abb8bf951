"""SOLOv2-Light: two small towers with coordinate channels, on a deformable ResNet-50."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from amodal.models import keys
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.grid.network import GRIDS, GridNetwork, MaskFeature, grid_inputs
from amodal.models.preprocessing import MMDETECTION
from amodal.nn.fpn import Fpn
from amodal.nn.layers import (
    RARE,
    activated,
    conv,
    coordinates,
    group_norm,
    normal,
    resize,
    rows,
    tower,
)
from amodal.nn.resnet import ResNet, Style
from amodal.nn.sampling import DeformableConv

DESIGN = Design(
    backbone="resnet50",
    size=512,
    aspect=852 / 512,
    preprocessing=MMDETECTION,
    recipe=Recipe(0.01, 16, drops=(27 / 36, 33 / 36), warm_up=500, clip=35, scales=(352 / 512, 1)),
    checkpoint=Checkpoint(
        "SOLOv2_LIGHT_512_DCN_R50_3x.pth",
        repository="xinlongwang/SOLO",
        terms="for non-commercial use only",
    ),
    viewing_score=0.3,
)


class Trunk(nn.Module):
    def __init__(self, backbone: str, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = ResNet(
            backbone, Style(learns_norms=True, deformable="plain")
        ).freeze_start()
        self.neck = Fpn(self.backbone.channels, width)
        self.kernel_convs, self.cate_convs = (
            tower(inputs, width, 2, group_norm).append(
                activated(DeformableConv(width, width), group_norm(width))
            )
            for inputs in (width + 2, width)
        )
        self.solo_kernel = normal(conv(width, width // 2), std=0.01)
        self.solo_cate = normal(conv(width, classes), std=0.01, bias=RARE)
        self.feature = MaskFeature(width, width // 2, extra=2)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        levels = self.neck(self.backbone(pictures))
        logits, kernels = [], []
        for x, side in zip(grid_inputs(levels), GRIDS, strict=True):
            grid, places = (resize(part, (side, side)) for part in (x, coordinates(x)))
            kernel = self.solo_kernel(self.kernel_convs(torch.cat([grid, places], 1)))
            kernels.append(rows(kernel, self.solo_kernel.out_channels))
            logits.append(rows(self.solo_cate(self.cate_convs(grid)), self.solo_cate.out_channels))
        top = torch.cat([levels[3], coordinates(levels[3])], 1)
        return torch.cat(logits, 1), torch.cat(kernels, 1), self.feature([*levels[:3], top])


class Solo(GridNetwork):
    designs = {"solov2-light": DESIGN}  # noqa: RUF012
    classifier = "trunk.solo_cate.bias"
    spellings = ((r"\.conv2_offset\.", ".conv2.conv_offset."),)
    ranges = (1, 64), (32, 128), (64, 256), (128, 512), (256, 2048)

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.trunk = Trunk(design.backbone, design.width, len(categories))

    def renames(self) -> Renames:
        return (
            (r"\.norm\.", ".gn."),
            (r"^trunk\.(kernel_|cate_|solo_)", r"bbox_head.\1"),
            (r"^trunk\.feature\.branches", "mask_feat_head.convs_all_levels"),
            (r"^trunk\.feature\.output", "mask_feat_head.conv_pred.0"),
            *keys.MMDETECTION,
        )
