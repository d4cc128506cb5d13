"""Find returns that lie under the ground, because the beam was reflected on its way.

They are scattered points, or the dense mirror image of a tree beneath a puddle. A point counts
as one only if ground lies over it or close around it on all sides, so that plants downhill, in a
ditch or beyond the edge of the ground do not. The limits are chosen by that reasoning and checked
on constructed scenes; they are not fitted to real reflections.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from silvapoint.terrain.cells import (
    COLUMN_SIDE,
    NEIGHBOUR_STEPS,
    Cells,
    key_of_steps,
    positions_in,
)
from silvapoint.terrain.samples import STEEPEST, smooth_patches, stem_columns
from silvapoint_models.parallel import core_count, kernel

# A sheet: cells with empty space below them, that continue each other from column to column.
CLEARANCE = 0.15  # metres
SHEET_STEP = 0.35  # metres up or down to the next column
SHEET_BEND = 0.1  # metres by which the steps to two opposite columns may differ
SMALLEST_SHEET = 10.0  # m², more than a flat spray of branches covers
ROOF_SHARE = 0.3  # of the points beneath a sheet; if more form a smooth floor, it is a roof

SHALLOWEST = 0.25  # metres under the ground
DEEPEST_DITCH = 2.5  # metres; what lies deeper in a small hole is no plant
WIDEST_PUDDLE = 4.5  # metres
WIDEST_HOLE = 10.0  # metres searched for ground in each direction
DEPTH_PER_WIDTH = 1.5  # what lies deeper in a hole wider than a puddle is no plant
WIDEST_STEM_HOLE = 1.5  # metres across a gap in the ground that a stem or tussock leaves
EVEN = 0.3  # metres within which the ground on all sides must agree on a column's level
SCATTERED_COUNT = 2  # most voxels in a cell of scattered points
MIRROR_COUNT = 20  # fewest deep voxels in a column of a mirror image
MIRROR_DEPTH = 0.1  # metres; an image reaches up to the water
MIRROR_REACH = 1.0  # metres from such a column within which shallow points belong to the image


@kernel
def _sheet_links(elevation: np.ndarray, starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Pairs (K, 2) of points that continue each other.

    The points of column c are ``elevation[starts[c] : starts[c + 1]]``. A point is linked to
    those on either side of it if they run straight through it in two directions or more.
    """
    links = []
    partners, straight = np.empty(8, np.int32), np.empty(4, np.bool_)
    for column in range(len(neighbours)):
        for point in range(starts[column], starts[column + 1]):
            for side in range(8):
                neighbour, partners[side], least = neighbours[column, side], -1, SHEET_STEP
                if neighbour >= 0:
                    for other in range(starts[neighbour], starts[neighbour + 1]):
                        if abs(elevation[other] - elevation[point]) < least:
                            partners[side], least = other, abs(elevation[other] - elevation[point])
            for side in range(4):
                ahead, behind = partners[side], partners[side + 4]
                bend = elevation[ahead] + elevation[behind] - 2 * elevation[point]
                straight[side] = min(ahead, behind) >= 0 and abs(bend) < SHEET_BEND
            if straight.sum() >= 2:
                for side in range(8):
                    if straight[side % 4]:
                        links.append(np.int32(point))
                        links.append(partners[side])
    return np.array(links).reshape(-1, 2)


def sheet_levels(cells: Cells) -> np.ndarray:
    """The elevation (C,) of the lowest broad sheet in each column, or NaN.

    Unlike the lowest points, a sheet is found however much lies beneath it.
    """
    is_clear = (cells.clearance > CLEARANCE) & (cells.count > SCATTERED_COUNT)
    is_clear[cells.first] = True
    column, elevation = cells.column[is_clear], cells.lowest[is_clear, 2].astype(np.float64)
    starts = np.searchsorted(column, np.arange(len(cells.first) + 1))
    pairs = _sheet_links(elevation, starts, cells.neighbours)
    # Only inner points join a sheet together. Its rim would link the chance patches of a crown.
    is_inner = np.bincount(pairs[:, 0], minlength=len(column)) > 0
    joints, rim = pairs[is_inner[pairs[:, 1]]], pairs[~is_inner[pairs[:, 1]]]
    links = coo_array((np.ones(len(joints), bool), joints.T), shape=(len(column), len(column)))
    sheet = connected_components(links, directed=False)[1]
    is_broad = np.bincount(sheet)[sheet] * COLUMN_SIDE**2 >= SMALLEST_SHEET
    rim = rim[is_broad[rim[:, 0]]]
    sheet[rim[:, 1]], is_broad[rim[:, 1]] = sheet[rim[:, 0]], True
    broad = np.flatnonzero(is_broad)
    raised = broad[elevation[broad] - cells.floor[column[broad], 2] > SHALLOWEST]
    if len(raised) * COLUMN_SIDE**2 >= ROOF_SHARE * SMALLEST_SHEET:
        over_floor = smooth_patches(cells.floor, stem_columns(cells), COLUMN_SIDE)[column[raised]]
        votes = np.bincount(sheet[raised], over_floor - ROOF_SHARE, minlength=len(sheet))
        broad = broad[votes[sheet[broad]] <= 0]
    levels = np.full(len(cells.first), np.nan)
    np.fmin.at(levels, column[broad], elevation[broad])
    return levels


