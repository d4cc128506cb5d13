"""Cut training blocks for the published networks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from silvapoint.woodleaf.training.crops import augmented, crop_centre, thinned
from silvapoint.woodleaf.training.examples import Example, ExamplePool, draw_example
from silvapoint_models.architectures import PublishedArchitecture
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.published.blocks import (
    COLUMN,
    FEWEST_POINTS,
    Block,
    column_block,
    eigenfeatures,
    octant_block,
    octant_of,
)
from silvapoint_models.published.point_operators import farthest_points

PAPERS_POINTS = 8192  # per block


@dataclass(frozen=True)
class LabelledBlock:
    block: Block
    wood: np.ndarray  # (N,) 1, 0, or -1 for unknown


def _one_per_voxel(xyz: np.ndarray, wood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    voxels, voxel = voxelise(xyz)
    labels = np.empty(len(voxels), np.int8)
    labels[voxel] = wood
    return voxels.xyz, labels


def draw_column(rng: np.random.Generator, example: Example, most: int) -> LabelledBlock:
    xyz, wood = thinned(rng, example)
    centre = crop_centre(rng, example, xyz)
    near = np.flatnonzero(
        (np.abs(xyz[:, 0] - centre[0]) < 1.5 * COLUMN)
        & (np.abs(xyz[:, 1] - centre[1]) < 1.5 * COLUMN)
    )
    xyz = augmented(rng, xyz[near] - centre)
    inside = (np.abs(xyz[:, :2] - rng.uniform(-0.4, 0.4, 2) * COLUMN) < COLUMN / 2).all(axis=1)
    inside[np.square(xyz).sum(axis=1).argmin()] = True
    xyz, wood = _one_per_voxel(xyz[inside], wood[near[inside]])
    share = len(xyz) // math.ceil(len(xyz) / most)  # as a column is split when predicting
    rows = np.resize(rng.permutation(len(xyz))[:share], max(share, FEWEST_POINTS))
    return LabelledBlock(column_block(xyz[rows], eigenfeatures(xyz, rows)), wood[rows])


def _octant(
    rng: np.random.Generator, example: Example, points: int
) -> tuple[np.ndarray, np.ndarray]:
    """At the paper's size one of a tree's eight octants; at a smaller one, as when predicting."""
    xyz, wood = thinned(rng, example)
    centre = crop_centre(rng, example, xyz)
    enough = np.inf if points >= PAPERS_POINTS else 8 * points
    while len(xyz) > points:
        octant = octant_of(np.vstack([xyz, centre]))
        rows = np.flatnonzero(octant[:-1] == octant[-1])
        if not 0 < len(rows) < len(xyz):
            break
        xyz, wood = xyz.take(rows, axis=0), wood[rows]
        if len(xyz) <= enough:
            break
    return _one_per_voxel(augmented(rng, xyz - centre), wood)


def draw_octant(rng: np.random.Generator, example: Example, points: int) -> LabelledBlock:
    xyz, wood = _octant(rng, example, points)
    while points < PAPERS_POINTS and len(xyz) > 2 * points:
        octant = octant_of(xyz)
        rows = octant == rng.choice(octant)
        xyz, wood = xyz[rows], wood[rows]
    rows = np.resize(rng.permutation(len(xyz)), points)
    scale = np.float32(rng.uniform(0.8, 1.25))
    shift = rng.uniform(-0.1, 0.1, 3).astype(np.float32)
    unit = octant_block(xyz[rows]).xyz * scale + shift
    return LabelledBlock(Block(unit, unit), wood[rows])


def draw_blocks(
    rng: np.random.Generator,
    pools: Sequence[ExamplePool],
    architecture: PublishedArchitecture,
    points: int,
) -> list[LabelledBlock]:
    """At least two blocks, which together hold at least ``points``."""
    draw = draw_octant if architecture.octants else draw_column
    blocks: list[LabelledBlock] = []
    while len(blocks) < 2 or sum(len(block.wood) for block in blocks) < points:
        blocks.append(draw(rng, draw_example(rng, pools), architecture.points))
    return blocks


def sampled_shape(rng: np.random.Generator, xyz: np.ndarray, points: int) -> np.ndarray:
    """``points`` of ``xyz`` by farthest-point sampling, in the unit sphere."""
    xyz = xyz[rng.choice(len(xyz), min(len(xyz), 4 * points), replace=False)]
    return octant_block(xyz[np.resize(farthest_points(xyz, min(len(xyz), points)), points)]).xyz


def draw_shape(rng: np.random.Generator, example: Example, points: int) -> np.ndarray:
    """For pretraining: a whole object or tree, or at a small size the parts that it will label."""
    if points >= PAPERS_POINTS or example.category:
        xyz = augmented(rng, example.xyz[:: 1 + len(example.xyz) // 200_000])
    else:
        xyz, _ = _octant(rng, example, points)
    return sampled_shape(rng, xyz.astype(np.float32), points)
