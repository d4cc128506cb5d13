"""Sort points into vertical columns. Only occupied columns cost anything."""

import math
from dataclasses import dataclass

import numpy as np

from silvapoint_models.parallel import kernel

LAYER = 0.2  # metres
_LAYERS = 8  # looked at above a column's lowest point
_NO_KEY = 1 << 62


@dataclass(frozen=True)
class Columns:
    """C columns: the ``column`` (N,) of each point, and each column's ``lowest`` point (C, 3)."""

    column: np.ndarray
    lowest: np.ndarray


@kernel
def _number(xyz: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's column, and the row of each column's lowest point."""
    numbers = {_NO_KEY: -1}
    column, lowest = np.empty(len(xyz), np.int32), np.empty(len(xyz), np.int32)
    last_key, number = _NO_KEY, -1
    for row in range(len(xyz)):
        key = (math.floor(xyz[row, 0] / side) << 32) + math.floor(xyz[row, 1] / side)
        if key != last_key:
            if key not in numbers:
                lowest[len(numbers) - 1] = row
                numbers[key] = len(numbers) - 1
            last_key, number = key, numbers[key]
        column[row] = number
        if xyz[row, 2] < xyz[lowest[number], 2]:
            lowest[number] = row
    return column, lowest[: len(numbers) - 1]


def columns_of(xyz: np.ndarray, side: float) -> Columns:
    """Square columns of ``side`` metres for ``xyz`` (N, 3)."""
    column, lowest = _number(xyz, side)
    return Columns(column, xyz[lowest].astype(np.float64))


@kernel
def _occupied_layers(xyz: np.ndarray, column: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    occupied = np.zeros((len(lowest), _LAYERS), np.bool_)
    for row in range(len(xyz)):
        layer = int((xyz[row, 2] - lowest[column[row], 2]) / LAYER)
        if layer < _LAYERS:
            occupied[column[row], layer] = True
    return occupied


def upright(xyz: np.ndarray, columns: Columns) -> np.ndarray:
    """Which columns (C,) are filled from their lowest point up, as by a stem."""
    return _occupied_layers(xyz, columns.column, columns.lowest).sum(axis=1) >= _LAYERS - 2
