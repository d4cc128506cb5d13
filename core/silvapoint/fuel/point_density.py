"""The silhouette area that a return stands for, when the scanner positions are unknown.

Near a scanner a spray of leaves gets thousands of returns, and far away a few. So each return is
weighted by the inverse of the local point density: the mean number of other returns in the same
small cube. That is estimated from pairs of returns. Pairs fall off with the square of any random
thinning, which makes the total area independent of it.

The density is estimated in nested blocks, each shrunk towards the estimate of the larger one.
"""

import numpy as np

from silvapoint.scans.thinning import cells

# Square metres that the plants in one occupied cube show to a beam, fitted on simulated plots.
SILHOUETTE_PER_CUBE = 0.0236
# These were set by hand against simulated plots.
CUBE_SIZE = 0.24  # metres, about that of a spray of leaves
BLOCK_SIZES = (4.0, 2.0, 1.0)  # metres
PRIOR_PAIRS = 20  # the larger block's estimate weighs as much as this many pairs
MIN_DENSITY = 0.3  # other returns per cube


def silhouette_areas(xyz: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """The square metres (N,) that cells at ``xyz`` (N, 3) with so many ``returns`` stand for."""
    cubes, cube = cells(xyz, CUBE_SIZE)
    count = np.bincount(cube, returns)
    # Pairs within one cell are left out, since duplicates and thinning by a grid distort them.
    pairs = count**2 - np.bincount(cube, returns.astype(float) ** 2)
    density = np.full(len(cubes), max(pairs.sum(), 1) / max(count.sum(), 1))
    for block_size in BLOCK_SIZES:
        block = cells(cubes, block_size)[1]
        block_pairs = np.bincount(block, pairs)[block]
        block_count = np.bincount(block, count)[block]
        density = (block_pairs + PRIOR_PAIRS) / (block_count + PRIOR_PAIRS / density)
    return SILHOUETTE_PER_CUBE * returns / np.maximum(density, MIN_DENSITY)[cube]
