"""Split samples for training and testing, stratified by class and with groups kept whole."""

from collections.abc import Sequence

import numpy as np
import shapely

SPLITS = {"train": 0.7, "val": 0.15, "test": 0.15}  # as PureForest names and sizes them
BLOCK = 100.0  # metres
_MIN_BLOCKS = 10
_ORDER_JITTER = 1.5  # the most by which chance scales a group's priority, so that seeds differ


def stratified_group_split(
    labels: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: int
) -> np.ndarray:
    """The part (N,) of each sample, so that part k has about ``shares[k]`` of every class.

    The groups that hold most of a class go first, each to the part that most lacks its classes.
    """
    group_index = np.unique(groups, return_inverse=True)[1]
    group_shares = np.zeros((group_index.max() + 1, labels.max() + 1))
    np.add.at(group_shares, (group_index, labels), 1)
    group_shares /= np.maximum(group_shares.sum(axis=0), 1)
    wanted = np.array(shares, float)[:, None] / sum(shares)
    part_shares = np.zeros((len(shares), group_shares.shape[1]))
    part = np.empty(len(group_shares), int)
    rng = np.random.default_rng(seed)
    order = np.argsort(
        -group_shares.max(axis=1) * rng.uniform(1, _ORDER_JITTER, len(group_shares)), kind="stable"
    )
    for groups_left, group in zip(range(len(order), 0, -1), order, strict=True):
        # Ties go to the largest part, so a class's first group is trained on.
        cost = (part_shares / wanted) @ group_shares[group] + 1e-6 * (
            part_shares.sum(axis=1) + 1e-3
        ) / wanted[:, 0]
        empty = ~part_shares.any(axis=1)
        if groups_left <= empty.sum():  # every remaining group is needed to fill an empty part
            cost[~empty] = np.inf
        part[group] = cost.argmin()
        part_shares[part[group]] += group_shares[group]
    return part[group_index]


def default_groups(polygons: np.ndarray) -> np.ndarray:
    """A group per polygon, except that crowns and small plots in one 100 m block share theirs.

    Blocks shrink, down to 12.5 m, where the site is too small to have ten.
    """
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    large_polygon_id = np.where(
        shapely.area(polygons) < (BLOCK / 2) ** 2, -1, np.arange(len(polygons))
    )
    for side in BLOCK / np.array([1, 2, 4, 8]):
        keys = np.column_stack([centres // side, large_polygon_id])
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        if groups.max() + 1 >= _MIN_BLOCKS:
            break
    return groups


def within_cap(polygon_ids: np.ndarray, cap: int, seed: int) -> np.ndarray:
    """Which samples (N,) remain when each polygon keeps at most ``cap``, drawn at random."""
    order = np.lexsort((np.random.default_rng(seed).random(len(polygon_ids)), polygon_ids))
    rank = np.arange(len(polygon_ids)) - np.searchsorted(polygon_ids[order], polygon_ids[order])
    return (rank < cap)[np.argsort(order)]
