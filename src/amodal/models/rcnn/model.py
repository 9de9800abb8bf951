"""One Mask R-CNN, with the heads that its variant asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models import keys
from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.classes import SAILVOS_WEIGHTS
from amodal.models.network import Network, Stages, by_rows
from amodal.models.preprocessing import Prepared
from amodal.models.rcnn.variants import VARIANTS, Variant
from amodal.nn import nms
from amodal.nn.assignment import Samples, sample_balanced, sample_proposals
from amodal.nn.batch import Batch, Kind, Targets
from amodal.nn.boxes import MAX_GROWTH, Coder, clip
from amodal.nn.fpn import Fpn, with_p6
from amodal.nn.layers import channels_last, per_picture
from amodal.nn.pasting import paste
from amodal.nn.resnet import ResNet, Style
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
from amodal.nn.sampling import pool_batch, pool_by_size
from amodal.nn.tracking_heads import EmbeddingHead, mask_track_losses, quasi_dense_losses
from amodal.structures import Instances, Size

Maps = Sequence[Tensor]  # P2 to P5 of one picture


class Trunk(nn.Module):
    """Pictures to P2 to P5, and the RPN's outputs for P2 to P6."""

    def __init__(self, backbone: ResNet, width: int) -> None:
        super().__init__()
        self.backbone, self.neck, self.rpn = backbone, Fpn(backbone.channels, width), RpnHead(width)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        levels = self.neck(self.backbone(pictures))
        return *map(channels_last, levels), *self.rpn(with_p6(levels))


