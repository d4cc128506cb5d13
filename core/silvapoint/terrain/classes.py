"""Judge the points that a file has classified as ground."""

from dataclasses import dataclass

import numpy as np

from silvapoint.terrain.cells import Cells, positions_in
from silvapoint.terrain.planes import Planes, fit_planes
from silvapoint.terrain.surface import FEWEST_POINTS, PLANE_SAMPLES

TOLERANCE = 0.5  # metres from the surface, measured square to it
REACH = 1.0  # metres from a classified point within which points can lie below the surface
LEAST_SHARE_ON_SURFACE = 0.9  # of the classified points
GREATEST_SHARE_BELOW = 0.1  # of all points
SEED_HEIGHT = 0.1  # metres; a classified point this near its column's lowest makes that a seed


@dataclass(frozen=True)
class ClassifiedFloor:
    """The surface through the classified points, at each of a scan's C columns."""

    planes: Planes
    floor: np.ndarray  # (C,) elevation of the columns' lowest points
    seeds: np.ndarray  # (S, 3) the lowest points that the classes show to be ground

    def is_on_surface(self, xyz: np.ndarray, column: np.ndarray) -> np.ndarray:
        tolerance = TOLERANCE * np.hypot(1, self.planes.slope)
        return np.abs(self.planes.heights(xyz, column)) < tolerance[column]

    def fits(self, xyz: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Which classified points ``xyz`` (N, 3), each in its ``column`` (N,), stay ground."""
        # A stray in a crown bends the surface away from the true ground beside it.
        return self.is_on_surface(xyz, column) | (xyz[:, 2] < self.floor[column] + TOLERANCE)


def classified_floor(cells: Cells, classified: Cells) -> ClassifiedFloor | None:
    """The floor that the ``classified`` points form among a scan's ``cells``, if they form one.

    Some files use the ground's class code for something else, such as leaves.
    """
    if classified.count.sum() < FEWEST_POINTS:
        return None
    planes = fit_planes(classified.floor, cells.floor[:, :2], PLANE_SAMPLES)
    columns = positions_in(cells.keys, classified.keys)
    is_seed = classified.floor[:, 2] < cells.floor[columns, 2] + SEED_HEIGHT
    floor = ClassifiedFloor(planes, cells.floor[:, 2], cells.floor[columns[is_seed]])
    is_on = floor.is_on_surface(classified.lowest, columns[classified.column])
    is_below = (
        ~floor.is_on_surface(cells.lowest, cells.column)
        & (planes.heights(cells.lowest, cells.column) < 0)
        & (planes.gap < REACH)[cells.column]
    )
    if (
        np.average(is_on, weights=classified.count) < LEAST_SHARE_ON_SURFACE
        or np.average(is_below, weights=cells.count) > GREATEST_SHARE_BELOW
    ):
        return None
    return floor
