"""Post-norm transformer layers that add positions to queries and keys, but not to values."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """B x N x C attends to B x M x C."""
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.q_proj(query), self.k_proj(key), self.v_proj(value))
        )
        return self.out_proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def attend_to_self(self, x: Tensor, position: Tensor) -> Tensor:
        placed = x + position
        return self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.final_layer_norm(x + self.fc2(F.relu(self.fc1(x))))

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        return self.feed_forward(self.attend_to_self(x, position))


class DecoderLayer(EncoderLayer):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__(width, heads, hidden)
        self.encoder_attn = Attention(width, heads)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)

    def forward(  # type: ignore[override]
        self, x: Tensor, position: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        x = self.attend_to_self(x, position)
        x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + position, keys, values))
        return self.feed_forward(x)


def sine_positions(rows: int, columns: int, width: int) -> Tensor:
    """Codes for a grid's cells, (rows * columns) x width: the row's half, then the column's."""
    frequency = 10_000 ** -(torch.arange(0, width // 2, 2) / (width // 2))

    def codes(count: int) -> Tensor:
        angle = torch.arange(1, count + 1)[:, None] * (2 * math.pi / count) * frequency
        return torch.stack([angle.sin(), angle.cos()], -1).flatten(1)

    down, across = codes(rows)[:, None], codes(columns)[None]
    return torch.cat(torch.broadcast_tensors(down, across), -1).flatten(0, 1)
