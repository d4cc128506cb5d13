"""A flat Point Transformer (Zhao et al. 2021), as points2SBL uses it: no downsampling."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from silvapoint_models.published.point_operators import (
    CloudBatch,
    gather,
    neighbourhoods,
    to_device_of,
)

_OFFSET_SCALE = 10.0  # per metre
_ROWS = 96  # at a time when predicting, so that their links stay in the processor's cache


def _two_layers(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )


class VectorAttention(nn.Module):
    """Each channel is a softmax-weighted sum of the neighbours' values and encoded positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.position_in, self.position_out = nn.Linear(3, width), nn.Linear(width, width)
        self.weigh_in, self.weigh_out = nn.Linear(width, width), nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, rows: np.ndarray, offsets: Tensor) -> Tensor:
        """``x`` (M, C), with the neighbours' ``rows`` (M, K) and ``offsets`` (M, K, 3)."""
        query, key, value = self.project(x).chunk(3, dim=1)
        # The first weighing layer is linear in query - key + position, so it is applied to each
        # separately: to the first two once per point instead of once per link.
        matrix = self.weigh_in.weight
        query = self.weigh_in(query + self.position_out.bias)
        keys_and_values = torch.cat([-linear(key, matrix), value + self.position_out.bias], dim=1)
        encode = torch.cat([matrix @ self.position_out.weight, self.position_out.weight])
        step = len(x) if torch.is_grad_enabled() else 64 * _ROWS if x.is_cuda else _ROWS
        parts = []
        for start in range(0, len(x), step):
            chunk = slice(start, start + step)
            hidden = self.position_in(offsets[chunk]).relu_().flatten(0, 1)
            links = torch.addmm(
                gather(keys_and_values, rows[chunk]).flatten(0, 1), hidden, encode.T
            )
            relation, values = links.view(*rows[chunk].shape, -1).chunk(2, dim=2)
            weights = self.weigh_out((relation + query[chunk, None]).relu_()).softmax(dim=1)
            parts.append((weights * values).sum(dim=1))
        return self.out(torch.cat(parts))


class _AttentionBlock(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attention = VectorAttention(width)
        self.mix = _two_layers(width, 4 * width, width, dropout)
        self.before_attention, self.before_mix = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, rows: np.ndarray, offsets: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.before_attention(x), rows, offsets))
        return x + self.dropout(self.mix(self.before_mix(x)))


class PointTransformer(nn.Module):
    def __init__(
        self, width: int = 128, blocks: int = 6, neighbours: int = 24, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.neighbours, self.stem = neighbours, _two_layers(7, width, width)
        self.blocks = nn.ModuleList(_AttentionBlock(width, dropout) for _ in range(blocks))
        self.head = nn.Sequential(nn.LayerNorm(width), _two_layers(width, width, 2, dropout))

    def forward(self, clouds: CloudBatch, inputs: Tensor) -> Tensor:
        """Logits (M, 2) for the joined ``clouds``, in metres, and their ``inputs`` (M, 7)."""
        rows, offsets = neighbourhoods(clouds, clouds, self.neighbours)
        x, scaled = self.stem(inputs), to_device_of(inputs, offsets * np.float32(_OFFSET_SCALE))
        for block in self.blocks:
            x = block(x, rows, scaled)
        return self.head(x)
