"""What SOLOv2 and SOTR share: the grids, the mask feature, decoding, targets and losses."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from amodal.models.base import Selection
from amodal.models.network import Network, Stages
from amodal.models.preprocessing import Prepared
from amodal.nn import nms
from amodal.nn.assignment import where
from amodal.nn.batch import Batch, Targets
from amodal.nn.boxes import area, sides
from amodal.nn.layers import doubling, group_norm, resize, unit
from amodal.nn.pasting import enlarge, resizing
from amodal.structures import Instances

GRIDS = 40, 36, 24, 16, 12  # cells a side
MIN_PIXELS = 8, 8, 16, 32, 32  # that a mask from each must exceed, at stride 4
STARTS = tuple(accumulate((side**2 for side in GRIDS), initial=0))


def grid_inputs(levels: Sequence[Tensor]) -> list[Tensor]:
    """From P2 to P5, the five maps that are resized to the grids."""
    p2, p3, p4, p5 = levels
    return [F.avg_pool2d(p2, 2), p3, p4, p5, resize(p5[:, :, ::2, ::2], p5.shape[2:])]


class MaskFeature(nn.Module):
    """P2 to P5, the last with `extra` more channels, to one map at stride 4."""

    def __init__(self, width: int, outputs: int, extra: int = 0) -> None:
        super().__init__()
        half, self.branches = width // 2, nn.ModuleList()
        for level in range(4):
            branch = nn.Sequential()
            for n in range(max(level, 1)):
                inputs = half if n else width + extra * (level == 3)
                branch.add_module(f"conv{n}", unit(inputs, half, group_norm))
                branch.add_module(f"up{n}", doubling() if level else nn.Identity())
            self.branches.append(branch)
        self.output = unit(half, outputs, group_norm, kernel=1)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        first, *others = (branch(x) for branch, x in zip(self.branches, levels, strict=True))
        return self.output(sum(others, first))


class GridNetwork(Network):
    """`trunk` gives B x cells x classes logits, B x cells x E kernels and the mask feature."""

    trunk: nn.Module
    ranges: tuple[tuple[int, int], ...]  # the sizes of object that each grid learns

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        logits, kernels, feature = (x[0].float() for x in run["trunk"](picture.pixels))
        scores = _peaks(logits.sigmoid())
        cells, labels = torch.nonzero(
            self.passes(scores, max(0.1, wanted.min_score)), as_tuple=True
        )
        scores, pixels = scores[cells, labels], feature.flatten(1)
        areas, sums = _measure(kernels[cells], pixels)
        scores = scores * sums / areas.clamp(min=1)
        kept = where(areas > _min_pixels(areas.device)[cells])
        kept = kept[scores[kept].argsort(descending=True, stable=True)[:500]]
        logits, labels = kernels[cells[kept]] @ pixels, labels[kept]
        scores = nms.matrix(logits > 0, scores[kept], labels)
        kept = scores.argsort(descending=True, stable=True)[:100]
        kept = kept[scores[kept] >= self.published_min_score]
        logits, scores, labels = (
            logits[kept].view(-1, *feature.shape[1:]),
            scores[kept],
            labels[kept],
        )
        kept = self.choose(_bounds(logits > 0), scores, labels, wanted)
        down, across = map(_enlargement, feature.shape[1:], picture.size, picture.original)
        masks = enlarge(logits[kept].sigmoid(), down, across)
        return self.instances(labels[kept], scores[kept], {"visible": masks}, {})

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, kernels, features = self.trunk(batch.pictures)
        classes, dice = torch.zeros_like(logits, dtype=torch.float32), []
        for n, truth in enumerate(batch.targets):
            pairs = list(self._positives(truth))
            cells, objects = truth.labels.new_tensor(pairs).view(-1, 2).T
            for cell, owner in dict(pairs).items():  # the last to claim a cell has its class
                classes[n, cell, truth.labels[owner]] = 1
            guess = (kernels[n, cells] @ features[n].flatten(1)).float().sigmoid()
            wanted = truth.shrunk(features.shape[2:]).flatten(1)[objects].float()
            dice.append(1 - 2 * (guess * wanted).sum(1) / ((guess**2 + wanted).sum(1) + 0.002))
        focal = sigmoid_focal_loss(logits.float(), classes, reduction="sum")
        mask = 3 * torch.cat(dice).sum() / max(sum(map(len, dice)), 1)
        return {"class": focal / (classes.sum() + 1), "mask": self.design.mask_weights[0] * mask}

    def _positives(self, truth: Targets) -> Iterator[tuple[int, int]]:
        """Cells and their objects: those around each one's centre of mass."""
        boxes, masks = truth.boxes["visible"], truth.masks["visible"]
        profiles = masks.sum(2), masks.sum(1)
        middles = [
            (p * torch.arange(p.shape[1], device=p.device)).sum(1) / p.sum(1) for p in profiles
        ]
        extent = boxes.new_tensor(masks.shape[1:])
        middle, reach = torch.stack(middles, 1) / extent, 0.1 * sides(boxes).flip(1) / extent
        for side, start, (low, high) in zip(GRIDS, STARTS, self.ranges, strict=False):
            centre, first, last = (((middle + n * reach) * side).floor().long() for n in (0, -1, 1))
            firsts = first.maximum(centre - 1).clamp(min=0).tolist()
            lasts = last.minimum(centre + 1).clamp(max=side - 1).tolist()
            for n in where((area(boxes) >= low**2) & (area(boxes) <= high**2)).tolist():
                for row, column in product(*(range(firsts[n][a], lasts[n][a] + 1) for a in (0, 1))):
                    yield start + row * side + column, n


def _peaks(scores: Tensor) -> Tensor:
    """Zero each score that one above it or to its left exceeds."""
    parts = []
    for side, part in zip(GRIDS, scores.split([side**2 for side in GRIDS]), strict=True):
        grid = part.view(side, side, -1)
        padded = F.pad(grid, (0, 0, 1, 0, 1, 0))
        rivals = padded[:-1, 1:].maximum(padded[1:, :-1]).maximum(padded[:-1, :-1])
        parts.append((grid * (grid >= rivals)).flatten(0, 1))
    return torch.cat(parts)


def _measure(kernels: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Each kernel's mask's area, and the sum of its probabilities; a few at a time."""
    areas, sums = [], []
    for some in kernels.split(64):
        soft = F.threshold((some @ pixels).sigmoid_(), 0.5, 0, inplace=True)
        sums.append(soft.sum(1))
        areas.append(soft.sign_().sum(1))
    return torch.cat(areas), torch.cat(sums)


def _bounds(masks: Tensor) -> Tensor:
    across, down = masks.any(1).byte(), masks.any(2).byte()
    ends = [x.shape[1] - x.flip(1).argmax(1) for x in (across, down)]
    return torch.stack([across.argmax(1), down.argmax(1), *ends], 1).float()


@lru_cache
def _min_pixels(device: torch.device) -> Tensor:
    return torch.tensor(MIN_PIXELS).repeat_interleave(torch.tensor(GRIDS) ** 2).to(device)


@lru_cache(maxsize=16)
def _enlargement(cells: int, used: int, pixels: int) -> Tensor:
    """Along one axis: enlarge four times, cut the padding off, and resize."""
    return resizing(used, pixels) @ resizing(cells, 4 * cells)[:used]
