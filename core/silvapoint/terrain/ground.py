"""A lowest-surface ground filter that can also answer that there is no ground.

The lowest point of each column is a candidate. Where candidates form a smooth sheet with nothing
solid below it, that sheet is ground, and it grows over the candidates that continue it. The
underside of a crown is too rough to start such a sheet, and stem feet do not cover an area.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from silvapoint.terrain.columns import Columns, columns_of, upright
from silvapoint.terrain.planes import Planes, fit_planes

CELL = 0.25  # metres
COARSE_CELL = 1.0  # finds the soil between plants where small cells do not
STEEPEST = np.tan(np.radians(55))
PATCH = 16  # candidates in a patch that is tested for smoothness
FEWEST_SEEDS = 10
REACH = 1.0  # metres from a ground sample within which points can be ground
THINNEST_BAND, THICKEST_BAND = 0.04, 0.15
DEEPEST = 0.5  # metres below the surface at which points still count as ground


@dataclass(frozen=True)
class Ground:
    """For N points: whether each ``is_ground``, and its ``height`` above it in metres."""

    is_ground: np.ndarray
    height: np.ndarray


def _smooth_patches(lowest: np.ndarray, stems: np.ndarray, side: float) -> np.ndarray:
    """Which candidates (C,) lie in the middle of a smooth, broad patch of open floor."""
    smooth = np.zeros(len(lowest), bool)
    floor = lowest[~stems]
    if len(floor) >= PATCH:
        planes = fit_planes(floor, floor, PATCH, weighted=False)
        slope = np.hypot(*planes.gradient.T)
        smooth[~stems] = (
            (planes.roughness < np.clip(0.07 * planes.breadth, 0.02, 0.1))
            & (np.abs(floor[:, 2] - planes.anchor[:, 2]) < 0.01 + 1.5 * planes.roughness)
            & (planes.breadth > 0.7 * side)
            & (planes.breadth < 2 + side)
            & (slope < STEEPEST)
        )
    return smooth


def _grounded(seeds: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """The ``seeds`` that do not float above the ``solid`` points near them, as a roof would."""
    solid = columns_of(solid, COARSE_CELL).lowest
    spots = columns_of(seeds, COARSE_CELL)
    ranks = np.arange(min(len(solid), 200)) + 1
    distance, near = KDTree(solid[:, :2]).query(spots.lowest[:, :2], ranks, workers=-1)
    ceiling = (solid[near, 2] + STEEPEST * distance).min(axis=1) + 0.5
    return seeds[seeds[:, 2] < ceiling[spots.column] + STEEPEST * COARSE_CELL / 2]


def _seeds(xyz: np.ndarray, fine: Columns) -> np.ndarray:
    """Points (S, 3) that are surely ground."""
    seeds, solid = [], []
    for columns, side in ((fine, CELL), (columns_of(xyz, COARSE_CELL), COARSE_CELL)):
        stems = upright(xyz, columns)
        smooth = _smooth_patches(columns.lowest, stems, side)
        seeds.append(columns.lowest[smooth])
        solid.append(columns.lowest[smooth | stems])
    found = np.unique(np.concatenate(seeds), axis=0)
    return _grounded(found, np.concatenate(solid)) if len(found) else found


def _grow(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The ``candidates`` (C, 3) that continue the surface of ``seeds``, step by step outward."""
    joined = np.zeros(len(candidates), bool)
    samples, waiting = seeds, np.arange(len(candidates))
    for _ in range(40):
        planes = fit_planes(samples, candidates[waiting, :2], 12)
        rise = candidates[waiting, 2] - planes.anchor[:, 2]
        slack = 0.06 + 0.15 * planes.gap
        joining = (planes.gap < 3) & (rise < slack) & (rise > -2.5 * slack)
        joined[waiting[joining]] = True
        # Crowns far above a settled part of the surface need no second look.
        waiting = waiting[~joining & (np.abs(rise) < 1 + STEEPEST * planes.gap)]
        if not joining.any() or not len(waiting):
            break
        samples = np.concatenate([seeds, candidates[joined]])
    return candidates[joined]


def _without_bumps(samples: np.ndarray) -> np.ndarray:
    """Drop samples that stand proud of their neighbours, as on logs and tussocks, and pits."""
    for count in (40, 16, 12):
        if len(samples) > 2 * count:
            planes = fit_planes(samples, samples[:, :2], count, skip=1, weighted=False)
            rise = samples[:, 2] - planes.anchor[:, 2]
            slack = 0.015 + 0.07 * planes.breadth
            samples = samples[
                (rise < slack) & (rise > -0.1 - 4 * np.maximum(slack, planes.roughness))
            ]
    return samples


def _surface(samples: np.ndarray, columns: Columns) -> Planes:
    return fit_planes(samples, columns.lowest[:, :2], 10)


def find_ground(xyz: np.ndarray) -> Ground | None:
    """The ground in ``xyz`` (N, 3), or None if the cloud has none.

    Coordinates are metres from the cloud's lowest corner, z up.
    """
    columns = columns_of(xyz, CELL)
    seeds = _seeds(xyz, columns)
    if len(seeds) < FEWEST_SEEDS:
        return None
    samples = _without_bumps(_grow(seeds, columns.lowest))
    if len(samples) < FEWEST_SEEDS:
        return None
    planes = _surface(samples, columns)
    height = planes.heights(xyz, columns.column)
    near = (planes.gap < REACH)[columns.column] & (height > -DEEPEST)
    # The surface runs along the bottom of the ground's scatter. The band reaches to its top.
    low = near & (height < THICKEST_BAND) & ~upright(xyz, columns)[columns.column]
    middle = float(np.median(height[low])) if low.any() else 0.0
    # Sparse samples miss more of the relief between them.
    band = np.clip(2 * middle + 0.17 * planes.breadth, THINNEST_BAND, THICKEST_BAND)
    is_ground = near & (height < band[columns.column])
    # A flat spray of branches can pass for a floor, but a stem goes on below it.
    if np.count_nonzero((planes.gap < REACH)[columns.column] & ~near) > is_ground.sum() / 2:
        return None
    return Ground(is_ground, height - np.float32(middle))


def classified_ground(xyz: np.ndarray, is_ground: np.ndarray) -> Ground | None:
    """Heights above the points that ``is_ground`` (N,) marks, or None if they are no floor.

    Some files use the ground's class code for something else, such as leaves.
    """
    if is_ground.sum() < 3:
        return None
    columns = columns_of(xyz, CELL)
    floor = columns_of(xyz[is_ground], CELL)
    planes = _surface(floor.lowest, columns)
    height = planes.heights(xyz, columns.column)
    below = (height < -DEEPEST) & (planes.gap < REACH)[columns.column]
    if np.mean(np.abs(height[is_ground]) < DEEPEST) < 0.9 or below.mean() > 0.1:
        return None
    return Ground(is_ground, height - np.median(height[is_ground]))
