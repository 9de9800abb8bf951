"""Dual-Swin-L: CBNetV2's two Swin backbones under a Hybrid Task Cascade."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models import keys
from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.network import Network, Stages, by_rows
from amodal.models.preprocessing import MMDETECTION, Prepared
from amodal.nn import nms
from amodal.nn.assignment import sample_proposals
from amodal.nn.batch import Batch, Targets
from amodal.nn.boxes import Coder, clip, giou_loss
from amodal.nn.fpn import Fpn, with_p6
from amodal.nn.layers import (
    channels_first,
    channels_last,
    conv,
    normal,
    per_picture,
    resize,
    tower,
    unit,
)
from amodal.nn.pasting import paste
from amodal.nn.roi_heads import (
    BOX_CROP,
    MASK_CROP,
    BoxHead,
    MaskHead,
    box_targets,
    class_loss,
    mask_entropy,
    mask_targets,
)
from amodal.nn.rpn import Rpn, RpnHead
from amodal.nn.sampling import pool_by_size, roi_align
from amodal.nn.swin import DualSwin
from amodal.structures import Instances

FILE = "htc_cbv2_swin_large22k_patch4_window7_mstrain_400-1400_giou_4conv1f_adamw_1x_coco.pth.zip"
DESIGN = Design(
    backbone="swin-l",
    backbones=("swin-t",),
    size=1400,
    aspect=1600 / 1400,
    preprocessing=MMDETECTION,
    recipe=Recipe(5e-5, 1, "adamw", weight_decay=0.05, warm_up=500, scales=(400 / 1400, 1)),
    checkpoint=Checkpoint(
        FILE,
        f"https://github.com/CBNetwork/storage/releases/download/v1.0.0/{FILE}",
        terms="for academic use only; commercial use needs their authors' permission",
    ),
    min_score=0.001,
)
RPN = Rpn(min_side=0, crosses_edge=False)
CODERS = Coder(0.1, 0.2), Coder(0.05, 0.1), Coder(0.033, 0.067)
THRESHOLDS, WEIGHTS = (0.5, 0.6, 0.7), (1, 0.5, 0.25)  # of the three steps of the cascade
STUFF_CLASSES = 183


class SemanticHead(nn.Module):
    """P2 to P6, fused at stride 8: the features that are classified, and their embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lateral_convs = nn.ModuleList(unit(width, width, kernel=1) for _ in range(5))
        self.convs, self.conv_embedding = tower(width, width, 4), unit(width, width, kernel=1)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        x = self.lateral_convs[1](levels[1])
        for n in (0, 2, 3, 4):
            x = x + self.lateral_convs[n](resize(levels[n], x.shape[2:], align_corners=True))
        x = self.convs(x)
        return x, self.conv_embedding(x)


