"""A spatial index that kernels can query: points sorted by the key of their cell in a 3D grid.

The cells of one vertical column have consecutive keys, so a query takes one binary search per
column. The index also records which section of a stem or branch each point is assigned to. Queries
skip assigned points, so no wood is measured twice.
"""

from typing import NamedTuple

import numpy as np

from silvapoint.trees.stems.vectors import norm, normalised
from silvapoint_models.parallel import kernel

UNASSIGNED = -1
# Radii by which a segment is lengthened at both ends, so that bends leave no wedge. Set by hand.
SEGMENT_OVERLAP = 0.3

_CELL_SIZE = 0.15  # metres
_PADDING = 100.0  # metres; keeps the cell numbers of queries just outside a cloud positive
# A key packs a cell's numbers along x, y and z into 21 bits each.
_X_SHIFT = 42
_Y_SHIFT = 21


class PointIndex(NamedTuple):
    """N points, sorted by cell."""

    xyz: np.ndarray  # (N, 3)
    key: np.ndarray  # (N,) of each point's cell
    source_row: np.ndarray  # (N,) each point's row before sorting
    section: np.ndarray  # (N,) the section that each point is assigned to, or UNASSIGNED


def index_points(xyz: np.ndarray) -> PointIndex:
    """Index ``xyz`` (N, 3), which is in metres from the lowest corner of a scan."""
    cell = ((xyz + _PADDING) / _CELL_SIZE).astype(np.int64)
    key = cell[:, 0] << _X_SHIFT | cell[:, 1] << _Y_SHIFT | cell[:, 2]
    order = np.argsort(key, kind="stable")
    section = np.full(len(xyz), UNASSIGNED, np.int64)
    return PointIndex(xyz.take(order, axis=0), key[order], order, section)


@kernel
def rows_in_cylinder(
    points: PointIndex, centre: np.ndarray, axis: np.ndarray, half_length: float, radius: float
) -> np.ndarray:
    """The rows of the unassigned ``points`` inside a cylinder."""
    first_cell = np.empty(3, np.int64)
    last_cell = np.empty(3, np.int64)
    for k in range(3):
        extent = half_length * abs(axis[k]) + radius * np.sqrt(max(1 - axis[k] ** 2, 0.0))
        first_cell[k] = int((centre[k] - extent + _PADDING) / _CELL_SIZE)
        last_cell[k] = int((centre[k] + extent + _PADDING) / _CELL_SIZE)
    rows = [0 for _ in range(0)]  # empty, in a form from which numba can infer the type
    xyz = points.xyz
    key = points.key
    for i in range(first_cell[0], last_cell[0] + 1):
        for j in range(first_cell[1], last_cell[1] + 1):
            column = i << _X_SHIFT | j << _Y_SHIFT
            row = int(np.searchsorted(key, column | first_cell[2]))
            while row < len(key) and key[row] <= column | last_cell[2]:
                x = xyz[row, 0] - centre[0]
                y = xyz[row, 1] - centre[1]
                z = xyz[row, 2] - centre[2]
                along = x * axis[0] + y * axis[1] + z * axis[2]
                inside = abs(along) <= half_length and x * x + y * y + z * z - along**2 <= radius**2
                if inside and points.section[row] == UNASSIGNED:
                    rows.append(row)
                row += 1
    return np.array(rows, np.int64)


@kernel
def assign_to_segment(
    points: PointIndex, start: np.ndarray, end: np.ndarray, radius: float, section: int
) -> None:
    """Assign to ``section`` the unassigned points within ``radius`` of a line segment."""
    segment = end - start
    half_length = norm(segment) / 2 + SEGMENT_OVERLAP * radius
    centre = (start + end) / 2
    for row in rows_in_cylinder(points, centre, normalised(segment), half_length, radius):
        points.section[row] = section
