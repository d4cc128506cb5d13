"""Find returns in the air, from rain, dust, sun or birds, and stray ones under the ground.

From close by, a sparse treetop looks like rain. What sets rain apart is that it also fills the
space far from any vegetation. So its density is measured there, and only what is not
significantly denser is removed (clutter removal, after Byers and Raftery 1998). A scan whose
clear space is empty loses nothing but small clusters that lie metres above or below the rest.

Constants marked "fitted" were chosen on real scans of the test data, as they are, thinned, and
with simulated rain. The others are round numbers, for the reason given.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammaincinv

from silvapoint.scans.screening.clusters import centroids, linked_clusters, occupied_cells
from silvapoint_models.geometry.grouping import groups_of
from silvapoint_models.geometry.voxels import bounds
from silvapoint_models.parallel import core_count, kernel

FEWEST_VOXELS = 100  # a smaller cloud has no body from which noise could stand apart
LARGEST_NOISE_SHARE = 1 / 3  # beyond this, the scattered points are the scan itself

# Measuring the background. Lengths are metres.
SPARSEST_SCAN = 1.05  # mean count, below which the whole forest is as scattered as rain; fitted
TILE_WIDTH = 25.0  # wider than a crown, so that each tile has some clear space
FRINGE_TILE = 0.25  # has less than this share of the voxels in the average voxel's tile
BLOCK_WIDTH = 7.0  # of the cubes in which a tile with rain is measured again; fitted
CLEAR_BLOCK_SHARE = 0.2  # with fewer clear cells, these lie in a crown's sparse edge; fitted
DENSER_BLOCK = 2.0  # than its tile, which the chance of counting seldom gives
NARROWEST_AIR = 0.5  # a narrower box is filled by a sparse pole, wall or ground alone
CELL_SIZES = 0.25 * 2 ** (np.arange(11) / 2)  # for about 50 down to 0.0003 drops per m³
MOST_CELLS = 4_000_000  # bounds the memory for a tile that a stray point makes very tall
VEGETATION_VOXELS = 4  # in one cell; rain at the next constant's level gives 1 in 20,000 so many
RAIN_CELL_SHARE = 0.15  # of the clear cells hold exactly one voxel where it rains; fitted
FEWEST_DROPS = 10  # their count is then good to about a third

# Telling vegetation from the background.
NEIGHBOURS = 8  # nearest voxels that are looked at, the voxel itself included
LINKS_PER_DROP = 0.1  # expected, and far below the 2.7 at which rain forms one cluster; fitted
LONGEST_LINK = 0.6  # metres by which one drop can raise a tree; fitted
SMALLEST_PLANT = 8  # 2 cm voxels; a cluster so large hardly ever arises from so few links
SIGNIFICANCE = 1e-3  # of the Poisson test in light rain; fitted
SURVIVING_DROPS = 1e-5  # per m³, which makes the test stricter in heavy rain; fitted

# Clusters far from the rest. Lengths are metres.
CLUSTER_CELL = 1.0
CLUSTER_LINK = 2.5  # joins the centroids of cells
LARGEST_STRAY_CLUSTER = 30  # cells, which a swarm 2 to 3 m wide fills
LARGEST_STRAY_SHARE = 0.05  # of the scan; more may be a crown on a hidden stem
MOST_VOXELS_BELOW = 5  # more may be the foot of such a stem
CLEARANCE = 3.0  # above or below everything nearby; fitted
NEARBY = 5.0  # horizontally, about the radius of a large crown


def find_noise(xyz: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which (C,) of the 16 cm voxels with centroids ``xyz`` (C, 3), in metres, are noise.

    ``counts`` (C,) are the numbers of occupied 2 cm voxels in them.
    """
    if len(xyz) < FEWEST_VOXELS:
        return np.zeros(len(xyz), bool)
    noise = _stray_clusters(xyz, counts)
    density = _background_density(xyz, counts)
    rows = np.flatnonzero(density)
    if len(rows):
        noise[rows] |= _clutter(xyz[rows], counts[rows], density[rows])
        # What the rain had linked to the canopy may now stand alone.
        rows = np.flatnonzero(~noise)
        if len(rows):
            noise[rows] = _stray_clusters(xyz[rows], counts[rows])
    if counts[noise].sum() > LARGEST_NOISE_SHARE * counts.sum():
        noise[:] = False
    return noise