class Trunk(nn.Module):
    """Pictures to P2 to P5, the semantic embedding, and the RPN's outputs for P2 to P6."""

    def __init__(self, backbone: str, width: int) -> None:
        super().__init__()
        self.backbone = DualSwin(backbone)
        self.neck = Fpn(self.backbone.channels, width)
        self.rpn, self.semantic = RpnHead(width), SemanticHead(width)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return self.heads(self.backbone(pictures)[1])[1]

    def heads(self, maps: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        levels = with_p6(self.neck(maps))
        semantic, embedding = self.semantic(levels)
        return semantic, (*map(channels_last, [*levels[:4], embedding]), *self.rpn(levels))


class MaskChain(nn.Module):
    """Three mask heads, each of which also reads the features of the one before."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.heads = [MaskHead(width, classes) for _ in CODERS]
        self.steps = nn.ModuleList(self.heads)
        self.links = nn.ModuleList(unit(width, width, kernel=1) for _ in CODERS[1:])

    def features(self, crops: Tensor, steps: int) -> list[Tensor]:
        x = channels_first(crops)
        found = [self.heads[0].convs(x)]
        for step in range(1, steps):
            found.append(self.heads[step].convs(x + self.links[step - 1](found[-1])))
        return found

    def forward(self, crops: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        features = self.features(crops, len(self.heads))
        return tuple(head.logits(x, labels) for head, x in zip(self.heads, features, strict=True))


class DualSwinCascade(Network):
    designs = {"dual-swin-l": DESIGN}  # noqa: RUF012
    classifier = "box0.classes.bias"

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        width, classes = design.width, len(categories)
        self.trunk = Trunk(design.backbone, width)
        for step in range(len(CODERS)):
            self.add_module(f"box{step}", BoxHead(width, classes, convolutional=True))
        self.masks = MaskChain(width, classes)
        self.aids["semantic"] = normal(conv(width, max(STUFF_CLASSES, classes + 1), 1), std=0.01)

    def renames(self) -> Renames:
        return (
            (r"backbone\.patches", "backbone.cb_modules.0.patch_embed.proj"),
            (r"backbone\.norm", "backbone.cb_modules.0.patch_embed.norm"),
            (r"backbone\.assisting", "backbone.cb_modules.0.layers"),
            (r"backbone\.lead", "backbone.cb_modules.1.layers"),
            (r"backbone\.links", "backbone.cb_linears"),
            (r"\.layers\.(\d)\.norm\.", r".norm\1."),
            (r"\.mlp\.0", ".mlp.fc1"),
            (r"\.mlp\.2", ".mlp.fc2"),
            (r"^trunk\.semantic", "roi_head.semantic_head"),
            (r"^aids\.semantic", "roi_head.semantic_head.conv_logits"),
            (r"^(box\d\.convs\.\d)\.norm", r"\1.bn"),
            (r"^(box\d)\.convs", r"\1.shared_convs"),
            (r"^box(\d)", r"roi_head.bbox_head.\1"),
            (r"^masks\.steps", "roi_head.mask_head"),
            *((rf"^masks\.links\.{n}", f"roi_head.mask_head.{n + 1}.conv_res") for n in (0, 1)),
            *keys.MMDETECTION,
        )

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        outputs = [x[0] for x in run["trunk"](picture.pixels)]
        maps, boxes, opinions = outputs[:5], RPN.proposals(outputs[5:], picture.size), []
        for step, coder in enumerate(CODERS):
            logits, deltas = by_rows(run[f"box{step}"], _pool([maps], [boxes], BOX_CROP))
            boxes = clip(coder.decode(boxes, deltas[:, 0]), picture.size)
            opinions.append(logits.float())
        scores = torch.stack(opinions).mean(0).softmax(1)[:, :-1]
        floor = max(self.design.min_score, wanted.min_score)
        rows, labels = torch.nonzero(self.passes(scores, floor), as_tuple=True)
        kept, scores = nms.soft(boxes[rows], scores[rows, labels], labels, floor, most=100)
        boxes, labels = boxes[rows[kept]], labels[kept]
        kept = self.choose(boxes, scores, labels, wanted)
        boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
        steps = by_rows(run["masks"], _pool([maps], [boxes], MASK_CROP), labels)
        boxes = picture.to_original(boxes)
        masks = paste(torch.stack(steps).float().sigmoid().mean(0), boxes, picture.original)
        return self.instances(labels, scores, {"visible": masks}, {"visible": boxes})

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Both backbones train the heads, on the lead's proposals; the first counts half."""
        assisting, lead = map(self.trunk.heads, self.trunk.backbone(batch.pictures))
        proposals = RPN.batch_proposals(lead[1][5:], batch.targets, depth=2000, most=2000)
        halves, wholes = (
            self._losses(*side, proposals, batch.targets) for side in (assisting, lead)
        )
        return {name: loss + halves[name] / 2 for name, loss in wholes.items()}

    def _losses(
        self,
        semantic: Tensor,
        outputs: Sequence[Tensor],
        proposals: list[Tensor],
        targets: list[Targets],
    ) -> dict[str, Tensor]:
        maps, truths = per_picture(outputs[:5]), [t.boxes["visible"] for t in targets]
        losses = RPN.losses(outputs[5:], targets, "visible")
        classes = torch.stack(
            [t.class_map((semantic.shape[2], semantic.shape[3])) for t in targets]
        )
        losses["semantic"] = 0.2 * F.cross_entropy(self.aids["semantic"](semantic).float(), classes)
        for step, (coder, threshold, weight) in enumerate(
            zip(CODERS, THRESHOLDS, WEIGHTS, strict=True)
        ):
            samples = [
                sample_proposals(*pair, threshold) for pair in zip(proposals, truths, strict=True)
            ]
            boxes = [s.boxes for s in samples]
            logits, deltas = self.get_submodule(f"box{step}")(_pool(maps, boxes, BOX_CROP))
            moved = coder.decode(torch.cat(boxes), deltas[:, 0])
            labels, _, wanted = box_targets(samples, targets, "visible", len(self.labels))
            error = giou_loss(moved[labels < len(self.labels)], wanted).sum()
            losses[f"class{step}"] = weight * class_loss(logits, labels)
            losses[f"box{step}"] = weight * 10 * error / max(len(labels), 1)

            # The refined boxes, without the true ones that sampling added, go on.
            refined = zip(
                moved.detach().split([len(b) for b in boxes]), boxes, targets, truths, strict=True
            )
            proposals = [
                clip(new[~(old[:, None] == truth).all(2).any(1)], t.size)
                for new, old, t, truth in refined
            ]
            samples = [
                sample_proposals(*pair, threshold) for pair in zip(proposals, truths, strict=True)
            ]
            crops = _pool(maps, [s.positives for s in samples], MASK_CROP)
            labels, masks = mask_targets(samples, targets, "visible")
            logits = self.masks.heads[step].logits(self.masks.features(crops, step + 1)[-1], labels)
            losses[f"mask{step}"] = (
                weight * self.design.mask_weights[0] * mask_entropy(logits, masks)
            )
        return losses


def _pool(pictures: Sequence[Sequence[Tensor]], boxes: Sequence[Tensor], size: int) -> Tensor:
    """Crops of the pyramid, plus those of the semantic embedding, which are averaged to fit."""
    return torch.cat(
        [
            pool_by_size(maps, own, size)
            + roi_align(maps[4], own / 8, size, split=MASK_CROP // size)
            for maps, own in zip(pictures, boxes, strict=True)
        ]
    )
