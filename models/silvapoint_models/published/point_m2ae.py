"""Point-M2AE (Zhang et al. 2022) with the wood-leaf head of Mun et al. (arXiv:2607.06948).

CloudBatch are centred and scaled to the unit sphere, and have at least as many points as centres.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from silvapoint_models.published.point_operators import (
    CloudBatch,
    chamfer,
    farthest_points,
    gather,
    interpolate,
    neighbourhoods,
    perceptron,
    to_device_of,
)

MASK_RATIO = 0.8


@dataclass(frozen=True)
class M2AESize:
    """The paper's by default. Triples run from the finest scale to the coarsest."""

    points: int = 8192
    centres: tuple[int, ...] = (512, 256, 64)
    groups: tuple[int, ...] = (16, 8, 8)
    widths: tuple[int, ...] = (96, 192, 384)
    radii: tuple[float, ...] = (0.32, 0.64, 1.28)
    depth: int = 5
    heads: int = 6
    stem: int = 128
    propagation: tuple[int, ...] = (1536, 1024)
    head: tuple[int, ...] = (1024, 512, 256)
    dropout: float = 0.5
    drop_path: float = 0.1


@dataclass(frozen=True)
class PatchScale:
    """G patches in each of B clouds."""

    centres: list[np.ndarray]  # B of (G, 3)
    rows: np.ndarray  # (B * G, K) members, among the scale below
    offsets: np.ndarray  # (B * G, K, 3)


def scales_of(clouds: CloudBatch, size: M2AESize) -> list[PatchScale]:
    """CloudBatch larger than in training get more patches, and larger ones, in equal measure."""
    growth, scales = max(min(map(len, clouds)) / size.points, 1) ** 0.5, list[PatchScale]()
    for count, group in zip(size.centres, size.groups, strict=True):
        centres = [cloud[farthest_points(cloud, round(count * growth))] for cloud in clouds]
        members = group if scales else round(group * growth)
        scales.append(PatchScale(centres, *neighbourhoods(clouds, centres, members)))
        clouds = centres
    return scales


def draw_visibility(scales: list[PatchScale], rng: np.random.Generator) -> list[np.ndarray]:
    """Which patches (B, G) stay at each scale: a fifth of the coarsest, and their members."""
    clouds, count = len(scales[-1].centres), len(scales[-1].centres[0])
    visible = [rng.random((clouds, count)).argsort(axis=1) >= int(MASK_RATIO * count)]
    for finer, coarser in zip(scales[-2::-1], scales[:0:-1], strict=True):
        needed = np.zeros(len(finer.rows), bool)
        needed[coarser.rows[visible[0].ravel()]] = True
        visible.insert(0, needed.reshape(clouds, -1))
    return visible


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class _Tokens(nn.Module):
    """A small PointNet that turns each patch's members (P, K, C) into a token."""

    def __init__(self, inputs: int, hidden: int, middle: int, late: int, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(perceptron(inputs, hidden), nn.Linear(hidden, middle))
        self.second = nn.Sequential(perceptron(2 * middle, late), nn.Linear(late, width))

    def forward(self, members: Tensor) -> Tensor:
        shape = *members.shape[:2], -1
        x = self.first(members.flatten(0, 1)).view(shape)
        x = torch.cat([x.max(dim=1, keepdim=True).values.expand_as(x), x], dim=2)
        return self.second(x.flatten(0, 1)).view(shape).max(dim=1).values


class _TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.heads, self.drop_path = heads, drop_path
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.out = nn.Linear(width, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), _two_layers(width, 4 * width, width))

    def _stochastic_depth(self, x: Tensor) -> Tensor:
        return x * nn.functional.dropout(x.new_ones(len(x), 1, 1), self.drop_path, self.training)

    def forward(self, x: Tensor, allowed: Tensor | None) -> Tensor:
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(parts[0], parts[1], parts[2], allowed)
        x = x + self._stochastic_depth(self.out(attended.transpose(1, 2).flatten(2)))
        return x + self._stochastic_depth(self.mix(x))


class _Transformer(nn.Module):
    def __init__(self, width: int, heads: int, drop_paths: np.ndarray) -> None:
        super().__init__()
        self.position, self.norm = _two_layers(3, width, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            _TransformerBlock(width, heads, float(rate)) for rate in drop_paths
        )

    def forward(
        self, x: Tensor, scale: PatchScale, radius: float = 0, visible: np.ndarray | None = None
    ) -> Tensor:
        """Tokens (B * G, C) attend to the visible ones within ``radius``, or without one to all."""
        centres, allowed = to_device_of(x, np.array(scale.centres)), None
        x, position = x.view(*centres.shape[:2], -1), self.position(centres)
        if radius:
            allowed = (torch.cdist(centres, centres) < radius)[:, None]
            if visible is not None:
                itself = torch.eye(x.shape[1], dtype=torch.bool, device=x.device)
                allowed = allowed & to_device_of(x, visible)[:, None, None] | itself
        for block in self.blocks:
            x = block(x + position, allowed)
        return self.norm(x).flatten(0, 1)


