"""BlendMask: FCOS on DLA-34, whose locations each blend four shared base maps into a mask."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models import keys
from amodal.models.base import Selection
from amodal.models.checkpoints import Renames
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.network import Network, Stages, by_rows
from amodal.models.preprocessing import DETECTRON2, Prepared
from amodal.nn.batch import Batch
from amodal.nn.boxes import clip
from amodal.nn.dla import Dla
from amodal.nn.fcos import FcosHead, Locations, fcos_losses
from amodal.nn.fpn import Fpn
from amodal.nn.layers import (
    channels_first,
    channels_last,
    conv,
    doubling,
    normal,
    per_picture,
    resize,
    tower,
    unit,
)
from amodal.nn.pasting import paste
from amodal.nn.sampling import roi_align
from amodal.structures import Instances

DESIGN = Design(
    backbone="dla34",
    backbones=(),
    size=512,
    aspect=736 / 512,
    preprocessing=DETECTRON2,
    recipe=Recipe(rate=0.01, batch=16, drops=(300 / 360, 340 / 360), scales=(0.5, 608 / 512)),
    checkpoint=Checkpoint(
        "DLA_34_syncbn_4x.pth", repository="ZjuCv/AdelaiDet", terms="for non-commercial use only"
    ),
    min_score=0.0,
    viewing_score=0.35,
)
BREAKS = 64, 128
BASES, ATTENTION, MASK = 4, 14, 56


class Bases(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half, norm = width // 2, nn.BatchNorm2d
        self.refine = nn.ModuleList(unit(width, half, norm) for _ in range(3))
        self.tower = tower(half, half, 3, norm)
        self.tower.extend([doubling(), unit(half, half, norm), conv(half, BASES, 1)])

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        first, *others = (refine(x) for refine, x in zip(self.refine, levels, strict=True))
        return self.tower(sum((resize(x, first.shape[2:]) for x in others), first))


class Trunk(nn.Module):
    """Pictures to the bases, FCOS's outputs for P3 to P5, and its box tower's features."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = Dla()
        self.neck = Fpn(self.backbone.channels[1:], width)
        self.fcos, self.bases = FcosHead(width, classes, depth=4), Bases(width)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return self.heads(self.pyramid(pictures))

    def pyramid(self, pictures: Tensor) -> list[Tensor]:
        return self.neck(self.backbone(pictures)[1:])

    def heads(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs, features = self.fcos(levels)
        return channels_last(self.bases(levels)), *outputs, *map(channels_last, features)


class Blender(nn.Module):
    """N x 3 x 3 x C features around locations, and crops of the bases, to mask logits.

    The attention is a 3x3 convolution, computed only where it is needed.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = normal(conv(width, BASES * ATTENTION**2), std=0.01)

    def forward(self, patches: Tensor, crops: Tensor) -> tuple[Tensor, ...]:
        kernel = channels_last(self.attention.weight).flatten(1)
        attention = F.linear(patches.flatten(1), kernel, self.attention.bias)
        attention = resize(attention.reshape(-1, BASES, ATTENTION, ATTENTION), (MASK, MASK))
        return ((attention.softmax(1) * channels_first(crops)).sum(1),)


class BlendMask(Network):
    designs = {"blendmask-dla34": DESIGN}  # noqa: RUF012
    classifier = "trunk.fcos.classes.bias"

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__(name, design, categories)
        width, classes = design.width, len(categories)
        self.trunk, self.blend = Trunk(width, classes), Blender(width)
        semantic = tower(width, width // 2, 2, nn.BatchNorm2d)
        self.aids["semantic"] = semantic.append(normal(conv(width // 2, classes + 1, 1), std=0.01))

    def renames(self) -> Renames:
        return (
            (r"(base_layer|level[01]|bases\.\w+\.\d)\.conv\.", r"\1.0."),
            (r"(base_layer|level[01]|bases\.\w+\.\d)\.norm\.", r"\1.1."),
            (r"\.root\.norm", ".root.bn"),
            (r"^trunk\.bases", "basis_module"),
            (r"^aids\.semantic\.2", "basis_module.seg_head.6"),
            *((rf"^aids\.semantic\.{n}\.conv", f"basis_module.seg_head.{3 * n}") for n in (0, 1)),
            *(
                (rf"^aids\.semantic\.{n}\.norm", f"basis_module.seg_head.{3 * n + 1}")
                for n in (0, 1)
            ),
            (r"^blend\.attention", "top_layer"),
            *keys.FCOS,
            *keys.detectron2(first_level=3),
        )

    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances:
        bases, *outputs = (x[0] for x in run["trunk"](picture.pixels))
        passes = partial(self.passes, threshold=0.05)
        found = Locations.of(outputs[:3])
        boxes, scores, labels, rows = found.detect(passes, gates_by_centreness=True, most=100)
        kept = self.choose(clip(boxes, picture.size), scores, labels, wanted)
        patches = _patches(outputs[3:], found, rows[kept])
        (logits,) = by_rows(run["blend"], patches, _crops(bases, boxes[kept]))
        boxes = picture.to_original(clip(boxes[kept], picture.size))
        masks = paste(logits.sigmoid(), boxes, picture.original)
        return self.instances(labels[kept], scores[kept], {"visible": masks}, {"visible": boxes})

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        levels, targets = self.trunk.pyramid(batch.pictures), batch.targets
        found, positives, errors = [], [], []
        for (bases, *outputs), truth in zip(
            per_picture(self.trunk.heads(levels)), targets, strict=True
        ):
            boxes, locations = truth.boxes["visible"], Locations.of(outputs[:3])
            chosen = locations.assign(boxes, BREAKS)
            patches = _patches(outputs[3:], locations, chosen.rows)
            (logits,) = self.blend(patches, _crops(bases, boxes)[chosen.objects])
            objects = torch.arange(len(boxes), device=boxes.device)
            wanted = (truth.crops("visible", objects, boxes, MASK) >= 0.5).float()[chosen.objects]
            entropy = F.binary_cross_entropy_with_logits(logits.float(), wanted, reduction="none")
            errors.append(entropy.mean((1, 2)))
            found.append(locations)
            positives.append(chosen)
        weights = torch.cat([chosen.centreness for chosen in positives])
        mask = (torch.cat(errors) * weights).sum() / weights.sum().clamp(min=1e-6)
        semantic = self.aids["semantic"](levels[0]).float()
        classes = torch.stack([t.class_map(semantic.shape[2:]) for t in targets])
        return fcos_losses(found, positives, targets) | {
            "mask": self.design.mask_weights[0] * mask,
            "semantic": 0.3 * F.cross_entropy(semantic, classes),
        }


def _crops(bases: Tensor, boxes: Tensor) -> Tensor:
    return roi_align(bases, boxes / 4, MASK, samples=1)


def _patches(features: Sequence[Tensor], found: Locations, rows: Tensor) -> Tensor:
    """The 3 x 3 neighbourhood of each of these locations, with zeros past the edge."""
    patches = features[0].new_empty(len(rows), 3, 3, features[0].shape[-1], dtype=torch.float32)
    cells = (found.points[rows] / found.strides[rows]).long()
    around = torch.arange(-1, 2, device=rows.device)
    for level, x in enumerate(features):
        here = found.levels[rows] == level
        across, down = (
            cells[here, 0, None, None] + around,
            cells[here, 1, None, None] + around[:, None],
        )
        ys, xs = down.clamp(0, x.shape[0] - 1), across.clamp(0, x.shape[1] - 1)
        patches[here] = x[ys, xs].float() * ((ys == down) & (xs == across))[..., None]
    return patches
