"""Four kinds of non-maximum suppression, each within one class."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms

from amodal.nn.boxes import iou


def greedy(boxes: Tensor, scores: Tensor, labels: Tensor, limit: float) -> Tensor:
    """The rows that are kept, strongest first."""
    if not len(boxes):
        return labels.new_zeros(0)
    # Classes are moved apart, in double precision so that this rounds no box.
    apart = boxes.double() + labels[:, None] * (boxes.max() - boxes.min() + 1).double()
    return nms(apart, scores.double(), limit)


def soft(
    boxes: Tensor, scores: Tensor, labels: Tensor, floor: float, most: int, limit: float = 0.5
) -> tuple[Tensor, Tensor]:
    """Linear soft NMS: the best rows, and their reduced scores. Scores only fall, so the best
    `most` are the first that it takes."""
    left, places, classes = scores.cpu().numpy().copy(), boxes.cpu(), labels.cpu().numpy()
    kept: list[int] = []
    reduced: list[float] = []
    while len(left) and len(kept) < most and left[best := int(left.argmax())] >= floor:
        kept.append(best)
        reduced.append(left[best])
        rivals = np.flatnonzero(classes == classes[best])
        overlaps = iou(places[best, None], places[rivals])[0].numpy()
        left[rivals] *= np.where(overlaps >= limit, 1 - overlaps, 1)
        left[best] = -np.inf
    return labels.new_tensor(kept), scores.new_tensor(reduced)


def fast(
    boxes: Tensor, scores: Tensor, most: int, depth: int = 200, limit: float = 0.5
) -> tuple[Tensor, Tensor, Tensor]:
    """YOLACT's, of N boxes with N x C scores: the rows, labels and scores of the best `most`."""
    if not len(boxes):
        return (
            boxes.new_zeros(0, dtype=torch.long),
            boxes.new_zeros(0, dtype=torch.long),
            scores[:, 0],
        )
    ranked, rows = scores.T.topk(min(depth, len(scores)))
    # A box's fate depends on stronger ones alone, so the strongest are tried first.
    for count in (8 * most, 32 * most, ranked.numel()):
        tried = ranked >= ranked.flatten().topk(min(count, ranked.numel())).values[-1]
        classes, deepest = torch.nonzero(tried[:, 0])[:, 0], int(tried.sum(1).max())
        rivals = boxes[rows[classes, :deepest]]
        kept = (iou(rivals, rivals).triu(1) <= limit).all(1) & tried[classes, :deepest]
        if kept.sum() >= most:
            break
    places, ranks = torch.nonzero(kept, as_tuple=True)
    best, chosen = ranked[classes[places], ranks].topk(min(most, len(ranks)))
    return rows[classes[places], ranks][chosen], classes[places][chosen], best


def matrix(masks: Tensor, scores: Tensor, labels: Tensor, sigma: float = 2.0) -> Tensor:
    """SOLOv2's, of N x pixels masks that are in order of score: the decayed scores."""
    decayed = scores.clone()
    for label in labels.unique():
        rows = torch.nonzero(labels == label)[:, 0]
        pixels = masks[rows].float()
        shared = pixels @ pixels.T
        overlaps = (shared / (shared.diag() + shared.diag()[:, None] - shared)).triu(1)
        excess = overlaps**2 - overlaps.amax(0)[:, None] ** 2
        decayed[rows] *= torch.exp(-sigma * excess.amax(0))
    return decayed
