"""CenterMask-Lite: FCOS on VoVNetV2, a mask head with spatial attention, and mask scoring."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models import keys
from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.network import Network, Stages, by_rows
from amodal.models.preprocessing import DETECTRON2, Prepared
from amodal.nn.assignment import sample_proposals, where
from amodal.nn.batch import Batch
from amodal.nn.boxes import area, clip
from amodal.nn.fcos import FIRST_STRIDE, FcosHead, Locations, fcos_losses
from amodal.nn.fpn import Fpn
from amodal.nn.layers import channels_first, channels_last, conv, hidden, normal, per_picture, unit
from amodal.nn.pasting import paste
from amodal.nn.roi_heads import BOX_CROP, MASK_CROP, MaskHead, mask_entropy, mask_targets
from amodal.nn.sampling import pool_levels
from amodal.nn.vovnet import VoVNet
from amodal.structures import Instances, Size

FILE = "centermask2-lite-V-39-eSE-FPN-ms-4x.pth"
DESIGN = Design(
    backbone="vovnet39",
    backbones=(),
    size=600,
    aspect=1000 / 600,
    width=128,
    preprocessing=DETECTRON2,
    recipe=Recipe(rate=0.01, batch=16, drops=(300 / 360, 340 / 360), scales=(580 / 600, 1)),
    checkpoint=Checkpoint(
        FILE,
        f"https://dl.dropbox.com/s/uwc0ypa1jvco2bi/{FILE}",
        terms="for non-commercial use only (CC BY-NC 4.0)",
    ),
    min_score=0.0,
    viewing_score=0.35,
)
BREAKS = 64, 128, 256, 512


class Trunk(nn.Module):
    """Pictures to P3 to P5, and FCOS's outputs for P3 to P7."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = VoVNet()
        self.neck = Fpn(self.backbone.channels[1:], width, extra=2)
        self.fcos = FcosHead(width, classes, depth=2, scales=5)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        levels = self.neck(self.backbone(pictures)[1:])
        return *map(channels_last, levels[:3]), *self.fcos(levels)[0]


class ScoredMaskHead(MaskHead):
    """Crops to mask logits, and to the IoU that each mask is expected to have."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, depth=2)
        self.attention = conv(2, 1, bias=False)
        self.iou_convs = nn.Sequential(unit(width + 1, width), unit(width, width, stride=2))
        self.iou_hidden = nn.Sequential(
            hidden(width * BOX_CROP**2, 8 * width),
            nn.ReLU(),
            hidden(8 * width, 8 * width),
            nn.ReLU(),
        )
        self.iou = normal(nn.Linear(8 * width, classes), std=0.01)

    def forward(self, crops: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        crops = channels_first(crops)
        x = self.convs(crops)
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        logits = self.logits(x * self.attention(summary).sigmoid(), labels)
        x = self.iou_convs(torch.cat([crops, F.max_pool2d(logits[:, None].sigmoid(), 2)], 1))
        return logits, self.iou(self.iou_hidden(x.flatten(1))).gather(1, labels[:, None])[:, 0]


class CenterMask(Network):
    designs = {"centermask-lite": DESIGN}  # noqa: RUF012
    classifier = "trunk.fcos.classes.bias"

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.trunk = Trunk(design.width, len(categories))
        self.masks = ScoredMaskHead(design.width, len(categories))

    def renames(self) -> Renames:
        blocks = [(rf"stages\.{s}\.{b}\.", f"OSA{s + 2}_{b + 1}") for s in range(4) for b in (0, 1)]
        return (
            *((rf"stem\.{n}\.", f"stem.stem_{n + 1}/") for n in range(3)),
            *((ours, f"stage{theirs[3]}.{theirs}.") for ours, theirs in blocks),
            (r"(OSA\w+)\.chain\.(\d)\.", r"\1.layers.\2.\1_\2/"),
            (r"(OSA\w+)\.merge\.", r"\1.concat.\1_concat/"),
            (r"\.gate\.", ".ese.fc."),
            *((rf"iou_convs\.{n}\.conv", f"maskiou_fcn{n + 1}") for n in (0, 1)),
            *((rf"iou_hidden\.{2 * n}", f"maskiou_fc{n + 1}") for n in (0, 1)),
            (r"^masks\.iou\.", "masks.maskiou."),
            (r"^masks\.maskiou", "roi_heads.maskiou_head.maskiou"),
            (r"^masks\.attention", "masks.spatialAtt.conv"),
            (r"^masks", "roi_heads.mask_head"),
            *keys.FCOS,
            *keys.detectron2(first_level=3),
        )

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        outputs = [x[0] for x in run["trunk"](picture.pixels)]
        boxes, scores, labels = self._detect(Locations.of(outputs[3:]), most=50)
        kept = self.choose(clip(boxes, picture.size), scores, labels, wanted)
        boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
        logits, ious = by_rows(run["masks"], _pool(outputs[:3], boxes, picture.size), labels)
        ranks = scores * ious  # the IoU is not clamped, so some fall below zero
        kept = where((ranks >= wanted.min_score) | (wanted.min_score == 0))
        boxes = picture.to_original(clip(boxes[kept], picture.size))
        masks = paste(logits[kept].sigmoid(), boxes, picture.original)
        return self.instances(
            labels[kept],
            ranks[kept],
            {"visible": masks},
            {"visible": boxes},
            box_scores=scores[kept],
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs, targets = self.trunk(batch.pictures), batch.targets
        found = [Locations.of(levels) for levels in per_picture(outputs[3:])]
        positives, samples, crops, areas = [], [], [], []
        for maps, locations, truth in zip(per_picture(outputs[:3]), found, targets, strict=True):
            positives.append(locations.assign(truth.boxes["visible"], BREAKS))
            chosen = sample_proposals(self._detect(locations, most=100)[0], truth.boxes["visible"])
            samples.append(chosen)
            crops.append(_pool(maps, chosen.positives, truth.size))
            areas.append(
                truth.masks["visible"].sum((1, 2))[chosen.objects] / area(chosen.positives)
            )
        labels, coverage = mask_targets(samples, targets, "visible")
        logits, ious = self.masks(torch.cat(crops), labels)
        # Areas are shares of the box. An object's own includes what lies outside it.
        guess = (logits > 0).float()
        shared = (guess * coverage).mean((1, 2))
        wanted = shared / (guess.mean((1, 2)) + torch.cat(areas) - shared).clamp(min=1e-6)
        errors = (ious.float() - wanted)[wanted > 0] ** 2
        return fcos_losses(found, positives, targets) | {
            "mask": self.design.mask_weights[0] * mask_entropy(logits, coverage),
            "mask_iou": errors.sum() / (2 * max(len(errors), 1)),
        }

    def _detect(self, locations: Locations, most: int) -> tuple[Tensor, Tensor, Tensor]:
        passes = partial(self.passes, threshold=0.05)
        return locations.detect(passes, gates_by_centreness=False, most=most)[:3]


def _pool(maps: Sequence[Tensor], boxes: Tensor, size: Size) -> Tensor:
    """A box's level follows its share of the picture."""
    levels = (2 - torch.log2(size[0] * size[1] / area(boxes))).ceil().clamp(0, 2)
    return pool_levels(maps, boxes, levels, MASK_CROP, FIRST_STRIDE)
