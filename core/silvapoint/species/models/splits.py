"""Deal whole groups of samples into parts that share the classes evenly."""

from collections.abc import Sequence

import numpy as np
import shapely

SPLITS = {"train": 0.7, "val": 0.15, "test": 0.15}  # as PureForest names and sizes them
BLOCK = 100.0  # metres
_FEWEST_BLOCKS = 10


def deal(labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """The part (N,) of each sample, so that part k has about ``shares[k]`` of every class.

    The groups that hold most of a class go first, each where it is needed most.
    """
    member = np.unique(groups, return_inverse=True)[1]
    held = np.zeros((member.max() + 1, labels.max() + 1))
    np.add.at(held, (member, labels), 1)
    held /= np.maximum(held.sum(axis=0), 1)
    wanted = np.array(shares, float)[:, None] / sum(shares)
    has, part = np.zeros((len(shares), held.shape[1])), np.empty(len(held), int)
    rng = np.random.default_rng(seed)
    order = np.argsort(-held.max(axis=1) * rng.uniform(1, 1.5, len(held)), kind="stable")
    for left, group in zip(range(len(order), 0, -1), order, strict=True):
        # Ties go to the largest part, so a class's first group is trained on.
        cost = (has / wanted) @ held[group] + 1e-6 * (has.sum(axis=1) + 1e-3) / wanted[:, 0]
        if left <= (bare := ~has.any(axis=1)).sum():
            cost[~bare] = np.inf
        part[group] = cost.argmin()
        has[part[group]] += held[group]
    return part[member]


def default_groups(polygons: np.ndarray) -> np.ndarray:
    """A group per polygon, except that crowns and small plots in one 100 m block share theirs.

    Blocks shrink, down to 12.5 m, where the site is too small to have ten.
    """
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    own = np.where(shapely.area(polygons) < (BLOCK / 2) ** 2, -1, np.arange(len(polygons)))
    for side in BLOCK / np.array([1, 2, 4, 8]):
        keys = np.column_stack([centres // side, own])
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        if groups.max() + 1 >= _FEWEST_BLOCKS:
            break
    return groups


def within_cap(owners: np.ndarray, cap: int, seed: int) -> np.ndarray:
    """Which samples (N,) remain when each polygon keeps at most ``cap``, drawn at random."""
    order = np.lexsort((np.random.default_rng(seed).random(len(owners)), owners))
    rank = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return (rank < cap)[np.argsort(order)]
