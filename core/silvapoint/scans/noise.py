"""Find returns in the air, from rain, dust, sun or birds, and stray ones under the ground.

A sparse treetop looks like rain when seen from close by. What sets rain apart is that it also
fills the space far from any vegetation. So its density is measured there, and only what is not
significantly denser is removed (clutter removal, after Byers and Raftery 1998). A scan whose
clear space is empty loses nothing but small clusters that lie metres above or below the rest.
"""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from silvapoint_models.geometry.grouping import groups_of
from silvapoint_models.geometry.voxels import bounds
from silvapoint_models.parallel import core_count

TILE_WIDTH = 25.0
CELL_SIZES = 0.25 * 2 ** (np.arange(8) / 2)
VEGETATION_CELL = 4
LEAST_OCCUPANCY = 0.1
FEWEST_DROPS = 10
MOST_CELLS = 2_000_000
LINKS_PER_DROP = 0.2
LONGEST_LINK = 0.6
SMALLEST_PLANT = 8
NEIGHBOURS = 8


def find_noise(xyz: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which (C,) of the 16 cm voxels with centroids ``xyz`` (C, 3), in metres, are noise.

    ``counts`` (C,) are the numbers of occupied 2 cm voxels in them.
    """
    noise = np.zeros(len(xyz), bool)
    if len(xyz) < 100:
        return noise
    density = np.zeros(len(xyz), np.float32)
    low, high = bounds(xyz)[:, :2]
    tiles = np.ceil((high - low + 0.01) / TILE_WIDTH)
    tile = ((xyz[:, :2] - low) / (high - low + 0.01) * tiles).astype(np.int64)
    for rows in groups_of(tile[:, 0] * int(tiles[1]) + tile[:, 1]):
        density[rows] = _background_density(xyz[rows])
    rows = np.flatnonzero(density)
    if len(rows):
        noise[rows] = _clutter(xyz[rows], counts[rows], density[rows])
    if counts[noise].sum() > counts.sum() / 3:
        noise[:] = False
    return noise


def _background_density(xyz: np.ndarray) -> float:
    low, high = bounds(xyz)
    for size in CELL_SIZES:
        shape = np.round((high - low) / size).astype(int)
        if not 0 < shape.prod() <= MOST_CELLS:
            continue
        cell = ((xyz - low) / (high - low + 0.001) * shape).astype(int)
        voxels = np.bincount(np.ravel_multi_index(tuple(cell.T), shape), minlength=shape.prod())
        voxels = voxels.reshape(shape)
        clear = voxels[~ndimage.maximum_filter(voxels >= VEGETATION_CELL, 3)]
        if (clear == 1).sum() >= max(FEWEST_DROPS, 2 * LEAST_OCCUPANCY * len(clear)):
            return float(clear.mean() / ((high - low) / shape).prod())
    return 0.0


def _clutter(xyz: np.ndarray, counts: np.ndarray, density: np.ndarray) -> np.ndarray:
    reach = np.minimum(np.cbrt(LINKS_PER_DROP / density / (4 / 3 * np.pi)), LONGEST_LINK)
    distance, neighbour = KDTree(xyz).query(xyz, NEIGHBOURS, workers=core_count())
    row, rank = np.nonzero(distance < reach[:, None])
    graph = coo_array((np.ones(len(row), bool), (row, neighbour[row, rank])), (len(xyz),) * 2)
    cluster = connected_components(graph, directed=False)[1]
    return np.bincount(cluster, counts)[cluster] < SMALLEST_PLANT
