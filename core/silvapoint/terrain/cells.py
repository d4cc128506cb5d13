"""Summarise a scan in coarse cells, whatever the order in which its points arrive.

A cell is one layer of a vertical column. It keeps its lowest point, its top and its number of
points. These merge exactly, so the summary does not depend on how the scan was cut into chunks.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from silvapoint.terrain.columns import LAYER
from silvapoint_models.parallel import kernel

COLUMN_SIDE = 0.25  # metres
_BITS = 21  # of a key, for each axis
# Steps east and north to the eight neighbouring columns. Step i + 4 is the opposite of step i.
NEIGHBOUR_STEPS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])


def key_of_steps(steps: np.ndarray) -> np.ndarray:
    """What ``steps`` (..., 2) of whole columns east and north add to a column's key."""
    return (steps[..., 0] << _BITS) + steps[..., 1]


def column_keys(xyz: np.ndarray) -> np.ndarray:
    """A number (N,) for the column of each of ``xyz`` (N, 3), which sorts by x and then y."""
    return _column_keys(np.ascontiguousarray(xyz, np.float32))


@kernel
def _column_keys(xyz: np.ndarray) -> np.ndarray:
    keys = np.empty(len(xyz), np.int64)
    for row in range(len(xyz)):
        east, north = math.floor(xyz[row, 0] / COLUMN_SIDE), math.floor(xyz[row, 1] / COLUMN_SIDE)
        keys[row] = (east << _BITS) + north
    return keys


@kernel
def positions_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of ``wanted`` (N,) is in the sorted ``keys``, or -1."""
    positions = np.empty(len(wanted), np.int32)
    for row in range(len(wanted)):
        if row and wanted[row] == wanted[row - 1]:
            positions[row] = positions[row - 1]
        else:
            at = np.searchsorted(keys, wanted[row])
            positions[row] = at if at < len(keys) and keys[at] == wanted[row] else -1
    return positions


@dataclass(frozen=True)
class Cells:
    """M occupied cells in C columns, sorted by column and then upward."""

    lowest: np.ndarray  # (M, 3) float32
    top: np.ndarray  # (M,) float32 elevation of the highest point
    count: np.ndarray  # (M,) points

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: np.ndarray) -> Cells:
        return Cells(self.lowest[rows], self.top[rows], self.count[rows])

    @cached_property
    def first(self) -> np.ndarray:
        """The row (C,) of each column's lowest cell."""
        keys = column_keys(self.lowest)
        return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))

    @cached_property
    def column(self) -> np.ndarray:
        """The column (M,) of each cell."""
        numbers = np.arange(len(self.first), dtype=np.int32)
        return np.repeat(numbers, np.diff(self.first, append=len(self)))

    @cached_property
    def floor(self) -> np.ndarray:
        """The lowest point (C, 3) of each column."""
        return self.lowest[self.first].astype(np.float64)

    @cached_property
    def keys(self) -> np.ndarray:
        """The sorted key (C,) of each column."""
        return column_keys(self.floor)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The columns (C, 8) at ``NEIGHBOUR_STEPS`` from each column, or -1 where empty."""
        steps = key_of_steps(NEIGHBOUR_STEPS)
        return np.column_stack([positions_in(self.keys, self.keys + step) for step in steps])

    @cached_property
    def clearance(self) -> np.ndarray:
        """Metres (M,) of empty space below each cell; infinite for the lowest of a column."""
        clearance = self.lowest[:, 2] - np.roll(self.top, 1)
        clearance[self.first] = np.inf
        return clearance

    def with_neighbours(self, marked: np.ndarray) -> np.ndarray:
        """Which columns (C,) are ``marked`` (C,) or touch one that is."""
        return marked | (marked[self.neighbours] & (self.neighbours >= 0)).any(axis=1)

    def any_in_column(self, marked: np.ndarray) -> np.ndarray:
        """Which columns (C,) have a ``marked`` (M,) cell."""
        return np.logical_or.reduceat(marked, self.first)


@kernel
def _is_lower(xyz: np.ndarray, row: int, other: int) -> bool:
    """Compare by z, and break ties by y and then x."""
    for axis in range(2, -1, -1):
        if xyz[row, axis] != xyz[other, axis]:
            return bool(xyz[row, axis] < xyz[other, axis])
    return False


@kernel
def _merge_runs(
    lowest: np.ndarray, top: np.ndarray, count: np.ndarray, per_metre: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The key, row of the lowest point, top and count of each run of rows in one cell."""
    keys, rows = np.empty(len(top), np.int64), np.empty(len(top), np.int32)
    tops, counts = np.empty(len(top), np.float32), np.empty(len(top), np.int32)
    run = -1
    for row in range(len(top)):
        key = 0
        for axis in range(3):
            key = (key << _BITS) + math.floor(lowest[row, axis] * per_metre[axis])
        if run < 0 or key != keys[run]:
            run += 1
            keys[run], rows[run], tops[run], counts[run] = key, row, top[row], 0
        elif _is_lower(lowest, row, rows[run]):
            rows[run] = row
        tops[run] = max(tops[run], top[row])
        counts[run] += count[row]
    return keys[: run + 1], rows[: run + 1], tops[: run + 1], counts[: run + 1]


def _merged(cells: Cells, side: float, layer: float) -> Cells:
    per_metre = 1 / np.array([side, side, layer])
    # Voxels mostly follow their neighbours, so merging runs first leaves little to sort.
    keys, rows, top, count = _merge_runs(cells.lowest, cells.top, cells.count, per_metre)
    order = np.argsort(keys)
    lowest = cells.lowest.take(rows[order], axis=0)
    _, rows, top, count = _merge_runs(lowest, top[order], count[order], per_metre)
    return Cells(lowest.take(rows, axis=0), top.copy(), count.copy())


def cells_of(xyz: np.ndarray, side: float = COLUMN_SIDE, layer: float = LAYER) -> Cells:
    """The cells of ``xyz`` (N, 3), in metres.

    The properties of ``Cells`` that speak of columns hold only for the default ``side``.
    """
    xyz = np.ascontiguousarray(xyz, np.float32)
    points = Cells(xyz, np.ascontiguousarray(xyz[:, 2]), np.ones(len(xyz), np.int32))
    return _merged(points, side, layer)


def merge_cells(parts: Iterable[Cells], side: float = COLUMN_SIDE, layer: float = LAYER) -> Cells:
    """The cells of a whole scan, from those of its chunks."""
    occupied = [part for part in parts if len(part)]
    if len(occupied) < 2:
        return occupied[0] if occupied else cells_of(np.empty((0, 3)))
    joined = Cells(
        np.concatenate([part.lowest for part in occupied]),
        np.concatenate([part.top for part in occupied]),
        np.concatenate([part.count for part in occupied]),
    )
    return _merged(joined, side, layer)