class MaskRcnn(Network):
    designs = VARIANTS
    design: Variant

    def __init__(self, name: str, design: Variant, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        self.kinds, self.rpn, self.coder, self.beta = design.masks, Rpn(), Coder(0.1, 0.2), 1.0
        style = Style(learns_norms=True)
        if design.is_detectron2:
            style, growth = Style(stride_first=True), (-math.inf, MAX_GROWTH)
            self.rpn = Rpn(Coder(limits=growth), min_side=1e-9, rescue=1e-9, beta=0)
            self.coder, self.beta = replace(self.coder, limits=growth), 0.0
        self.trunk = Trunk(ResNet(design.backbone, style).freeze_start(), design.width)
        for kind in design.boxes:
            self.add_module(f"{kind}_box", BoxHead(design.width, len(categories)))
        for kind in design.masks:
            self.add_module(f"{kind}_mask", MaskHead(design.width, len(categories)))
        self.classifier = f"{design.boxes[0]}_box.classes.bias"
        if design.tracker:
            self.embed = EmbeddingHead(design.width, convolutional=design.tracker == "qd")
            self.tracker, self.temperature, self.learns_from_pairs = design.tracker, 1.0, True

    def renames(self) -> Renames:
        if self.design.is_detectron2:
            return (
                (r"^visible_mask", "roi_heads.mask_head"),
                *((rf"^visible_box\.hidden\.{n}", f"roi_heads.box_head.fc{n + 1}") for n in (0, 1)),
                (r"^visible_box\.classes", "roi_heads.box_predictor.cls_score"),
                (r"^visible_box\.deltas", "roi_heads.box_predictor.bbox_pred"),
                (r"\.objectness\.", ".objectness_logits."),
                (r"rpn\.deltas", "rpn.anchor_deltas"),
                (r"^trunk\.rpn", "proposal_generator.rpn_head"),
                *keys.detectron2(first_level=2),
            )
        # A lone head has the plain name, whichever kind it predicts.
        box, mask = ("amodal_" * (len(k) > 1) for k in (self.design.boxes, self.design.masks))
        return (
            (r"^visible_box", "roi_head.bbox_head"),
            (r"^amodal_box", f"roi_head.{box}bbox_head"),
            (r"^visible_mask", "roi_head.mask_head"),
            (r"^amodal_mask", f"roi_head.{mask}mask_head"),
            (r"^(embed\.convs\.\d)\.norm", r"\1.gn"),
            (r"^embed\.hidden", "embed.fcs.0"),
            (r"^embed\.embed", "embed.fc_embed"),
            (r"^embed", "roi_head.track_head"),
            *keys.MMDETECTION,
        )

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        outputs = [x[0] for x in run["trunk"](picture.pixels)]
        maps, size, (first, *others) = outputs[:4], picture.size, self.design.boxes
        proposals = self.rpn.proposals(outputs[4:], size)

        def regress(kind: Kind, boxes: Tensor) -> tuple[Tensor, Tensor]:
            logits, deltas = by_rows(run[f"{kind}_box"], pool_by_size(maps, boxes, BOX_CROP))
            return logits.float().softmax(1)[:, :-1], deltas

        scores, deltas = regress(first, proposals)
        floor = max(self.design.min_score, wanted.min_score)
        rows, labels = torch.nonzero(self.passes(scores, floor), as_tuple=True)
        found, scores = (
            self._moved(proposals[rows], deltas[rows, labels], size),
            scores[rows, labels],
        )
        kept = nms.greedy(found, scores, labels, 0.5)[:100]
        kept = kept[self.choose(found[kept], scores[kept], labels[kept], wanted)]
        found, scores, labels = found[kept], scores[kept], labels[kept]

        boxes = {first: found}
        for kind in others:
            beliefs, deltas = regress(kind, found)
            belief, best = beliefs.max(1)
            moved = self._moved(found, deltas[torch.arange(len(best)), best], size)
            boxes[kind] = moved.where(belief[:, None] > self.design.min_score, found)
        crops = {kind: pool_by_size(maps, x, MASK_CROP) for kind, x in boxes.items()}
        boxes, masks = {kind: picture.to_original(x) for kind, x in boxes.items()}, {}
        for kind in self.design.masks:
            (logits,) = by_rows(run[f"{kind}_mask"], crops[self._box_for(kind)], labels)
            masks[kind] = paste(logits.sigmoid(), boxes[self._box_for(kind)], picture.original)
        if not self.design.tracker:
            return self.instances(labels, scores, masks, boxes)
        (embeddings,) = by_rows(run["embed"], pool_by_size(maps, found, BOX_CROP))
        return self.instances(labels, scores, masks, boxes, embeddings=embeddings)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        targets, first = batch.targets, self.design.boxes[0]
        outputs = self.trunk(batch.pictures)
        maps = per_picture(outputs[:4])
        proposals = self.rpn.batch_proposals(outputs[4:], targets, depth=2000)
        losses = self.rpn.losses(outputs[4:], targets, first)
        samples = {
            kind: [
                sample_proposals(p, t.boxes[kind]) for p, t in zip(proposals, targets, strict=True)
            ]
            for kind in self.design.boxes
        }
        for kind in self.design.boxes:
            losses |= self._box_losses(kind, maps, samples[kind], targets)
        for kind in self.design.masks:
            losses[f"{kind}_mask"] = self._mask_loss(
                kind, maps, samples[self._box_for(kind)], targets
            )
        if batch.references:
            if self.design.tracker == "qd":
                samples[first] = _balanced(proposals, targets, first)
            losses |= self._tracking_losses(maps, samples[first], targets, batch.references)
        return losses

    def _box_losses(
        self, kind: Kind, maps: list[Maps], samples: list[Samples], targets: list[Targets]
    ) -> dict[str, Tensor]:
        crops = pool_batch(maps, [s.boxes for s in samples], BOX_CROP)
        logits, deltas = self.get_submodule(f"{kind}_box")(crops)
        labels, boxes, truths = box_targets(samples, targets, kind, background=len(self.labels))
        positive = labels < len(self.labels)
        wanted = self.coder.encode(boxes, truths)
        guesses = deltas[positive, labels[positive]].float()
        error = F.smooth_l1_loss(guesses, wanted, reduction="sum", beta=self.beta)
        weights = None
        if set(self.labels) == set(SAILVOS_WEIGHTS) and not self.design.is_detectron2:
            weights = boxes.new_tensor([*map(SAILVOS_WEIGHTS.get, self.labels), 1])
        return {
            f"{kind}_class": class_loss(logits, labels, weights),
            f"{kind}_box": error / max(len(labels), 1),
        }

    def _mask_loss(
        self, kind: Kind, maps: list[Maps], samples: list[Samples], targets: list[Targets]
    ) -> Tensor:
        crops = pool_batch(maps, [s.positives for s in samples], MASK_CROP)
        labels, truths = mask_targets(samples, targets, kind)
        (logits,) = self.get_submodule(f"{kind}_mask")(crops, labels)
        return self.design.mask_weights[kind == "amodal"] * mask_entropy(logits, truths)

    def _tracking_losses(
        self, maps: list[Maps], samples: list[Samples], targets: list[Targets], references: Batch
    ) -> dict[str, Tensor]:
        first, others = self.design.boxes[0], references.targets
        levels = self.trunk.neck(self.trunk.backbone(references.pictures))
        if self.design.tracker == "qd":
            with torch.no_grad():
                proposals = self.rpn.batch_proposals(self.trunk.rpn(with_p6(levels)), others)
            theirs = _balanced(proposals, others, first)
        else:
            theirs = [
                Samples(t.boxes[first], torch.arange(len(t), device=t.ids.device)) for t in others
            ]
        boxes = [s.positives for s in samples] + [s.boxes for s in theirs]
        crops = pool_batch(maps + per_picture([*map(channels_last, levels)]), boxes, BOX_CROP)
        embeddings = self.embed(crops)[0].split([len(b) for b in boxes])
        losses_of = quasi_dense_losses if self.design.tracker == "qd" else mask_track_losses
        pairs = []
        for n, (ours, other) in enumerate(zip(samples, theirs, strict=True)):
            same = targets[n].ids[ours.objects, None] == others[n].ids[other.objects]
            same = F.pad(same, (0, len(other.boxes) - len(other.objects)))
            pairs.append(losses_of(embeddings[n], embeddings[len(samples) + n], same))
        return {name: torch.stack([pair[name] for pair in pairs]).mean() for name in pairs[0]}

    def _moved(self, boxes: Tensor, deltas: Tensor, size: Size) -> Tensor:
        return clip(self.coder.decode(boxes, deltas), size)

    def _box_for(self, mask: Kind) -> Kind:
        return mask if mask in self.design.boxes else self.design.boxes[0]


def _balanced(proposals: list[Tensor], targets: list[Targets], kind: Kind) -> list[Samples]:
    return [sample_balanced(p, t.boxes[kind]) for p, t in zip(proposals, targets, strict=True)]
