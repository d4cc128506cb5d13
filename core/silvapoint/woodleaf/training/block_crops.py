"""Cut training blocks for the published networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from silvapoint.woodleaf.training.crops import Source, crop_centre, distorted, draw_example, thinned
from silvapoint.woodleaf.training.examples import Example
from silvapoint_models.architectures import Architecture
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.published.blocks import (
    COLUMN,
    Block,
    column_block,
    eigenfeatures,
    octant_block,
    octant_of,
)
from silvapoint_models.published.point_operators import farthest_points

FEWEST_POINTS = 64  # in a column; smaller ones are padded
PAPERS_POINTS = 8192


@dataclass(frozen=True)
class Labelled:
    block: Block
    wood: np.ndarray  # (N,) 1, 0, or -1 for unknown


def _one_per_voxel(xyz: np.ndarray, wood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    voxels, voxel = voxelise(xyz)
    labels = np.empty(len(voxels), np.int8)
    labels[voxel] = wood
    return voxels.xyz, labels


def draw_column(rng: np.random.Generator, example: Example, most: int) -> Labelled:
    xyz, wood = thinned(rng, example)
    centre = crop_centre(rng, example, xyz)
    near = np.flatnonzero(
        (np.abs(xyz[:, 0] - centre[0]) < 1.5 * COLUMN)
        & (np.abs(xyz[:, 1] - centre[1]) < 1.5 * COLUMN)
    )
    xyz = distorted(rng, xyz[near] - centre)
    inside = (np.abs(xyz[:, :2] - rng.uniform(-0.4, 0.4, 2) * COLUMN) < COLUMN / 2).all(axis=1)
    inside[np.square(xyz).sum(axis=1).argmin()] = True
    xyz, wood = _one_per_voxel(xyz[inside], wood[near[inside]])
    share = len(xyz) // -(-len(xyz) // most)  # as a column is dealt out when predicting
    rows = np.resize(rng.permutation(len(xyz))[:share], max(share, FEWEST_POINTS))
    return Labelled(column_block(xyz[rows], eigenfeatures(xyz, rows)), wood[rows])


def _octant(
    rng: np.random.Generator, example: Example, points: int
) -> tuple[np.ndarray, np.ndarray]:
    """At the paper's size one of a tree's eight octants; at a smaller one, as when predicting."""
    xyz, wood = thinned(rng, example)
    centre, enough = (
        crop_centre(rng, example, xyz),
        np.inf if points >= PAPERS_POINTS else 8 * points,
    )
    while len(xyz) > points:
        octant = octant_of(np.vstack([xyz, centre]))
        rows = np.flatnonzero(octant[:-1] == octant[-1])
        if not 0 < len(rows) < len(xyz):
            break
        xyz, wood = xyz.take(rows, axis=0), wood[rows]
        if len(xyz) <= enough:
            break
    return _one_per_voxel(distorted(rng, xyz - centre), wood)


def draw_octant(rng: np.random.Generator, example: Example, points: int) -> Labelled:
    xyz, wood = _octant(rng, example, points)
    while points < PAPERS_POINTS and len(xyz) > 2 * points:
        octant = octant_of(xyz)
        rows = octant == rng.choice(octant)
        xyz, wood = xyz[rows], wood[rows]
    rows = np.resize(rng.permutation(len(xyz)), points)
    unit = octant_block(xyz[rows]).xyz * np.float32(rng.uniform(0.8, 1.25)) + rng.uniform(
        -0.1, 0.1, 3
    ).astype(np.float32)
    return Labelled(Block(unit, unit), wood[rows])


def draw_blocks(
    rng: np.random.Generator, sources: Sequence[Source], architecture: Architecture, points: int
) -> list[Labelled]:
    """At least two blocks, which together hold at least ``points``."""
    draw, blocks = draw_octant if architecture.octants else draw_column, list[Labelled]()
    while len(blocks) < 2 or sum(len(own.wood) for own in blocks) < points:
        blocks.append(draw(rng, draw_example(rng, sources), architecture.points))
    return blocks


def sampled_shape(rng: np.random.Generator, xyz: np.ndarray, points: int) -> np.ndarray:
    """``points`` of ``xyz`` by farthest-point sampling, in the unit sphere."""
    xyz = xyz[rng.choice(len(xyz), min(len(xyz), 4 * points), replace=False)]
    return octant_block(xyz[np.resize(farthest_points(xyz, min(len(xyz), points)), points)]).xyz


def draw_shape(rng: np.random.Generator, example: Example, points: int) -> np.ndarray:
    """For pretraining: a whole object or tree, or at a small size the parts that it will label."""
    whole = points >= PAPERS_POINTS or example.kind
    xyz = (
        distorted(rng, example.xyz[:: 1 + len(example.xyz) // 200_000])
        if whole
        else _octant(rng, example, points)[0]
    )
    return sampled_shape(rng, xyz.astype(np.float32), points)
