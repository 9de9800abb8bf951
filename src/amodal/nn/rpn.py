"""The region proposal network: its head, its proposals and its losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from amodal.nn.assignment import IGNORED, assign, sample
from amodal.nn.batch import Kind, Targets
from amodal.nn.boxes import Coder, around, clip, grid, iou, sides
from amodal.nn.layers import channels_last, conv, normal, per_picture
from amodal.structures import Size

RATIOS = 0.5, 1.0, 2.0  # of height to width


class RpnHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = normal(conv(width, width), std=0.01)
        self.objectness = normal(conv(width, len(RATIOS), 1), std=0.01)
        self.deltas = normal(conv(width, 4 * len(RATIOS), 1), std=0.01)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """For each of P2 to P6, B x H x W x 15: three logits, then four deltas for each."""
        features = (F.relu(self.conv(x)) for x in levels)
        return [channels_last(torch.cat([self.objectness(x), self.deltas(x)], 1)) for x in features]


@dataclass(frozen=True)
class Rpn:
    """The rules by which frameworks differ. Methods take the head's outputs."""

    coder: Coder = Coder()  # noqa: RUF009
    min_side: float = 1.0
    rescue: float = 0.3
    beta: float = 1 / 9  # of the smooth L1 loss
    crosses_edge: bool = True  # whether anchors that cross the picture's edge are trained

    @torch.no_grad()
    def proposals(
        self, outputs: Sequence[Tensor], size: Size, depth: int = 1000, most: int = 1000
    ) -> Tensor:
        """The best boxes of one picture, from the `depth` best anchors of each level."""
        found = []
        for level, output in enumerate(outputs):
            logits, deltas = _split(output)
            scores, rows = logits.topk(min(depth, len(logits)))
            boxes = clip(self.coder.decode(_anchors_of(output, level)[rows], deltas[rows]), size)
            large = (sides(boxes) >= self.min_side).all(1)
            boxes, scores = boxes[large], scores[large]
            kept = nms(boxes, scores, 0.7)
            found.append((boxes[kept], scores[kept]))
        boxes, scores = map(torch.cat, zip(*found, strict=True))
        return boxes[scores.argsort(descending=True, stable=True)[:most]]

    def batch_proposals(
        self,
        outputs: Sequence[Tensor],
        targets: Sequence[Targets],
        depth: int = 1000,
        most: int = 1000,
    ) -> list[Tensor]:
        pictures = zip(per_picture(outputs), targets, strict=True)
        return [self.proposals(levels, truth.size, depth, most) for levels, truth in pictures]

    def losses(
        self, outputs: Sequence[Tensor], targets: Sequence[Targets], kind: Kind
    ) -> dict[str, Tensor]:
        anchors = torch.cat([_anchors_of(x[0], level) for level, x in enumerate(outputs)])
        entropy = error = anchors.new_zeros(())
        count = 0
        for levels, labelled in zip(per_picture(outputs), targets, strict=True):
            truth, size = labelled.boxes[kind], labelled.size
            logits, deltas = map(torch.cat, zip(*map(_split, levels), strict=True))
            usable = (clip(anchors, size) == anchors).all(1) | self.crosses_edge
            objects = assign(iou(truth, anchors) * usable, 0.7, 0.3, self.rescue)
            positives, negatives = sample(objects.where(usable, IGNORED), 256, 128)
            entropy = entropy + F.softplus(torch.cat([-logits[positives], logits[negatives]])).sum()
            wanted = self.coder.encode(anchors[positives], truth[objects[positives]])
            error = error + F.smooth_l1_loss(
                deltas[positives], wanted, reduction="sum", beta=self.beta
            )
            count += len(positives) + len(negatives)
        return {"rpn_class": entropy / max(count, 1), "rpn_box": error / max(count, 1)}


def _split(output: Tensor) -> tuple[Tensor, Tensor]:
    return output[..., :3].flatten().float(), output[..., 3:].reshape(-1, 4).float()


def _anchors_of(output: Tensor, level: int) -> Tensor:
    return _anchors(output.shape[0], output.shape[1], 4 << level, output.device)


@lru_cache(maxsize=40)
def _anchors(height: int, width: int, stride: int, device: torch.device) -> Tensor:
    roots = torch.tensor(RATIOS, device=device).sqrt()
    shapes = 8 * stride * torch.stack([1 / roots, roots], 1)
    return around(stride * grid((height, width), device)[:, None], shapes).flatten(0, 1)