class M2AEEncoder(nn.Module):
    def __init__(self, size: M2AESize) -> None:
        super().__init__()
        stem, widths, self.size = size.stem, size.widths, size
        self.tokens = nn.ModuleList([_Tokens(3, stem, 2 * stem, 4 * stem, widths[0])])
        self.tokens += [_Tokens(a, a, a, b, b) for a, b in pairwise(widths)]
        rates = np.linspace(0, size.drop_path, 3 * size.depth).reshape(3, -1)
        self.stages = nn.ModuleList(
            map(_Transformer, widths, [size.heads] * 3, rates, strict=False)
        )

    def forward(
        self, scales: list[PatchScale], visible: list[np.ndarray] | None = None
    ) -> list[Tensor]:
        """The tokens (B * G, C) of each scale."""
        found: list[Tensor] = []
        for level, scale in enumerate(scales):
            members = (
                gather(found[-1], scale.rows)
                if found
                else to_device_of(next(self.parameters()), scale.offsets)
            )
            seen = visible[level] if visible else None
            found.append(
                self.stages[level](self.tokens[level](members), scale, self.size.radii[level], seen)
            )
        return found


class M2AESegmenter(nn.Module):
    def __init__(self, size: M2AESize) -> None:
        super().__init__()
        self.encoder, joined = M2AEEncoder(size), 3 * size.propagation[-1]
        self.propagate = nn.ModuleList(
            perceptron(3 + width, *size.propagation) for width in size.widths
        )
        # One layer on each point's features and its cloud's, with the latter's part done once.
        self.local, self.overall = (nn.Linear(joined, size.head[0], bias=False) for _ in range(2))
        first = nn.BatchNorm1d(size.head[0]), nn.ReLU(), nn.Dropout(size.dropout)
        self.head = nn.Sequential(*first, perceptron(*size.head), nn.Linear(size.head[-1], 2))

    def forward(self, clouds: CloudBatch, inputs: Tensor) -> Tensor:
        """Logits (M, 2) for the joined ``clouds``; ``inputs`` (M, 3) are the same points."""
        scales = scales_of(clouds, self.encoder.size)
        x = torch.cat(
            [
                layers(torch.cat([inputs, interpolate(tokens, scale.centres, clouds)], dim=1))
                for layers, tokens, scale in zip(
                    self.propagate, self.encoder(scales), scales, strict=True
                )
            ],
            dim=1,
        )
        counts = [len(cloud) for cloud in clouds]
        pooled = torch.stack(
            [part.max(dim=0).values + part.mean(dim=0) for part in x.split(counts)]
        )
        return self.head(
            self.local(x) + gather(self.overall(pooled), np.repeat(np.arange(len(counts)), counts))
        )


class M2AEAutoencoder(nn.Module):
    def __init__(self, size: M2AESize) -> None:
        super().__init__()
        middle, coarse = size.widths[1:]
        self.encoder, self.blank = M2AEEncoder(size), nn.Parameter(0.02 * torch.randn(coarse))
        self.coarse, self.middle = (
            _Transformer(width, size.heads, np.zeros(1)) for width in (coarse, middle)
        )
        self.propagate = perceptron(coarse + middle, 4 * middle, middle)
        self.rebuild = nn.Linear(middle, 3 * size.groups[1])

    def forward(self, clouds: CloudBatch, rng: np.random.Generator) -> Tensor:
        """The Chamfer loss of rebuilding the hidden patches of the middle scale."""
        scales = scales_of(clouds, self.encoder.size)
        visible = draw_visibility(scales, rng)
        _, middle, coarse = self.encoder(scales, visible)
        in_middle, in_coarse = (to_device_of(middle, mask.reshape(-1, 1)) for mask in visible[1:])
        coarse = self.coarse(torch.where(in_coarse, coarse, self.blank), scales[2])
        spread = interpolate(coarse, scales[2].centres, scales[1].centres)
        x = self.middle(self.propagate(torch.cat([spread, middle * in_middle], dim=1)), scales[1])
        hidden = np.flatnonzero(~visible[1])
        rebuilt = self.rebuild(gather(x, hidden)).view(len(hidden), -1, 3)
        return chamfer(rebuilt, to_device_of(x, scales[1].offsets[hidden]))
