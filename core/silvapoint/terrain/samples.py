"""Choose the lowest points of columns that are samples of the ground.

Where the lowest points form a smooth sheet with nothing solid below it, they are seeds, and the
ground grows from them over the lowest points that continue it. The underside of a crown is too
rough to start such a sheet, and stem feet do not cover an area.

The limits are empirical. ``benchmarks/ground.py`` measures their effect.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from silvapoint.terrain.cells import COLUMN_SIDE, Cells
from silvapoint.terrain.columns import columns_of, upright
from silvapoint.terrain.planes import fit_planes
from silvapoint_models.parallel import core_count

COARSE_SIDE = 1.0  # metres; finds the soil between plants where narrow columns do not
STEEPEST = np.tan(np.radians(55))  # steeper ground is left to the search for banks
FEWEST_SAMPLES = 10

# A seed and its neighbours, with lengths in metres.
PATCH_POINTS = 16
ROUGHNESS_PER_BREADTH = 0.07
ROUGHNESS_LIMITS = (0.02, 0.1)
SEED_RESIDUAL, SEED_RESIDUAL_PER_ROUGHNESS = 0.01, 1.5
LEAST_BREADTH_PER_SIDE = 0.7  # less is a line of points, as along a branch
GREATEST_BREADTH = 2.0
SOLID_NEIGHBOURS = 200  # coarse columns searched for something solid below a seed
FLOATING_MARGIN = 0.5

# Growth, with lengths in metres.
GROWTH_ROUNDS = 40
GROWTH_NEIGHBOURS = 12
WIDEST_GAP = 3.0
RISE, RISE_PER_GAP = 0.06, 0.15
DROP_PER_RISE = 2.5
OUT_OF_REACH = 1.0  # above or below the steepest ground

# Bumps and pits, with lengths in metres.
BUMP_NEIGHBOURS = (40, 16, 12)
BUMP, BUMP_PER_BREADTH = 0.015, 0.07
PIT, PIT_PER_ROUGHNESS = 0.1, 4


@dataclass(frozen=True)
class Seeds:
    """Points in the middle of smooth patches of open floor."""

    smooth: np.ndarray  # (S, 3) all of them
    grounded: np.ndarray  # (G, 3) those with nothing solid below, which are surely ground


def smooth_patches(lowest: np.ndarray, stems: np.ndarray, side: float) -> np.ndarray:
    """Which ``lowest`` points (C, 3) of columns of ``side`` lie in a smooth, broad patch.

    Columns that are ``stems`` (C,) take no part.
    """
    smooth = np.zeros(len(lowest), bool)
    floor = lowest[~stems]
    if len(floor) >= PATCH_POINTS:
        planes = fit_planes(floor, floor, PATCH_POINTS, weighted=False)
        residual = np.abs(floor[:, 2] - planes.anchor[:, 2])
        smooth[~stems] = (
            (planes.roughness < np.clip(ROUGHNESS_PER_BREADTH * planes.breadth, *ROUGHNESS_LIMITS))
            & (residual < SEED_RESIDUAL + SEED_RESIDUAL_PER_ROUGHNESS * planes.roughness)
            & (planes.breadth > LEAST_BREADTH_PER_SIDE * side)
            & (planes.breadth < GREATEST_BREADTH + side)
            & (planes.slope < STEEPEST)
        )
    return smooth


def _outline(cells: Cells) -> np.ndarray:
    """The bottom and top (2M, 3) of each cell, which fill the same layers as all its points."""
    outline = np.repeat(cells.lowest, 2, axis=0)
    outline[1::2, 2] = cells.top
    return outline


def stem_columns(cells: Cells) -> np.ndarray:
    """Which columns (C,) are filled from their lowest point up, as by a stem."""
    outline = _outline(cells)
    return upright(outline, columns_of(outline, COLUMN_SIDE))


def _grounded(seeds: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """The ``seeds`` that do not float above the ``solid`` points near them, as a roof would."""
    solid = columns_of(solid, COARSE_SIDE).lowest
    spots = columns_of(seeds, COARSE_SIDE)
    ranks = np.arange(min(len(solid), SOLID_NEIGHBOURS)) + 1
    distance, near = KDTree(solid[:, :2]).query(spots.lowest[:, :2], ranks, workers=core_count())
    ceiling = (solid[near, 2] + STEEPEST * distance).min(axis=1) + FLOATING_MARGIN
    return seeds[seeds[:, 2] < ceiling[spots.column] + STEEPEST * COARSE_SIDE / 2]


def find_seeds(cells: Cells, stems: np.ndarray) -> Seeds:
    """The seeds among the columns of ``cells``, of which some are ``stems`` (C,)."""
    outline = _outline(cells)
    coarse = columns_of(outline, COARSE_SIDE)
    seeds, solid = [], []
    for lowest, is_stem, side in (
        (cells.floor, stems, COLUMN_SIDE),
        (coarse.lowest, upright(outline, coarse), COARSE_SIDE),
    ):
        smooth = smooth_patches(lowest, is_stem, side)
        seeds.append(lowest[smooth])
        solid.append(lowest[smooth | is_stem])
    found = np.unique(np.concatenate(seeds), axis=0)
    return Seeds(found, _grounded(found, np.concatenate(solid)) if len(found) else found)


def _grow(seeds: np.ndarray, candidates: np.ndarray, axes: int) -> np.ndarray:
    """The ``candidates`` (C, 3) that continue the surface of ``seeds``, step by step outward."""
    joined = np.zeros(len(candidates), bool)
    samples, waiting = seeds, np.arange(len(candidates))
    for _ in range(GROWTH_ROUNDS):
        planes = fit_planes(samples, candidates[waiting, :axes], GROWTH_NEIGHBOURS)
        rise = candidates[waiting, 2] - planes.anchor[:, 2]
        slack = RISE + RISE_PER_GAP * planes.gap
        joining = (planes.gap < WIDEST_GAP) & (rise < slack) & (rise > -DROP_PER_RISE * slack)
        joined[waiting[joining]] = True
        # Crowns far above a settled part of the surface need no second look.
        waiting = waiting[~joining & (np.abs(rise) < OUT_OF_REACH + STEEPEST * planes.gap)]
        if not joining.any() or not len(waiting):
            break
        samples = np.concatenate([seeds, candidates[joined]])
    return candidates[joined]


def _without_bumps(samples: np.ndarray, axes: int) -> np.ndarray:
    """Drop samples that stand proud of their neighbours, as on logs and tussocks, and pits."""
    for count in BUMP_NEIGHBOURS:
        if len(samples) > 2 * count:
            planes = fit_planes(samples, samples[:, :axes], count, skip=1, weighted=False)
            rise = samples[:, 2] - planes.anchor[:, 2]
            slack = BUMP + BUMP_PER_BREADTH * planes.breadth
            deepest = PIT + PIT_PER_ROUGHNESS * np.maximum(slack, planes.roughness)
            samples = samples[(rise < slack) & (rise > -deepest)]
    return samples


def grow_samples(
    seeds: np.ndarray, candidates: np.ndarray, *, terraced: bool = False
) -> np.ndarray:
    """The ``candidates`` (C, 3) on the ground that ``seeds`` (S, 3) start, or none if too few.

    On ``terraced`` ground, neighbours are sought in space and not in plan, which keeps the
    levels above and below a bank apart.
    """
    if len(seeds) < FEWEST_SAMPLES:
        return candidates[:0]
    axes = 3 if terraced else 2
    samples = _without_bumps(_grow(seeds, candidates, axes), axes)
    return samples if len(samples) >= FEWEST_SAMPLES else candidates[:0]
