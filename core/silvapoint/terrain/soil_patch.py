"""Find the small patch of soil that is left around the foot of a tree that was cut out of a plot.

It covers too few columns to seed the ground, so it is sought in narrower ones. The limits are
checked on constructed scenes and on real single trees.
"""

from collections.abc import Iterable

import numpy as np

from silvapoint.terrain.cells import Cells, cells_of, merge_cells
from silvapoint.terrain.columns import columns_of
from silvapoint.terrain.planes import fit_planes
from silvapoint.terrain.samples import smooth_patches

# Lengths are in metres.
SIDE = 0.0625  # of the narrow columns
LAYER = 0.04
WINDOW = np.array([1.5, 1.5, 1.0])  # searched on each side of the foot
OTHER_TREES_DISTANCE, OTHER_TREES_SLOPE = 2.5, 0.6  # a stem beyond and below these is another tree
OPEN_SPACE = (0.1, 0.4)  # heights above open soil at which its column is empty
STEM_SLICE = (0.3, 0.7)  # heights above the soil at which the stem is measured
FEWEST_SAMPLES = 20  # about 0.08 m²
SECTOR, FEWEST_SECTORS = np.pi / 4, 4  # soil surrounds the stem, unlike the toe of a buttress
GREATEST_ROUGHNESS = 0.025
STEEPEST = np.tan(np.radians(35))  # root flares and buttresses are steeper
DEEPEST = 0.15  # under the soil; a stem that goes on below shows it to be a spray of branches
GREATEST_SHARE_BELOW = 0.02


def _foot_of_lone_tree(cells: Cells, stems: np.ndarray) -> np.ndarray | None:
    feet = cells.floor[stems]
    if not len(feet):
        return None
    foot = feet[np.argmin(feet[:, 2])]
    distance = np.linalg.norm(feet[:, :2] - foot[:2], axis=1)
    is_low = feet[:, 2] - foot[2] < OTHER_TREES_SLOPE * distance
    return None if (is_low & (distance > OTHER_TREES_DISTANCE)).any() else foot


def _smooth_open_floor(points: np.ndarray) -> np.ndarray:
    columns = columns_of(points, SIDE)
    height = points[:, 2] - columns.lowest[columns.column, 2]
    is_filled = np.zeros(len(columns.lowest), bool)
    is_filled[columns.column[(height > OPEN_SPACE[0]) & (height < OPEN_SPACE[1])]] = True
    return columns.lowest[smooth_patches(columns.lowest, is_filled, SIDE)]


def find_soil_patch(chunks: Iterable[np.ndarray], cells: Cells, stems: np.ndarray) -> np.ndarray:
    """Samples (S, 3) of the soil around a lone tree, or none.

    ``cells`` summarise the ``chunks`` of voxels (N, 3), and ``stems`` (C,) marks their columns.
    """
    none = np.empty((0, 3))
    foot = _foot_of_lone_tree(cells, stems)
    if foot is None:
        return none
    low = (xyz[xyz[:, 2] < foot[2] + WINDOW[2]] for xyz in chunks)
    near = (xyz[(np.abs(xyz - foot) < WINDOW).all(axis=1)] for xyz in low)
    points = merge_cells((cells_of(xyz, SIDE, LAYER) for xyz in near), SIDE, LAYER).lowest
    samples = _smooth_open_floor(points)
    samples = samples[samples[:, 2] < foot[2] + OPEN_SPACE[1]]
    if len(samples) < FEWEST_SAMPLES:
        return none
    plane = fit_planes(samples, foot[None, :2], len(samples), weighted=False)
    height = plane.heights(points, np.zeros(len(points), np.int32))
    stem = points[(height > STEM_SLICE[0]) & (height < STEM_SLICE[1]), :2]
    if (
        not len(stem)
        or plane.roughness[0] > GREATEST_ROUGHNESS
        or plane.slope[0] > STEEPEST
        or np.mean(height < -DEEPEST) > GREATEST_SHARE_BELOW
    ):
        return none
    # A sawn or closed end of the stem is flat too, but lies within the bark.
    centre = np.median(stem, axis=0)
    radius = np.median(np.linalg.norm(stem - centre, axis=1))
    samples = samples[np.linalg.norm(samples[:, :2] - centre, axis=1) > radius + SIDE / 2]
    east, north = (samples[:, :2] - centre).T
    sectors = np.unique(np.floor(np.arctan2(north, east) / SECTOR))
    return samples if len(samples) >= FEWEST_SAMPLES and len(sectors) >= FEWEST_SECTORS else none
