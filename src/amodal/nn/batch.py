"""What a network is given to learn from."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

from amodal.structures import Size

Kind = Literal["visible", "amodal"]


@dataclass(frozen=True)
class Targets:
    """The N objects of one picture, in the network's pixels."""

    size: Size  # without padding
    labels: Tensor  # N, from 0
    ids: Tensor  # N, shared with the reference frame
    boxes: dict[Kind, Tensor]  # N x 4: left, top, right, bottom
    masks: dict[Kind, Tensor]  # N x H x W of bool, as large as the padded batch
    crowds: Tensor  # M x 4

    def __len__(self) -> int:
        return len(self.labels)

    def crops(self, kind: Kind, objects: Tensor, boxes: Tensor, size: int) -> Tensor:
        """How much of each of size x size cells in each box its object covers."""
        rois = torch.cat([objects[:, None].float(), boxes], 1)
        return roi_align(self.masks[kind][:, None].float(), rois, size, aligned=True)[:, 0]

    def shrunk(self, size: Size) -> Tensor:
        """The visible masks at another size, as N x H x W of bool."""
        masks = self.masks["visible"][:, None].float()
        return F.interpolate(masks, size, mode="bilinear")[:, 0] >= 0.5

    def class_map(self, size: Size) -> Tensor:
        """H x W: 0 for the background, or 1 + the label of the smallest object there."""
        masks = self.shrunk(size)
        classes = torch.zeros(size, dtype=torch.long, device=masks.device)
        for number in masks.sum((1, 2)).argsort(descending=True):
            classes[masks[number]] = self.labels[number] + 1
        return classes


@dataclass(frozen=True)
class Batch:
    pictures: Tensor  # B x 3 x H x W, normalised and padded
    targets: list[Targets]
    references: "Batch | None" = None  # for each picture, a frame near it in the same shot
