"""YOLACT's matching and its four losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from amodal.models.yolact.priors import CODER, priors, within
from amodal.nn.assignment import BACKGROUND, IGNORED, assign, some, where
from amodal.nn.batch import Targets
from amodal.nn.boxes import area, intersection, iou
from amodal.nn.layers import per_picture


def yolact_losses(
    outputs: Sequence[Tensor], semantic: Tensor, targets: Sequence[Targets], side: int
) -> dict[str, Tensor]:
    anchors, most_masks = priors(side, semantic.device), 300 if side > 550 else 100
    entropy = box = mask = anchors.new_zeros(())
    classes, count = torch.zeros_like(semantic, dtype=torch.float32), 0
    for n, (parts, truth) in enumerate(zip(per_picture(outputs), targets, strict=True)):
        prototypes, deltas, logits, coefficients = parts
        boxes = truth.boxes["visible"] / side
        objects = _match(anchors, boxes, truth.crowds / side)
        positives, negatives = where(objects >= 0), where(objects == BACKGROUND)
        count += len(positives)

        surprise = -logits.float().log_softmax(1)
        hardest = surprise[negatives, 0].topk(min(3 * len(positives), len(negatives))).values
        entropy = (
            entropy
            + hardest.sum()
            + surprise[positives, truth.labels[objects[positives]] + 1].sum()
        )
        wanted = CODER.encode(anchors[positives], boxes[objects[positives]])
        box = box + F.smooth_l1_loss(deltas[positives].float(), wanted, reduction="sum")

        drawn, cells = some(positives, most_masks), prototypes.shape[1]
        guesses = torch.tensordot(coefficients[drawn], prototypes, 1).float()
        wanted, windows = (
            truth.shrunk((cells, cells))[objects[drawn]].float(),
            boxes[objects[drawn]],
        )
        errors = F.binary_cross_entropy_with_logits(
            guesses, wanted, within(windows, cells), reduction="none"
        )
        errors = errors.sum((1, 2)) / area(windows * cells)
        mask = mask + errors.sum() * len(positives) / max(len(drawn), 1)

        classes[n].index_add_(
            0, truth.labels, truth.shrunk((semantic.shape[2], semantic.shape[3])).float()
        )
    pixels = F.binary_cross_entropy_with_logits(semantic.float(), classes.clamp(max=1))
    sums = {"class": entropy, "box": 1.5 * box, "mask": 6.125 * mask}
    return {name: x / max(count, 1) for name, x in sums.items()} | {
        "semantic": pixels * semantic.shape[1]
    }


def _match(anchors: Tensor, truth: Tensor, crowds: Tensor) -> Tensor:
    """By IoU; and each object, the best matched first, also takes its best free prior."""
    overlaps = iou(truth, anchors)
    objects = assign(overlaps, 0.5, 0.4)
    for _ in truth:
        owner, prior = divmod(int(overlaps.argmax()), len(anchors))
        objects[prior], overlaps[owner], overlaps[:, prior] = owner, -1, -1
    in_crowd = (intersection(anchors[:, None], crowds) > 0.7 * area(anchors)[:, None]).any(1)
    return objects.where(~in_crowd | (objects >= 0), IGNORED)
