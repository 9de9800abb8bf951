"""Losses that several models share."""

import torch
from torch import Tensor
from torch.nn import functional as F


def mask_loss(logits: Tensor, truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """Cross-entropy plus Dice, for N x H x W masks. Empty masks have no Dice term."""
    weight = torch.ones_like(truth) if weight is None else weight
    entropy = F.binary_cross_entropy_with_logits(logits, truth, weight)
    guess = logits.sigmoid()
    shared, total = ((weight * x).sum((1, 2)) for x in (guess * truth, guess + truth))
    present = truth.sum((1, 2)) >= 1
    return entropy + (present * (1 - 2 * shared / (total + 1))).mean()


def contrastive_loss(embeddings: Tensor, ids: Tensor, temperature: float = 0.1) -> Tensor:
    """Make each of N unit vectors closest to the others with its id."""
    others = ~torch.eye(len(ids), dtype=torch.bool, device=ids.device)
    same = (ids[:, None] == ids) & others
    logits = (embeddings @ embeddings.T / temperature).masked_fill(~others, -1e4)
    return -(logits.log_softmax(1) * same).sum() / same.sum().clamp(min=1)