def _ground_around(
    cells: Cells, levels: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Metres (K, 8) from ``columns`` (K,) to the first ground in each direction, and its level.

    Both are NaN where there is none. A column without ground is given up at the first such side.
    """
    is_known = np.isfinite(levels)
    keys, known_levels = cells.keys[is_known], levels[is_known]
    distance, elevation = np.full((2, len(columns), 8), np.nan)
    is_open = np.zeros(len(columns), bool)
    for side, step in enumerate(NEIGHBOUR_STEPS):
        length, searching = COLUMN_SIDE * np.hypot(*step), np.flatnonzero(~is_open)
        for count in range(1, int(WIDEST_HOLE / length)):
            found = positions_in(keys, cells.keys[columns[searching]] + key_of_steps(count * step))
            hits = searching[found >= 0]
            distance[hits, side], elevation[hits, side] = (
                count * length,
                known_levels[found[found >= 0]],
            )
            searching = searching[found < 0]
            if not len(searching):
                break
        is_open[searching] = ~is_known[columns[searching]]
    return distance, elevation


def _level_between(distance: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """The level (K,) that the ground around implies, or its lowest where it is uneven."""
    share = distance[:, :4] / (distance[:, :4] + distance[:, 4:])
    across = elevation[:, :4] * (1 - share) + elevation[:, 4:] * share
    lowest = np.fmin.reduce(across, axis=1)
    slope = np.abs(elevation[:, :4] - elevation[:, 4:]) / (distance[:, :4] + distance[:, 4:])
    is_even = (np.fmax.reduce(across, axis=1) - lowest < EVEN) & ~(slope > STEEPEST).any(axis=1)
    return np.where(is_even, lowest, np.fmin.reduce(elevation, axis=1))


def _depth_of_plants(cells: Cells, span: np.ndarray, is_sunken: np.ndarray) -> np.ndarray:
    """Metres (C,) under the ground around them down to which columns can hold real plants.

    ``span`` (C,) is the width of the hole in the ground that each column lies in.
    """
    depth = np.where(span <= WIDEST_PUDDLE, DEEPEST_DITCH, DEPTH_PER_WIDTH * span)
    # Plants in a ditch or beneath a bank reach a little under its rim.
    beside = np.where(
        is_sunken[cells.neighbours] & (cells.neighbours >= 0), depth[cells.neighbours], 0
    )
    return np.maximum(depth, beside.max(axis=1))


def reflection_limits(cells: Cells, levels: np.ndarray) -> np.ndarray:
    """The elevation (C,) below which each column's points are reflections, or minus infinity.

    ``levels`` (C,) is the elevation of the ground in the columns where it is known, else NaN.
    """
    is_covered = np.isfinite(levels)
    if not is_covered.any():
        return np.full(len(levels), -np.inf)
    nearby = levels.copy()
    nearest = KDTree(cells.floor[is_covered, :2]).query(cells.floor[~is_covered, :2])[1]
    nearby[~is_covered] = levels[is_covered][nearest]
    suspects = np.flatnonzero(cells.floor[:, 2] < nearby - CLEARANCE)
    distance, elevation = _ground_around(cells, levels, suspects)
    level, span = np.full(len(levels), np.nan), np.full(len(levels), np.inf)
    level[suspects] = np.fmin(_level_between(distance, elevation), levels[suspects])
    span[suspects] = np.nan_to_num((distance[:, :4] + distance[:, 4:]).max(axis=1), nan=np.inf)
    span[is_covered] = 0

    depth = level[cells.column] - cells.lowest[:, 2]
    is_dense = cells.count > SCATTERED_COUNT
    is_sunken = cells.any_in_column(
        is_dense & (cells.lowest[:, 2] < nearby[cells.column] - SHALLOWEST)
    )
    plant_depth = _depth_of_plants(cells, span, is_sunken)
    is_scattered = (
        (span < WIDEST_STEM_HOLE)
        & ~cells.with_neighbours(is_sunken)
        & cells.any_in_column(np.abs(depth) <= SHALLOWEST)
    )
    deep_count = np.add.reduceat(cells.count * (depth > plant_depth[cells.column]), cells.first)
    is_mirror = deep_count >= MIRROR_COUNT
    if is_mirror.any():
        mirrors = KDTree(cells.floor[is_mirror, :2])
        gap = mirrors.query(cells.floor[suspects, :2], workers=core_count())[0]
        is_mirror[suspects] = (gap < MIRROR_REACH) & np.isfinite(plant_depth[suspects])
    least_depth = np.select([is_mirror, is_scattered], [MIRROR_DEPTH, SHALLOWEST], plant_depth)
    return np.fmax(-np.inf, level - least_depth)


def without_reflections(cells: Cells, keys: np.ndarray, limits: np.ndarray) -> Cells:
    """The ``cells`` above the ``limits`` (C,) of the columns that have the ``keys`` (C,)."""
    is_above = cells.lowest[:, 2] >= limits[positions_in(keys, cells.keys)][cells.column]
    return cells if is_above.all() else cells[is_above]
