"""PointNet++ (Qi et al. 2017) and PointNeXt (Qian et al. 2022), as points2SBL sizes them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from silvapoint_models.published.point_operators import (
    CloudBatch,
    farthest_points,
    gather,
    interpolate,
    neighbourhoods,
    perceptron,
    to_device_of,
)

DECIMATION = 4  # 8,192 points give 2,048, 512 and 128 centres


class _Abstraction(nn.Module):
    """A perceptron on each neighbour's features and offset, and the maximum over them."""

    def __init__(self, widths: Sequence[int], distance: bool) -> None:
        super().__init__()
        # The first layer is split, so that its larger part runs per point and not per link.
        self.features = nn.Linear(widths[0], widths[1], bias=False)
        self.offset, self.distance = (
            nn.Linear(4 if distance else 3, widths[1], bias=False),
            distance,
        )
        self.rest = nn.Sequential(nn.BatchNorm1d(widths[1]), nn.ReLU(True), perceptron(*widths[1:]))

    def forward(self, x: Tensor, rows: np.ndarray, offsets: np.ndarray) -> Tensor:
        if self.distance:
            offsets = np.dstack([offsets, np.linalg.norm(offsets, axis=2)])
        links = gather(self.features(x), rows) + self.offset(to_device_of(x, offsets))
        return self.rest(links.flatten(0, 1)).view(*rows.shape, -1).max(dim=1).values


class _InvertedResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = nn.Linear(4 * width, width, bias=False), nn.BatchNorm1d(width)
        self.layers = nn.Sequential(perceptron(width, 4 * width), *narrow)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.layers(x)).relu()


class _NextStage(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.lift, self.pool = perceptron(inputs, width, width), _Abstraction([width] * 3, True)
        self.blocks = nn.Sequential(*(_InvertedResidual(width) for _ in range(blocks)))

    def forward(self, x: Tensor, rows: np.ndarray, offsets: np.ndarray) -> Tensor:
        return self.blocks(self.pool(self.lift(x), rows, offsets))


class _Hierarchy(nn.Module):
    """Three stages down to fewer centres, and three-neighbour propagation back up."""

    def __init__(
        self,
        stages: list[nn.Module],
        widths: list[int],
        decoder: Sequence[Sequence[int]],
        neighbours: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.stages = nn.ModuleList(stages)
        self.decoder = nn.ModuleList()
        *skips, width = 7, *widths
        for layers, skip in zip(decoder, reversed(skips), strict=True):
            self.decoder.append(perceptron(width + skip, *layers))
            width = layers[-1]
        self.head = nn.Sequential(perceptron(width, width, dropout=dropout), nn.Linear(width, 2))

    def forward(self, clouds: CloudBatch, inputs: Tensor) -> Tensor:
        """Logits (M, 2) for the joined ``clouds``, in metres, and their ``inputs`` (M, 7)."""
        x, below = inputs, []
        for level, stage in enumerate(self.stages):
            below.append((clouds, x))
            centres = [xyz[farthest_points(xyz, max(len(xyz) // DECIMATION, 2))] for xyz in clouds]
            rows, offsets = neighbourhoods(clouds, centres, self.neighbours)
            clouds, x = centres, stage(x, rows, offsets * np.float32(16 / 2**level))
        for layers, (finer, skip) in zip(self.decoder, reversed(below), strict=True):
            clouds, x = finer, layers(torch.cat([interpolate(x, clouds, finer), skip], dim=1))
        return self.head(x)


def pointnet2(base: int = 64, neighbours: int = 32, dropout: float = 0.2) -> nn.Module:
    widths = [2 * base, 4 * base, 8 * base]
    stages: list[nn.Module] = [
        _Abstraction([inputs, width // 2, width // 2, width], False)
        for inputs, width in zip([7, *widths], widths, strict=False)
    ]
    decoder = [4 * base] * 2, [4 * base, 2 * base], [2 * base] * 3
    return _Hierarchy(stages, widths, decoder, neighbours, dropout)


def pointnext(
    base: int = 64, blocks: int = 2, neighbours: int = 32, dropout: float = 0.2
) -> nn.Module:
    widths = [base, 2 * base, 4 * base]
    stages: list[nn.Module] = [
        _NextStage(inputs, width, blocks)
        for inputs, width in zip([7, *widths], widths, strict=False)
    ]
    return _Hierarchy(stages, widths, ([2 * base] * 2, [base] * 2, [base] * 2), neighbours, dropout)
