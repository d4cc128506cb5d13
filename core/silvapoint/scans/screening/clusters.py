"""Pool points into the cells of a grid, and join linked ones into clusters."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def occupied_cells(xyz: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """The cell (N,) of each of ``xyz`` (N, D), where only occupied cells are numbered."""
    key = np.zeros(len(xyz), np.int64)
    for column, width in zip(xyz.T, np.broadcast_to(size, xyz.shape[1]), strict=True):
        index = np.floor(column / width).astype(np.int64)
        key *= np.ptp(index) + 1
        key += index
    # Voxels in Morton order come in runs of one cell, which need to be sorted only once.
    starts_run = np.r_[True, key[1:] != key[:-1]]
    return np.unique(key[starts_run], return_inverse=True)[1][np.cumsum(starts_run) - 1]


def centroids(xyz: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The mean (G, D) of ``xyz`` (N, D) in each ``group`` (N,), none of which is empty."""
    sums = [np.bincount(group, column) for column in xyz.T]
    return np.column_stack(sums) / np.bincount(group)[:, None]


def linked_clusters(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected component (count,) of each node, given the two ends (L,) of all links."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
