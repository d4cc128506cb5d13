"""Nearest neighbours from the top of a voxel pyramid down, without a search tree.

A voxel's neighbours are sought among the children of its parent's neighbours. That finds most
of the true nearest ones, and training sees the same near misses as prediction.
"""

import numpy as np

from silvapoint_models.parallel import kernel, over_rows

_LANES = 64  # voxels ranked side by side, so that the sorting network runs in SIMD registers
_SLOTS = 256  # candidates per voxel: up to 32 parents of 8 children
_INFINITE_KEY = 0x7F800000  # infinity as float32 bits; its slot is 0


@kernel
def child_table(parent: np.ndarray) -> np.ndarray:
    """The children (P, 8) of each parent, the last one repeated to fill its row."""
    children = np.empty((parent[-1] + 1, 8), np.int32)
    first = 0
    for row in range(len(parent)):
        if row == len(parent) - 1 or parent[row + 1] != parent[row]:
            for place in range(8):
                children[parent[row], place] = min(first + place, row)
            first = row + 1
    return children


@kernel
def _keep_smallest(keys: np.ndarray, slots: int, best: np.ndarray) -> None:
    """Sort the smallest of ``keys[:slots]`` into ``best``, separately in each lane."""
    best[:] = _INFINITE_KEY
    for slot in range(slots):
        key = keys[slot]
        for rank in range(min(len(best), slot + 1)):
            held = best[rank]
            for lane in range(len(key)):
                held[lane], key[lane] = min(held[lane], key[lane]), max(held[lane], key[lane])


@kernel
def _search(
    start: int,
    stop: int,
    xyz: np.ndarray,
    parent: np.ndarray,
    children: np.ndarray,
    parent_neighbours: np.ndarray,
    found: np.ndarray,
) -> None:
    candidates = np.empty((_LANES, _SLOTS + 8), np.int32)
    listed_in, counts = np.empty(_LANES, np.int32), np.empty(_LANES, np.int32)
    # A key is a squared distance whose lowest bits are replaced by the candidate's slot.
    distances = np.empty((_SLOTS, _LANES), np.float32)
    keys = distances.view(np.int32)
    best = np.empty((found.shape[1], _LANES), np.int32)
    for first in range(start, stop, _LANES):
        lanes = min(_LANES, stop - first)
        counts[:] = 0
        count = shared = 0
        for lane in range(lanes):
            row = first + lane
            if lane == 0 or parent[row] != parent[row - 1]:
                count, shared = 0, lane
                for rank in range(parent_neighbours.shape[1]):
                    adjacent_parent = parent_neighbours[parent[row], rank]
                    if rank and adjacent_parent == parent_neighbours[parent[row], 0]:
                        break
                    for place in range(8):
                        candidates[lane, count + place] = children[adjacent_parent, 0] + place
                    count += children[adjacent_parent, 7] - children[adjacent_parent, 0] + 1
            listed_in[lane], counts[lane] = shared, count
            x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
            for slot in range(count):
                other = np.uint32(candidates[shared, slot])
                dx, dy, dz = xyz[other, 0] - x, xyz[other, 1] - y, xyz[other, 2] - z
                distances[slot, lane] = dx * dx + dy * dy + dz * dz
        slots = counts.max()
        for slot in range(slots):
            key = keys[slot]
            for lane in range(len(key)):
                key[lane] = key[lane] & -_SLOTS | slot if slot < counts[lane] else _INFINITE_KEY
        _keep_smallest(keys, slots, best)  # type: ignore[arg-type]
        for lane in range(lanes):
            for rank in range(len(best)):
                winner = best[rank if rank < counts[lane] else 0, lane] & _SLOTS - 1
                found[first + lane, rank] = candidates[listed_in[lane], winner]


def nearest(
    xyz: np.ndarray,
    parent: np.ndarray,
    children: np.ndarray,
    parent_neighbours: np.ndarray,
    count: int,
) -> np.ndarray:
    """``count`` neighbours (M, count) of each voxel, nearest first, starting with itself.

    ``parent_neighbours`` (P, up to 32) is the same table for the level above. Where there are too
    few voxels, a row is filled with the voxel itself.
    """
    found = np.empty((len(xyz), count), np.int32)
    over_rows(_search, len(xyz), xyz, parent, children, parent_neighbours, found, chunk=8192)
    return found
