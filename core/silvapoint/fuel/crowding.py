"""How much plant a return stands for, when nothing is known of the scanner.

Near a scanner a spray of leaves gets thousands of returns, and far away a few. The number of other
returns that share a return's small cube measures that, so its inverse evens it out. Pairs of
returns fall off with the square of any thinning, which makes the result independent of it.
"""

import numpy as np

from silvapoint.scans.thinning import cells

SPRAY = 0.24  # metres
BLOCKS = (4.0, 2.0, 1.0)  # metres; a block with few pairs leans on the one round it
PAIRS_TO_TRUST = 20
LEAST_CROWDED = 0.3
# Square metres that the plants in one occupied cube show to a beam, fitted on simulated plots.
SILHOUETTE = 0.0236


def silhouettes(xyz: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """The square metres (N,) that cells at ``xyz`` (N, 3) with so many ``returns`` stand for."""
    sprays, spray = cells(xyz, SPRAY)
    count = np.bincount(spray, returns)
    # Pairs within one cell are left out, since duplicates and thinning by a grid distort them.
    pairs = count**2 - np.bincount(spray, returns.astype(float) ** 2)
    crowding = np.full(len(sprays), max(pairs.sum(), 1) / max(count.sum(), 1))
    for side in BLOCKS:
        block = cells(sprays, side)[1]
        own_pairs, own_count = np.bincount(block, pairs)[block], np.bincount(block, count)[block]
        crowding = (own_pairs + PAIRS_TO_TRUST) / (own_count + PAIRS_TO_TRUST / crowding)
    return SILHOUETTE * returns / np.maximum(crowding, LEAST_CROWDED)[spray]
