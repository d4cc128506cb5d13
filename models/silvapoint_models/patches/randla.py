"""The RandLA-Net encoder (Hu et al. 2020), at the size of PureForest's lidar baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

WIDTHS = (32, 128, 256, 512)
POINT_FEATURES, NEIGHBOURS, DECIMATION = 9, 16, 4
_POSITION_FEATURES = 10  # of an edge: both its ends, their difference and its length
_LEAKY_SLOPE = 0.2


@dataclass(frozen=True)
class RandLALevel:
    """The M points of several clouds at one density."""

    xyz: Tensor  # (M, 3)
    neighbours: Tensor  # (M, 16), each within its own cloud
    kept: Tensor  # the rows that go on to the next level
    kept_counts: list[int]  # per cloud


def levels_of(clouds: Sequence[np.ndarray], device: str) -> list[RandLALevel]:
    """``clouds`` are (N, 3) in random order, so that their first quarter is a random draw."""
    levels = []
    for _ in WIDTHS:
        neighbours, kept, start = [], [], 0
        for xyz in clouds:
            near = KDTree(xyz, balanced_tree=False).query(xyz, NEIGHBOURS)[1]
            neighbours.append(start + np.where(near < len(xyz), near, near[:, :1]))
            kept.append(start + np.arange(max(len(xyz) // DECIMATION, 2)))
            start += len(xyz)
        counts = [len(rows) for rows in kept]
        tensors = (
            torch.from_numpy(np.concatenate(arrays)) for arrays in (clouds, neighbours, kept)
        )
        all_xyz, all_neighbours, all_kept = (tensor.to(device) for tensor in tensors)
        levels.append(RandLALevel(all_xyz, all_neighbours, all_kept, counts))
        clouds = [xyz[:count] for xyz, count in zip(clouds, counts, strict=True)]
    return levels


def shared_mlp(inputs: int, width: int, activate: bool = True) -> nn.Sequential:
    """A linear layer with batch normalisation, applied to each row."""
    parts = nn.Sequential(
        nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width, eps=1e-6, momentum=0.01)
    )
    return parts.append(nn.LeakyReLU(_LEAKY_SLOPE, inplace=True)) if activate else parts


class _AttentivePooling(nn.Module):
    """Attentive pooling of the neighbours' features and positions; it doubles the width."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.position = shared_mlp(_POSITION_FEATURES, inputs)
        self.attention = nn.Linear(2 * inputs, 2 * inputs, bias=False)
        self.mix = shared_mlp(2 * inputs, 2 * inputs)

    def forward(self, x: Tensor, others: Tensor, geometry: Tensor) -> Tensor:
        edges = torch.cat([x.index_select(0, others), self.position(geometry)], dim=1)
        edges = edges.view(NEIGHBOURS, len(x), -1)
        return self.mix((self.attention(edges).softmax(dim=0) * edges).sum(dim=0))


class _DilatedResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.narrow = shared_mlp(inputs, width // 8)
        self.shortcut = shared_mlp(inputs, width, activate=False)
        self.first, self.second = _AttentivePooling(width // 8), _AttentivePooling(width // 4)
        self.widen = shared_mlp(width // 2, width, activate=False)

    def forward(self, x: Tensor, level: RandLALevel) -> Tensor:
        # Edges are ordered by rank first, so that sums over neighbours run along whole rows.
        others = level.neighbours.T.flatten()
        here, there = level.xyz.repeat(NEIGHBOURS, 1), level.xyz.index_select(0, others)
        step = there - here
        geometry = torch.cat([here, there, step, step.norm(dim=1, keepdim=True)], dim=1)
        mixed = self.second(self.first(self.narrow(x), others, geometry), others, geometry)
        return nn.functional.leaky_relu(self.widen(mixed) + self.shortcut(x), _LEAKY_SLOPE)


class RandLAEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(POINT_FEATURES, 32)
        self.blocks = nn.ModuleList(
            map(_DilatedResidualBlock, (32, *WIDTHS[:-1]), WIDTHS, strict=True)
        )

    def forward(self, features: Tensor, levels: Sequence[RandLALevel]) -> Tensor:
        """Each cloud's features (B, 512), from those of all their points (M, 9)."""
        x = self.stem(features)
        for block, level in zip(self.blocks, levels, strict=True):
            x = block(x, level).index_select(0, level.kept)
        clouds = x.split(levels[-1].kept_counts)
        return torch.stack([cloud.mean(dim=0) + cloud.amax(dim=0) for cloud in clouds])
