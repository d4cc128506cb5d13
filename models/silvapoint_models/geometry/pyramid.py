"""The voxel pyramid that the default network runs on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from silvapoint_models.geometry.neighbours import child_table, nearest
from silvapoint_models.geometry.shape import describe
from silvapoint_models.geometry.voxels import FINEST_VOXEL, Voxels, coarsen

NEIGHBOURS = 12
# Above the network's levels more neighbours are kept, so that distant points, which differ from
# tile to tile, do not change the neighbours found at finer levels.
_COARSE_NEIGHBOURS = 32


@dataclass(frozen=True)
class Links:
    """For each of M targets, K sources to gather from."""

    index: np.ndarray  # (M, K) int32 rows of the sources
    source: np.ndarray  # (N, 3) float32
    target: np.ndarray  # (M, 3) float32
    offset_scale: np.ndarray  # (M,) float32 factor that brings offsets to unit scale


@dataclass(frozen=True)
class Level:
    """The M voxels of one size."""

    features: np.ndarray  # (M, 16) float32
    neighbours: Links
    parent: np.ndarray  # (M,) int32 rows of the level above
    upward: Links  # from the level above to these voxels


def build_pyramid(voxels: Voxels, depth: int) -> list[Level]:
    """``depth`` levels, finest first, each with voxels twice the size of the last."""
    stack, parents = [voxels], []
    while len(stack) <= depth or len(stack[-1]) > 1:
        coarser, parent = coarsen(stack[-1])
        stack.append(coarser)
        parents.append(parent)

    levels = []
    neighbours = np.zeros((1, 1), np.int32)
    for level in reversed(range(len(parents))):
        xyz, above, parent = stack[level].xyz, stack[level + 1].xyz, parents[level]
        children = child_table(parent)
        neighbours = nearest(
            xyz, parent, children, neighbours, NEIGHBOURS if level < depth else _COARSE_NEIGHBOURS
        )
        if level < depth:
            size = FINEST_VOXEL * 2**level
            features, offset_scale = describe(xyz, neighbours, size)
            upward = Links(children, xyz, above, np.full(len(above), 1 / size, np.float32))
            levels.append(
                Level(features, Links(neighbours, xyz, xyz, offset_scale), parent, upward)
            )
    return levels[::-1]


def _stack_rows(tables: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    return np.concatenate([table + start for table, start in zip(tables, starts, strict=True)])


def _stack_links(links: Sequence[Links]) -> Links:
    return Links(
        _stack_rows([link.index for link in links], [len(link.source) for link in links]),
        np.concatenate([link.source for link in links]),
        np.concatenate([link.target for link in links]),
        np.concatenate([link.offset_scale for link in links]),
    )


def stack_pyramids(pyramids: Sequence[list[Level]]) -> list[Level]:
    """One batch of pyramids with no links between them."""
    return [
        Level(
            np.concatenate([level.features for level in levels]),
            _stack_links([level.neighbours for level in levels]),
            _stack_rows(
                [level.parent for level in levels], [len(level.upward.target) for level in levels]
            ),
            _stack_links([level.upward for level in levels]),
        )
        for levels in zip(*pyramids, strict=True)
    ]
