"""Find the points near a piece of axis, from within kernels."""

from typing import NamedTuple

import numpy as np

from silvapoint_models.parallel import kernel

_SIDE = 0.15  # metres
_SHIFT = 100.0  # keeps the cells of places just outside a cloud positive


class Lookup(NamedTuple):
    """Points sorted by cell. ``owner`` (N,) is the section that has taken each, or -1."""

    xyz: np.ndarray
    key: np.ndarray
    row: np.ndarray  # (N,) where each stood before sorting
    owner: np.ndarray


def lookup_of(xyz: np.ndarray) -> Lookup:
    """``xyz`` (N, 3) is in metres from a corner."""
    cell = ((xyz + _SHIFT) / _SIDE).astype(np.int64)
    key = cell[:, 0] << 42 | cell[:, 1] << 21 | cell[:, 2]
    row = np.argsort(key, kind="stable")
    return Lookup(xyz.take(row, axis=0), key[row], row, np.full(len(xyz), -1, np.int64))


@kernel
def length_of(vector: np.ndarray) -> float:
    return np.sqrt(dot(vector, vector))


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def unit(vector: np.ndarray) -> np.ndarray:
    return vector / (length_of(vector) + 1e-12)


@kernel
def within(
    points: Lookup, centre: np.ndarray, axis: np.ndarray, half: float, radius: float
) -> np.ndarray:
    """Places in ``points`` of the free points in a cylinder that is ``2 * half`` long."""
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for k in range(3):
        reach = half * abs(axis[k]) + radius * np.sqrt(max(1 - axis[k] ** 2, 0.0))
        low[k] = int((centre[k] - reach + _SHIFT) / _SIDE)
        high[k] = int((centre[k] + reach + _SHIFT) / _SIDE)
    found = [0 for _ in range(0)]
    xyz, key = points.xyz, points.key
    for i in range(low[0], high[0] + 1):
        for j in range(low[1], high[1] + 1):
            column = i << 42 | j << 21
            place = int(np.searchsorted(key, column | low[2]))
            while place < len(key) and key[place] <= column | high[2]:
                x, y = xyz[place, 0] - centre[0], xyz[place, 1] - centre[1]
                z = xyz[place, 2] - centre[2]
                along = x * axis[0] + y * axis[1] + z * axis[2]
                inside = abs(along) <= half and x * x + y * y + z * z - along**2 <= radius**2
                if inside and points.owner[place] < 0:
                    found.append(place)
                place += 1
    return np.array(found, np.int64)


@kernel
def take(points: Lookup, start: np.ndarray, end: np.ndarray, radius: float, owner: int) -> None:
    """Give ``owner`` the free points within ``radius`` of a segment, and a little beyond it."""
    step = end - start
    half = length_of(step) / 2 + 0.3 * radius
    for place in within(points, (start + end) / 2, unit(step), half, radius):
        points.owner[place] = owner
