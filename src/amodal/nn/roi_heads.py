"""Box and mask heads. They read N x size x size x C crops."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.assignment import Samples
from amodal.nn.batch import Kind, Targets
from amodal.nn.layers import channels_first, conv, hidden, normal, tower

BOX_CROP, MASK_CROP, MASK = 7, 14, 28


class BoxHead(nn.Module):
    """To logits with the background last, and N x classes x 4 deltas.

    The `convolutional` form is the cascade's: four convolutions, one hidden layer, one box.
    """

    def __init__(self, width: int, classes: int, convolutional: bool = False) -> None:
        super().__init__()
        self.convs = tower(width, width, 4 * convolutional, nn.BatchNorm2d)
        inputs = [width * BOX_CROP**2, 4 * width][: 2 - convolutional]
        self.hidden = nn.ModuleList(hidden(count, 4 * width) for count in inputs)
        self.classes = normal(nn.Linear(4 * width, classes + 1), std=0.01)
        self.deltas = normal(nn.Linear(4 * width, 4 if convolutional else 4 * classes), std=0.001)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        x = self.convs(channels_first(crops)).flatten(1)
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.classes(x), self.deltas(x).reshape(-1, self.deltas.out_features // 4, 4)


class MaskHead(nn.Module):
    """To N x 28 x 28 logits. Only each crop's own class is computed."""

    def __init__(self, width: int, classes: int, depth: int = 4) -> None:
        super().__init__()
        self.convs = tower(width, width, depth)
        self.upsample = normal(nn.ConvTranspose2d(width, width, 2, 2), std=(2 / width) ** 0.5)
        self.predictor = normal(conv(width, classes, 1), std=0.01)

    def forward(self, crops: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return (self.logits(self.convs(channels_first(crops)), labels),)

    def logits(self, features: Tensor, labels: Tensor) -> Tensor:
        # The transposed convolution's taps do not overlap, so it is one matrix product.
        taps = self.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)
        assert self.upsample.bias is not None and self.predictor.bias is not None
        x = F.relu(F.linear(features.permute(0, 2, 3, 1), taps, self.upsample.bias.repeat(4)))
        weights = self.predictor.weight.flatten(1).index_select(0, labels)
        x = x.reshape(-1, MASK**2, self.upsample.out_channels) @ weights[:, :, None]
        x = x.reshape(-1, MASK_CROP, MASK_CROP, 2, 2).transpose(2, 3).reshape(-1, MASK, MASK)
        return x + self.predictor.bias.index_select(0, labels)[:, None, None]


def class_loss(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Divided by the number of boxes, not by the sum of their weights."""
    return F.cross_entropy(logits.float(), labels, weights, reduction="sum") / max(len(labels), 1)


def box_targets(
    samples: Sequence[Samples], targets: Sequence[Targets], kind: Kind, background: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Over a batch: every sample's label, the positives, and their true boxes."""
    labels, truths = [], []
    for chosen, truth in zip(samples, targets, strict=True):
        negatives = len(chosen.boxes) - len(chosen.objects)
        labels.append(F.pad(truth.labels[chosen.objects], (0, negatives), value=background))
        truths.append(truth.boxes[kind][chosen.objects])
    return torch.cat(labels), torch.cat([s.positives for s in samples]), torch.cat(truths)


def mask_targets(
    samples: Sequence[Samples], targets: Sequence[Targets], kind: Kind
) -> tuple[Tensor, Tensor]:
    """Over a batch: the positives' labels, and their objects' masks inside them."""
    pairs = list(zip(samples, targets, strict=True))
    masks = [truth.crops(kind, s.objects, s.positives, MASK) for s, truth in pairs]
    return torch.cat([truth.labels[s.objects] for s, truth in pairs]), torch.cat(masks)


def mask_entropy(logits: Tensor, coverage: Tensor) -> Tensor:
    wanted = (coverage >= 0.5).to(torch.float32)
    total = F.binary_cross_entropy_with_logits(logits.float(), wanted, reduction="sum")
    return total / max(wanted.numel(), 1)
