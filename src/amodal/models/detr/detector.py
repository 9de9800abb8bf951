"""DETR (Carion et al., 2020): a ResNet, a transformer, and one box and class per query."""

import re
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from amodal.nn.resnet import ResNet
from amodal.nn.transformer import DecoderLayer, EncoderLayer

STRIDE = 32
WIDTH = 256
_RENAMED = {
    r"model\.backbone\.conv_encoder\.model": "backbone",
    r"model\.input_projection": "project",
    r"model\.query_position_embeddings\.weight": "query_positions",
    r"model\.decoder\.layernorm": "norm",
    r"model\.(encoder|decoder)\.layers": r"\1",
    r"class_labels_classifier": "classify",
    r"bbox_predictor\.layers\.2": "locate.4",
    r"bbox_predictor\.layers\.1": "locate.2",
    r"bbox_predictor\.layers\.0": "locate.0",
}


class Detected(NamedTuple):
    logits: Tensor  # B x 100 x 92, by COCO category id; the last is "no object"
    boxes: Tensor  # B x 100 x 4: centre and size, as shares of the picture
    queries: Tensor  # B x 100 x 256
    maps: tuple[Tensor, Tensor, Tensor, Tensor]  # C2, C3, C4 and the encoder's output


class Detr(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = ResNet()
        self.project = nn.Conv2d(self.backbone.channels[-1], WIDTH, 1)
        self.encoder = nn.ModuleList(EncoderLayer(WIDTH, 8, 2048) for _ in range(6))
        self.decoder = nn.ModuleList(DecoderLayer(WIDTH, 8, 2048) for _ in range(6))
        self.query_positions = nn.Parameter(torch.empty(100, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.classify = nn.Linear(WIDTH, 92)
        self.locate = nn.Sequential(
            *(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()),
            nn.Linear(WIDTH, 4),
        )
        for name, levels in (("mean", (0.485, 0.456, 0.406)), ("std", (0.229, 0.224, 0.225))):
            self.register_buffer(name, 255 * torch.tensor(levels, device="cpu"), persistent=False)

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Tensor]) -> Self:
        """Build a frozen detector from the tensors of `facebook/detr-resnet-50`."""
        state = {}
        for name, tensor in checkpoint.items():
            for theirs, ours in _RENAMED.items():
                name = re.sub(f"^{theirs}", ours, name)
            if not name.endswith("num_batches_tracked"):
                state[name] = tensor
        with torch.device("meta"):
            detector = cls()
        detector.load_state_dict(state, assign=True)
        return detector.requires_grad_(False).eval()

    def forward(self, pictures: Tensor, positions: Tensor) -> Detected:
        """Take B x H x W x 3 RGB bytes, and the `sine_positions` of their 32-pixel cells."""
        c2, c3, c4, c5 = self.backbone(self.normalised(pictures))
        return self.attend(c2, c3, c4, self.project(c5), positions)

    def normalised(self, pictures: Tensor) -> Tensor:
        return ((pictures.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2)

    def attend(
        self, c2: Tensor, c3: Tensor, c4: Tensor, cells: Tensor, positions: Tensor
    ) -> Detected:
        """The transformer. It reads `cells`, and passes the finer maps on."""
        memory = cells.flatten(2).transpose(1, 2)
        for layer in self.encoder:
            memory = layer(memory, positions)
        keys = memory + positions
        queries = torch.zeros_like(self.query_positions).expand(cells.shape[0], -1, -1)
        for layer in self.decoder:
            queries = layer(queries, self.query_positions, keys, memory)
        queries = self.norm(queries)
        encoded = memory.transpose(1, 2).reshape_as(cells)
        boxes = self.locate(queries).sigmoid()
        return Detected(self.classify(queries), boxes, queries, (c2, c3, c4, encoded))
