"""The trained part of `detr-r50`: visible, amodal and embedding heads on frozen features."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.models.detr.windows import MARGIN, NEAR, WIDE
from amodal.nn.losses import contrastive_loss, mask_loss

FEATURES = {"c2": (256, 24), "c3": (512, 64), "c4": (1024, 96), "encoded": (256, 128)}
EMBEDDING = 64


class Projection(nn.Module):
    """A feature map's whitened principal components. They are fitted once and never trained,
    so that training can store pooled features and run the detector once for each view."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(outputs, inputs, 1, 1))
        self.register_buffer("bias", torch.zeros(outputs))

    def fit(self, samples: Tensor) -> None:
        """Take N x C samples. The last output is constant: it tells picture from padding."""
        variances, axes = torch.linalg.eigh(samples.double().T.cov())
        kept = len(self.bias) - 1
        axes = (axes[:, -kept:] / (variances[-kept:] + 1e-4 * variances[-1]).sqrt()).T.float()
        self.weight[:-1, :, 0, 0], self.bias[:-1] = axes, -axes @ samples.mean(0)
        self.bias[-1] = 2

    def forward(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.weight, self.bias)


class Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class Block(nn.Module):
    """A residual convolution, its input scaled and shifted by which object is wanted."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.steer = nn.Linear(128, 2 * width)
        self.conv = Conv(width, width, dilation=dilation)
        nn.init.zeros_(self.steer.weight)

    def forward(self, x: Tensor, wanted: Tensor) -> Tensor:
        scale, shift = self.steer(wanted)[:, :, None, None].chunk(2, 1)
        return x + self.conv(x * (1 + scale) + shift)


class Predicted(NamedTuple):
    visible: Tensor  # N x 56 x 56 logits, in the near window
    hidden: Tensor  # N x 24 x 24 logits of the part that does not show, in the wide window
    quality: Tensor  # N logits of the visible mask's IoU with the truth
    embeddings: Tensor  # N x 64, of unit length


class Heads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(Projection(*sizes) for sizes in FEATURES.values())
        c2, c3, c4, encoded = (outputs for _, outputs in FEATURES.values())
        self.wanted = nn.Sequential(nn.Linear(256 + 2, 128), nn.ReLU())
        self.enter = Conv(c3 + c4, 64, kernel=1)
        self.place = nn.Parameter(torch.zeros(1, 64, WIDE, WIDE))
        self.detail = Block(64)
        self.down = Conv(64 + encoded, 128, kernel=1)
        self.context = nn.ModuleList(Block(128, dilation) for dilation in (1, 2, 3, 1))
        self.up = Conv(128, 64, kernel=1)
        self.merge = nn.ModuleList(Block(64) for _ in range(2))

        self.near = nn.Sequential(Conv(64, 64), nn.Conv2d(64, 32, 1))
        self.edges = nn.Conv2d(c2, 32, 1)
        self.visible = nn.Sequential(nn.ReLU(), Conv(32, 32), nn.Conv2d(32, 1, 1))
        self.sketch = nn.Conv2d(64, 1, 1)
        self.hidden = nn.Sequential(Conv(64, 32), nn.Conv2d(32, 1, 1))
        self.quality = nn.Sequential(nn.Linear(128 + 128 + 2, 64), nn.ReLU(), nn.Linear(64, 1))
        self.texture = Conv(c2 + c3 + c4, 192, kernel=1)
        self.embed = nn.Sequential(nn.BatchNorm1d(192), nn.Linear(192, EMBEDDING))
        # Start from the truth that a window's middle is special, and that little is hidden.
        steps = torch.linspace(-2, 2, WIDE)
        distance = torch.maximum(steps.abs()[:, None], steps.abs())
        with torch.no_grad():
            self.place[0, :8] = torch.stack([(distance < k / 4).float() for k in range(1, 9)])
            self.place[0, 8], self.place[0, 9] = steps / 2, steps[:, None] / 2
            self.hidden.get_parameter("1.bias").fill_(-3)

    def forward(
        self, c2: Tensor, c3: Tensor, c4: Tensor, encoded: Tensor, queries: Tensor
    ) -> Predicted:
        """Take N objects' pooled features, and their queries followed by their windows' sizes."""
        wanted = self.wanted(queries)
        pooled = torch.cat([c3, c4], 1)
        x = self.detail(self.enter(pooled) + self.place, wanted)
        coarse = self.down(torch.cat([F.avg_pool2d(x, 2), encoded], 1))
        for block in self.context:
            coarse = block(coarse, wanted)
        x = x + _enlarged(self.up(coarse), 2)
        for block in self.merge:
            x = block(x, wanted)

        near = _near(x)
        fine = _enlarged(self.near(near), 4) + self.edges(c2)
        visible = self.visible(fine) + _enlarged(self.sketch(near), 4)

        shown = visible.detach().sigmoid()
        area = _mean(shown)
        sureness = _mean(shown * shown) / (area + 1e-3)
        summary = torch.cat([_mean(coarse), wanted, area, 4 * sureness - 3], 1)

        weight = F.avg_pool2d(shown, 4).square() + 1e-4
        texture = self.texture(torch.cat([F.avg_pool2d(c2, 4), _near(pooled)], 1))
        look = _mean(texture * weight) / _mean(weight)
        embeddings = F.normalize(self.embed(look), dim=1)
        return Predicted(
            visible[:, 0], self.hidden(x)[:, 0], self.quality(summary)[:, 0], embeddings
        )

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Take a batch of `examples`."""
        predicted = self(*(batch[name] for name in (*FEATURES, "queries")))
        visible, hidden, quality, embeddings = (x.float() for x in predicted)
        with torch.autocast(visible.device.type, enabled=False):
            shown = visible > 0
            shared = (shown * batch["visible"]).sum((1, 2))
            iou = shared / (shown.sum((1, 2)) + batch["area"] - shared).clamp(min=1)
            # Hidden pixels are rare: they have a loss of their own, and count double in it.
            weight = batch["known"] * (1 + batch["hidden"])
            return {
                "visible": 2 * mask_loss(visible, batch["visible"]),
                "hidden": 1.5 * mask_loss(hidden, batch["hidden"], weight),
                "quality": F.binary_cross_entropy_with_logits(quality, iou.clamp(max=1)),
                "embedding": 0.3 * contrastive_loss(embeddings, batch["ids"]),
            }


def _near(x: Tensor) -> Tensor:
    return x[:, :, MARGIN : MARGIN + NEAR, MARGIN : MARGIN + NEAR]


def _mean(x: Tensor) -> Tensor:
    """Over each map. Unlike that of `mean`, this gradient keeps the fast memory layout."""
    return F.avg_pool2d(x, (int(x.shape[2]), int(x.shape[3]))).flatten(1)


def _enlarged(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")
