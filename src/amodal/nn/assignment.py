"""Matching boxes to objects by IoU, and sampling the matches."""

from dataclasses import dataclass

import torch
from torch import Tensor

from amodal.nn.boxes import iou

BACKGROUND, IGNORED = -1, -2


@dataclass(frozen=True)
class Samples:
    """Boxes to train on. The first are positives, one for each of `objects`."""

    boxes: Tensor
    objects: Tensor

    @property
    def positives(self) -> Tensor:
        return self.boxes[: len(self.objects)]


def assign(
    overlaps: Tensor, positive: float, negative: float, rescue: float | None = None
) -> Tensor:
    """From objects x boxes IoUs, each box's object, `BACKGROUND` or `IGNORED`.

    With `rescue`, an object also gets its best boxes if they reach that IoU.
    """
    if not len(overlaps):
        return overlaps.new_full(overlaps.shape[1:], BACKGROUND, dtype=torch.long)
    best, objects = overlaps.max(0)
    objects = torch.where(
        best >= positive, objects, torch.where(best < negative, BACKGROUND, IGNORED)
    )
    if rescue is not None:
        for number, row in enumerate(overlaps):
            objects[(row == row.max()) & (row >= rescue)] = number
    return objects


def some(rows: Tensor, most: int) -> Tensor:
    """A random choice of `rows`, in their order."""
    return rows[torch.randperm(len(rows))[:most].sort().values.to(rows.device)]


def where(condition: Tensor) -> Tensor:
    return torch.nonzero(condition)[:, 0]


def sample(objects: Tensor, count: int, most_positives: int) -> tuple[Tensor, Tensor]:
    """The rows of positives, and of as many negatives as make up `count`."""
    positives = some(where(objects >= 0), most_positives)
    return positives, some(where(objects == BACKGROUND), count - len(positives))


def sample_proposals(proposals: Tensor, truth: Tensor, threshold: float = 0.5) -> Samples:
    """512 of the proposals and the true boxes, of which at most a quarter are positive."""
    boxes = torch.cat([truth, proposals])
    objects = assign(iou(truth, boxes), threshold, threshold)
    positives, negatives = sample(objects, 512, 128)
    return Samples(boxes[torch.cat([positives, negatives])], objects[positives])


def sample_balanced(proposals: Tensor, truth: Tensor) -> Samples:
    """QDTrack's: positives spread over objects, and three times as many negatives over IoUs."""
    if not len(truth):
        return Samples(truth, truth.new_zeros(0, dtype=torch.long))
    boxes = torch.cat([truth, proposals])
    overlaps = iou(truth, boxes)
    objects, best = assign(overlaps, 0.7, 0.3), overlaps.amax(0)
    positives = _spread(objects >= 0, objects, round(128 / len(truth)) + 1, 128)
    wanted = min(3 * len(positives), 256 - len(positives))
    touching, apart = ((objects == BACKGROUND) & side for side in (best > 0, best == 0))
    negatives = _spread(touching, (3 * best / best.max()).long(), wanted // 3, wanted)
    negatives = torch.cat([negatives, some(where(apart), wanted - len(negatives))])
    return Samples(boxes[torch.cat([positives, negatives])], objects[positives])


def _spread(eligible: Tensor, groups: Tensor, each: int, total: int) -> Tensor:
    """Up to `each` from every group, then trimmed or topped up to `total`."""
    chosen = torch.zeros_like(eligible)
    for group in groups[eligible].unique():
        chosen[some(where(eligible & (groups == group)), each)] = True
    chosen[some(where(eligible & ~chosen), max(total - int(chosen.sum()), 0))] = True
    return some(where(chosen), total)
