"""The picture model, at 700 or 550 pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.network import Network, Stages
from amodal.models.preprocessing import YOLACT, Prepared
from amodal.models.yolact.losses import yolact_losses
from amodal.models.yolact.priors import CODER, RATIOS, priors, within
from amodal.nn import nms
from amodal.nn.assignment import where
from amodal.nn.batch import Batch, Targets
from amodal.nn.boxes import clip
from amodal.nn.layers import RARE, conv, doubling, linear_conv, normal, resize, rows, tower, unit
from amodal.nn.pasting import enlarge, resizing
from amodal.nn.resnet import ResNet, Style
from amodal.structures import Instances

PROTOTYPES = 32
YOLACT_700 = Design(
    backbone="resnet101",
    size=700,
    preprocessing=YOLACT,
    recipe=Recipe(
        1e-3, 8, weight_decay=5e-4, drops=(0.35, 0.75, 0.875, 0.9375), warm_up=500, distorts=True
    ),
    checkpoint=Checkpoint("yolact_im700_54_800000.pth", repository="dbolya/yolact-im700"),
    min_score=0.0,
    viewing_score=0.4,
)
YOLACT_EDGE = replace(
    YOLACT_700,
    size=550,
    checkpoint=Checkpoint(
        "yolact_edge_54_800000.pth",
        page="https://drive.google.com/file/d/1EAzO-vRDZ2hupUJ4JFSUi40lAZ5Jo-Bp",
    ),
)


class Trunk(nn.Module):
    """Pictures to the merged levels 3 to 5, before their output convolutions, and C3's lateral."""

    def __init__(self, backbone: str, width: int) -> None:
        super().__init__()
        self.backbone = ResNet(backbone, Style(learns_norms=True))
        self.laterals = nn.ModuleList(linear_conv(n, width, 1) for n in self.backbone.channels[1:])

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        maps = self.backbone(pictures)[1:]
        third, fourth, fifth = (lateral(x) for lateral, x in zip(self.laterals, maps, strict=True))
        fourth = fourth + resize(fifth, fourth.shape[2:])
        return third + resize(fourth, third.shape[2:]), fourth, fifth, third


class Heads(nn.Module):
    """Merged levels to prototypes, and each prior's deltas, logits and coefficients."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.outputs = nn.ModuleList(unit(width, width) for _ in range(3))
        self.extra = nn.ModuleList(linear_conv(width, width, 3, stride=2) for _ in range(2))
        self.prototypes = tower(width, width, 3)
        self.prototypes.extend([doubling(), unit(width, width), unit(width, PROTOTYPES, kernel=1)])
        self.shared = unit(width, width)
        self.bbox_layer, self.conf_layer, self.mask_layer = (
            normal(conv(width, len(RATIOS) * each), std=0.01)
            for each in (4, classes + 1, PROTOTYPES)
        )

    def forward(self, *merged: Tensor) -> tuple[Tensor, ...]:
        return self.predict(self.pyramid(merged))

    def pyramid(self, merged: Sequence[Tensor]) -> list[Tensor]:
        levels = [output(x) for output, x in zip(self.outputs, merged, strict=True)]
        for extra in self.extra:
            levels.append(extra(levels[-1]))
        return levels

    def predict(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        shared = [self.shared(x) for x in levels]
        deltas, logits, coefficients = (
            torch.cat([rows(layer(x), layer.out_channels // len(RATIOS)) for x in shared], 1)
            for layer in (self.bbox_layer, self.conf_layer, self.mask_layer)
        )
        return self.prototypes(levels[0]), deltas, logits, coefficients.tanh()


class Yolact(Network):
    designs = {"yolact-700": YOLACT_700, "yolact-edge": YOLACT_EDGE}  # noqa: RUF012
    classifier, rows_per_class = "heads.conf_layer.bias", len(RATIOS)
    picture_stages: tuple[str, ...] = ("trunk", "heads")
    spellings = (
        (r"^fpn_phase_\d", "fpn"),
        (r"^backbone\.layer\d.*|^fpn\.downsample_layers\.[2-9].*", ""),
    )

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.trunk = Trunk(design.backbone, design.width)
        self.heads = Heads(design.width, len(categories))
        self.aids["semantic"] = normal(conv(design.width, len(categories), 1), std=0.01, bias=RARE)

    def renames(self) -> Renames:
        return (
            *((rf"^trunk\.backbone\.layer{n + 1}", f"backbone.layers.{n}") for n in range(4)),
            *((rf"^trunk\.laterals\.{n}", f"fpn.lat_layers.{2 - n}") for n in range(3)),
            *((rf"^heads\.outputs\.{n}\.conv", f"fpn.pred_layers.{2 - n}") for n in range(3)),
            *((rf"^heads\.prototypes\.{n}\.conv", f"proto_net.{2 * n}") for n in range(6)),
            (r"^heads\.extra", "fpn.downsample_layers"),
            (r"^heads\.shared\.conv", "heads.upfeature.0"),
            (r"^heads", "prediction_layers.0"),
            (r"^aids\.semantic", "semantic_seg_conv"),
            (r"^trunk\.", ""),
        )

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        return self.decode(run["trunk"](picture.pixels)[:3], picture, run, wanted)

    def decode(
        self, merged: Sequence[Tensor], picture: Prepared, run: Stages, wanted: Selection
    ) -> Instances:
        prototypes, deltas, logits, coefficients = (x[0].float() for x in run["heads"](*merged))
        scores, side = logits.softmax(1)[:, 1:], self.design.size
        found = where(self.passes(scores.amax(1), max(0.05, wanted.min_score)))
        boxes = CODER.decode(priors(side, found.device)[found], deltas[found])
        best, labels, scores = nms.fast(boxes, scores[found], most=100)
        kept = self.choose(clip(boxes[best], (1, 1)), scores, labels, wanted)
        boxes, chosen = boxes[best[kept]], coefficients[found[best[kept]]]
        soft = torch.tensordot(chosen, prototypes, 1).sigmoid_()
        down, across = map(resizing, prototypes.shape[1:], picture.original)
        masks = enlarge(soft.mul_(within(boxes, prototypes.shape[1])), down, across)
        boxes = clip(boxes * boxes.new_tensor(picture.original[::-1] * 2), picture.original).floor()
        return self.instances(labels[kept], scores[kept], {"visible": masks}, {"visible": boxes})

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.losses_from(self.trunk(batch.pictures)[:3], batch.targets)

    def losses_from(self, merged: Sequence[Tensor], targets: list[Targets]) -> dict[str, Tensor]:
        levels, side = self.heads.pyramid(merged), self.design.size
        losses = yolact_losses(
            self.heads.predict(levels), self.aids["semantic"](levels[0]), targets, side
        )
        return losses | {"mask": self.design.mask_weights[0] * losses["mask"]}