def _background_density(xyz: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Drops per m³ (C,) around each voxel, or 0 where the air is clean."""
    if counts.mean() < SPARSEST_SCAN:
        return np.zeros(len(xyz))
    tiles = _split_evenly(xyz[:, :2], TILE_WIDTH)
    voxels = np.array([len(rows) for rows in tiles])
    measured = np.array([_density_in_clear_space(xyz[rows], counts[rows]) for rows in tiles])
    # Far from a scanner, the forest itself is as scattered as rain. Real rain is densest near
    # the scanner, so it is believed at the fringe only as far as the rest of the scan shows it.
    is_fringe = voxels < FRINGE_TILE * np.average(voxels, weights=voxels)
    is_raining = np.average(measured[~is_fringe] > 0, weights=voxels[~is_fringe]) >= 0.5
    if is_raining:
        measured = np.minimum(measured, measured[~is_fringe].max())
        # Tiles that seem dry then have merely too little clear space to show it.
        measured = np.maximum(measured, measured[measured > 0].min())
    else:
        measured[is_fringe] = 0
    density = np.zeros(len(xyz))
    for tile in np.flatnonzero(measured):
        rows = tiles[tile]
        density[rows] = measured[tile]
        if not is_fringe[tile]:
            density[rows] = _density_by_block(xyz[rows], counts[rows], measured[tile])
    return density


def _density_by_block(xyz: np.ndarray, counts: np.ndarray, in_tile: float) -> np.ndarray:
    """Drops per m³ (N,) in a tile with rain, which near a scanner exceed the mean ``in_tile``."""
    density = np.full(len(xyz), in_tile)
    for rows in _split_evenly(xyz, BLOCK_WIDTH):
        in_block = _density_in_clear_space(xyz[rows], counts[rows], CLEAR_BLOCK_SHARE)
        if in_block > DENSER_BLOCK * in_tile:
            density[rows] = in_block
    return density


def _split_evenly(points: np.ndarray, width: float) -> list[np.ndarray]:
    """The rows of ``points`` (N, D) in each of equal boxes that are at most ``width`` wide."""
    local = points - np.array([column.min() for column in points.T])
    extent = np.array([column.max() + 0.01 for column in local.T])
    return groups_of(occupied_cells(local, extent / np.ceil(extent / width)))


def _density_in_clear_space(xyz: np.ndarray, counts: np.ndarray, least_clear: float = 0) -> float:
    """Drops per m³ among ``xyz`` (N, 3), by counts in ever larger cells clear of vegetation.

    With rain, there is a size at which many such cells hold one voxel. Without, they stay empty.
    The search ends when less than the share ``least_clear`` of the cells is clear.
    """
    low, high = bounds(xyz)
    extent = high - low + 0.01
    if extent.min() < NARROWEST_AIR:
        return 0.0
    for size in CELL_SIZES:
        shape = np.maximum(np.round(extent / size), 1).astype(np.int64)
        if shape.prod() > MOST_CELLS:
            continue
        cells = _clear_cells_by_count(xyz, counts, low, extent / shape, shape)
        if cells.sum() < least_clear * shape.prod():
            break
        if cells[1] >= max(FEWEST_DROPS, RAIN_CELL_SHARE * cells.sum()):
            # This ratio is the Poisson mean. Real twigs, being clustered, inflate it little.
            return float(cells[1] / max(cells[0], 1) / (extent / shape).prod())
    return 0.0


@kernel
def _clear_cells_by_count(
    xyz: np.ndarray, counts: np.ndarray, low: np.ndarray, size: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """How many cells that touch no vegetation hold no, one, two... 2 cm voxels."""
    voxels = np.zeros((shape[0], shape[1], shape[2]), np.int32)
    clear = np.ones(voxels.shape, np.bool_)
    for row in range(len(xyz)):
        i = int((xyz[row, 0] - low[0]) / size[0])
        j = int((xyz[row, 1] - low[1]) / size[1])
        k = int((xyz[row, 2] - low[2]) / size[2])
        before = voxels[i, j, k]
        voxels[i, j, k] += counts[row]
        if before < VEGETATION_VOXELS <= voxels[i, j, k]:
            clear[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2, max(k - 1, 0) : k + 2] = False
    cells = np.zeros(VEGETATION_VOXELS, np.int64)
    for cell in range(voxels.size):
        if clear.flat[cell]:
            cells[voxels.flat[cell]] += 1
    return cells


def _clutter(xyz: np.ndarray, counts: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Which (C,) voxels are explained by a background of ``density`` (C,) drops per m³."""
    clutter = ~_in_dense_cluster(xyz, counts, density)
    # Tested without the dense vegetation, which would make any drop near it significant.
    rows = np.flatnonzero(clutter)
    if len(rows):
        clutter[rows] = ~_denser_than_background(xyz[rows], counts[rows], density[rows])
    return clutter


def _radius_holding(drops: float | np.ndarray, density: np.ndarray) -> np.ndarray:
    """The radius in metres of a sphere in which so many ``drops`` are expected."""
    return np.asarray(np.cbrt(drops / density / (4 / 3 * np.pi)))


def _in_dense_cluster(xyz: np.ndarray, counts: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Which (C,) voxels form large clusters, by links too short to hold the rain together."""
    reach = np.minimum(_radius_holding(LINKS_PER_DROP, density), LONGEST_LINK)
    dense = counts >= SMALLEST_PLANT
    rows = np.flatnonzero(~dense)
    distance, neighbour = KDTree(xyz, balanced_tree=False).query(
        xyz[rows], NEIGHBOURS, distance_upper_bound=reach.max(), workers=core_count()
    )
    row, rank = np.nonzero(distance < reach[rows, None])
    cluster = linked_clusters(len(xyz), rows[row], neighbour[row, rank])
    return np.asarray(np.bincount(cluster, counts)[cluster] >= SMALLEST_PLANT)


def _denser_than_background(xyz: np.ndarray, counts: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Which (N,) voxels have their second, third or a later neighbour significantly near."""
    ranks = np.arange(2, NEIGHBOURS)
    distance = KDTree(xyz.repeat(counts, axis=0)).query(xyz, ranks + 1, workers=core_count())[0]
    # The drops expected within the distance to the k-th neighbour follow a gamma distribution.
    levels, level = np.unique(density, return_inverse=True)
    significance = np.minimum(SIGNIFICANCE, SURVIVING_DROPS / levels[:, None])
    critical = _radius_holding(gammaincinv(ranks, significance), levels[:, None])
    return np.asarray((distance < critical[level]).any(axis=1))


def _stray_clusters(xyz: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which (C,) voxels are in small clusters far above or below everything nearby."""
    cell = occupied_cells(xyz, CLUSTER_CELL)
    centre = centroids(xyz, cell)
    pairs = KDTree(centre).query_pairs(CLUSTER_LINK, output_type="ndarray")
    cluster_of_cell = linked_clusters(len(centre), *pairs.T)
    cluster = cluster_of_cell[cell]
    cells = np.bincount(cluster_of_cell)
    share = np.bincount(cluster, counts) / counts.sum()
    small = (cells <= LARGEST_STRAY_CLUSTER) & (share <= LARGEST_STRAY_SHARE)
    candidate = small[cluster_of_cell]
    if candidate.all() or not candidate.any():
        return np.zeros(len(xyz), bool)
    above, below = _far_above_and_below(centre[~candidate], centre[candidate])
    all_above = np.bincount(cluster_of_cell[candidate], above, len(cells)) == cells
    all_below = np.bincount(cluster_of_cell[candidate], below, len(cells)) == cells
    stray = all_above | (all_below & (np.bincount(cluster) <= MOST_VOXELS_BELOW))
    return np.asarray(stray[cluster])


def _far_above_and_below(body: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which (N,) of ``xyz`` (N, 3) are far above, and far below, ``body`` (M, 3) near them."""
    column = occupied_cells(body[:, :2], CLUSTER_CELL)
    top = np.full(column.max() + 1, -np.inf)
    bottom = np.full(column.max() + 1, np.inf)
    np.maximum.at(top, column, body[:, 2])
    np.minimum.at(bottom, column, body[:, 2])
    count = min(len(top), round(np.pi * (NEARBY / CLUSTER_CELL) ** 2))
    distance, nearest = KDTree(centroids(body[:, :2], column)).query(
        xyz[:, :2], np.arange(count) + 1, workers=core_count()
    )
    # Beyond the edge of the scan, the ground may rise or fall at 45°.
    margin = CLEARANCE + np.maximum(distance[:, 0] - CLUSTER_CELL, 0)
    above = xyz[:, 2] > top[nearest].max(axis=1) + margin
    below = xyz[:, 2] < bottom[nearest].min(axis=1) - margin
    return above, below
