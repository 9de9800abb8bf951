"""FCOS: a box at every location, with no anchors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from amodal.nn import nms
from amodal.nn.assignment import where
from amodal.nn.batch import Targets
from amodal.nn.boxes import area, centres, giou_loss, grid
from amodal.nn.layers import RARE, activated, channels_last, conv, group_norm, normal

FIRST_STRIDE = 8


class FcosHead(nn.Module):
    def __init__(self, width: int, classes: int, depth: int, scales: int = 0) -> None:
        super().__init__()
        self.class_tower, self.box_tower = (
            nn.Sequential(
                *(
                    activated(normal(conv(width, width), 0.01), group_norm(width))
                    for _ in range(depth)
                )
            )
            for _ in range(2)
        )
        self.classes = normal(conv(width, classes), std=0.01, bias=RARE)
        self.distances = normal(conv(width, 4), std=0.01, bias=3)
        self.centreness = normal(conv(width, 1), std=0.01)
        self.scales = nn.ParameterList(nn.Parameter(torch.ones(1)) for _ in range(scales))

    def forward(self, levels: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """For each level, B x H x W x (classes + 4 + 1), and the box tower's features."""
        outputs, features = [], [self.box_tower(x) for x in levels]
        for level, (x, boxy) in enumerate(zip(levels, features, strict=True)):
            distances = self.distances(boxy)
            distances = F.relu(distances * self.scales[level] if self.scales else distances)
            parts = self.classes(self.class_tower(x)), distances, self.centreness(boxy)
            outputs.append(channels_last(torch.cat(parts, 1)))
        return outputs, features


@dataclass(frozen=True)
class Locations:
    """The head's outputs for one picture, as rows: all levels' locations, end to end."""

    logits: Tensor
    distances: Tensor  # to the left, top, right and bottom, in strides
    centreness: Tensor
    points: Tensor
    levels: Tensor

    @classmethod
    def of(cls, outputs: Sequence[Tensor]) -> "Locations":
        flat = torch.cat([x.flatten(0, 1) for x in outputs]).float()
        cells = [grid((x.shape[0], x.shape[1]), flat.device) for x in outputs]
        points = [(c + 0.5) * (FIRST_STRIDE << level) for level, c in enumerate(cells)]
        levels = [c.new_full((len(c),), level, dtype=torch.long) for level, c in enumerate(cells)]
        return cls(flat[:, :-5], flat[:, -5:-1], flat[:, -1], torch.cat(points), torch.cat(levels))

    @property
    def strides(self) -> Tensor:
        return (FIRST_STRIDE << self.levels)[:, None]

    @torch.no_grad()
    def detect(
        self, passes: Callable[[Tensor], Tensor], gates_by_centreness: bool, most: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The boxes, scores, labels and rows of the best. `passes` tells candidates by score."""
        classes, centreness = self.logits.sigmoid(), self.centreness.sigmoid()
        gates = classes * centreness[:, None] if gates_by_centreness else classes
        rows, labels = torch.nonzero(passes(gates), as_tuple=True)
        scores = (classes[rows, labels] * centreness[rows]).sqrt()
        order = scores.argsort(descending=True, stable=True)
        levels = self.levels[rows[order]]
        order = torch.cat([order[levels == n][:1000] for n in range(int(self.levels[-1]) + 1)])
        rows, labels, scores = rows[order], labels[order], scores[order]
        boxes = self.points[rows].repeat(1, 2) + _signed(self.distances[rows]) * self.strides[rows]
        kept = nms.greedy(boxes, scores, labels, 0.6)
        if len(kept) > most:
            kept = kept[scores[kept] >= scores[kept[most - 1]]]
        return boxes[kept], scores[kept], labels[kept], rows[kept]

    def assign(self, truth: Tensor, breaks: Sequence[float]) -> "Positives":
        """Each location near a box's centre, on the level for its size, takes the smallest."""
        if not len(truth):
            return Positives(self.levels[:0], self.levels[:0], truth)
        points = self.points[:, None]
        distances = _signed(truth - points.repeat(1, 1, 2))
        near = ((points - centres(truth)).abs() < 1.5 * self.strides[..., None]).all(2)
        ranges = truth.new_tensor(list(pairwise([0, *breaks, torch.inf])))[self.levels]
        reach = distances.amax(2)
        fits = near & (distances.amin(2) > 0) & (reach >= ranges[:, :1]) & (reach <= ranges[:, 1:])
        rows = where(fits.any(1))
        objects = area(truth).where(fits[rows], torch.inf).argmin(1)
        return Positives(rows, objects, distances[rows, objects] / self.strides[rows])


@dataclass(frozen=True)
class Positives:
    rows: Tensor
    objects: Tensor
    distances: Tensor

    @property
    def centreness(self) -> Tensor:
        near, far = self.distances[:, :2], self.distances[:, 2:]
        return (near.minimum(far) / near.maximum(far)).prod(1).sqrt()


def fcos_losses(
    pictures: Sequence[Locations], positives: Sequence[Positives], targets: Sequence[Targets]
) -> dict[str, Tensor]:
    focal = box = centre = pictures[0].logits.new_zeros(())
    for found, chosen, truth in zip(pictures, positives, targets, strict=True):
        wanted = torch.zeros_like(found.logits)
        wanted[chosen.rows, truth.labels[chosen.objects]] = 1
        focal = focal + sigmoid_focal_loss(found.logits, wanted, reduction="sum")
        errors = giou_loss(_signed(found.distances[chosen.rows]), _signed(chosen.distances), 1)
        box = box + (errors * chosen.centreness).sum()
        centre = centre + F.binary_cross_entropy_with_logits(
            found.centreness[chosen.rows], chosen.centreness, reduction="sum"
        )
    weights = torch.cat([chosen.centreness for chosen in positives])
    count = max(len(weights), 1)
    return {
        "class": focal / count,
        "box": box / weights.sum().clamp(min=1e-6),
        "centreness": centre / count,
    }


def _signed(distances: Tensor) -> Tensor:
    """Distances to a box's sides as offsets from the point, or the reverse."""
    return distances * distances.new_tensor([-1, -1, 1, 1])
