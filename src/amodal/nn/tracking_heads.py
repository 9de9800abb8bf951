"""The embedding heads of QDTrack and MaskTrack R-CNN, and their losses on a pair of frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodal.nn.layers import channels_first, group_norm, hidden, normal, tower
from amodal.nn.roi_heads import BOX_CROP


class EmbeddingHead(nn.Module):
    """N x 7 x 7 x C crops to embeddings. QDTrack's is `convolutional`; MaskTrack R-CNN's is not."""

    def __init__(self, width: int, convolutional: bool) -> None:
        super().__init__()
        self.convs = tower(width, width, 4 * convolutional, group_norm)
        self.hidden = hidden(width * BOX_CROP**2, 4 * width)
        self.embed = normal(nn.Linear(4 * width, width if convolutional else 4 * width), std=0.01)
        if not convolutional:
            normal(self.hidden, std=0.01)

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        return (self.embed(F.relu(self.hidden(self.convs(channels_first(crops)).flatten(1)))),)


def quasi_dense_losses(keys: Tensor, references: Tensor, same: Tensor) -> dict[str, Tensor]:
    """Of N and M embeddings, and N x M truths. Without a positive pair both losses are zero."""
    products = _products(keys, references)[same.any(1)]
    positive, far = same[same.any(1)], torch.finfo(torch.float32).min / 4
    pulls = (-products).masked_fill(~positive, far).logsumexp(1)
    pushes = products.clamp(max=80).masked_fill(positive, far).logsumexp(1)
    embedding = F.softplus(pulls + pushes).sum() / max(len(products), 1)

    cosines = _products(F.normalize(keys.float()), F.normalize(references.float()))
    errors = ((cosines - 0.3 * ~same).clamp(0, 1) - same.float()) ** 2
    hardest = errors[~same].topk(int(torch.minimum(3 * same.sum(), (~same).sum()))).values
    kept = torch.cat([errors[same], hardest])
    return {"embedding": 0.25 * embedding, "cosine": kept.sum() / max(len(kept), 1)}


def mask_track_losses(keys: Tensor, references: Tensor, same: Tensor) -> dict[str, Tensor]:
    """Each key picks its object among the references, or else a first column that means "new"."""
    logits = F.pad(_products(keys, references), (1, 0))
    wanted = F.pad(same.long(), (1, 0)).argmax(1)
    return {"match": F.cross_entropy(logits, wanted, reduction="sum") / max(len(keys), 1)}


def _products(a: Tensor, b: Tensor) -> Tensor:
    with torch.autocast(a.device.type, enabled=False):
        return a.float() @ b.float().T
