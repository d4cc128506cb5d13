"""Sampling, grouping and interpolation for the point networks.

Indices are found on the CPU, from coordinates alone; only the gathers are differentiable.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from silvapoint_models.parallel import kernel

CloudBatch = Sequence[np.ndarray]  # each (N, 3) float32


@kernel
def farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """Rows (count,) of ``xyz`` (N, 3): the first, and then each the farthest from those before."""
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    chosen, gap = np.zeros(count, np.int64), np.full(len(xyz), np.inf, np.float32)
    order = gap.view(np.int32)  # the same order as the floats, and its maximum vectorises
    for turn in range(1, count):
        last, widest = chosen[turn - 1], np.int32(0)
        a, b, c = x[last], y[last], z[last]
        for row in range(len(gap)):
            gap[row] = min(gap[row], (x[row] - a) ** 2 + (y[row] - b) ** 2 + (z[row] - c) ** 2)
        for row in range(len(gap)):
            widest = max(widest, order[row])
        while order[chosen[turn]] != widest:
            chosen[turn] += 1
    return chosen


def nearest_in(
    sources: CloudBatch, targets: CloudBatch, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the M joined targets, the nearest joined sources in the same cloud.

    Returns rows and distances (M, count). In a cloud with too few points the nearest repeats.
    """
    rows, distances, start = [], [], 0
    for source, target in zip(sources, targets, strict=True):
        gap, near = KDTree(source, balanced_tree=False).query(target, range(1, count + 1))
        found = near < len(source)
        rows.append(start + np.where(found, near, near[:, :1]))
        distances.append(np.where(found, gap, gap[:, :1]))
        start += len(source)
    return np.concatenate(rows), np.concatenate(distances, dtype=np.float32)


def to_device_of(like: Tensor, values: np.ndarray) -> Tensor:
    """``values`` on the device of ``like``."""
    return torch.from_numpy(values).to(like.device)


def gather(values: Tensor, rows: np.ndarray) -> Tensor:
    """``values[rows]``, in the form whose gradient is quickest."""
    return values.index_select(0, to_device_of(values, rows.ravel())).view(*rows.shape, -1)


def neighbourhoods(
    sources: CloudBatch, centres: CloudBatch, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows (M, count) of each centre's nearest sources, and their offsets (M, count, 3)."""
    rows = nearest_in(sources, centres, count)[0]
    return rows, np.concatenate(sources)[rows] - np.concatenate(centres)[:, None]


def interpolate(values: Tensor, sources: CloudBatch, targets: CloudBatch) -> Tensor:
    """``values`` at the targets, from three sources each, by inverse squared distance."""
    rows, distances = nearest_in(sources, targets, 3)
    weights = 1 / (distances**2 + 1e-8)
    weights /= weights.sum(axis=1, keepdims=True)
    shares = to_device_of(values, weights).to(values.dtype)
    return nn.functional.embedding_bag(
        to_device_of(values, rows), values, mode="sum", per_sample_weights=shares
    )


def chamfer(first: Tensor, second: Tensor) -> Tensor:
    """Mean squared distance from each set (B, N, 3) to the other (B, M, 3), added both ways."""
    squares = (first[:, :, None] - second[:, None]).square().sum(dim=3)
    return squares.amin(dim=2).mean() + squares.amin(dim=1).mean()


def perceptron(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers, each with batch normalisation and a ReLU, on rows (M, C)."""
    layers: list[nn.Module] = []
    for inputs, width in pairwise(widths):
        layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Dropout(dropout))
