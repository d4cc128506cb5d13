"""Describe a patch's lidar: canopy structure, crown tops, echoes and intensity.

Most descriptors are measured down from the canopy's surface, so they mean the same for one crown
as for a stand, and depend little on how well the ground is known.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from silvapoint.species.data.samples import BUILT, Returns
from silvapoint_models.geometry.shape import describe as describe_shape
from silvapoint_models.parallel import kernel

LOWEST_CANOPY = 2.0  # metres
CELL = 0.5
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
DEPTHS = np.array([0.75, 1.5, 3, 6, 12])  # metres below the local top, where layers end
RINGS = np.array([0.3, 0.6, 0.9, 1.3, 2.0])  # metres from a treetop, where rings end
TOP = 3.0  # metres: the part of a crown that shows its species best
_MOST_SHAPES, _MOST_TREETOPS = 1500, 40


@kernel
def _spread(ranked: np.ndarray) -> np.ndarray:
    figures = np.full(2 + len(QUANTILES), np.nan)
    if len(ranked):
        figures[0], figures[1] = ranked.mean(), ranked.std()
        for k, place in enumerate(QUANTILES * (len(ranked) - 1)):
            below, above = ranked[int(place)], ranked[int(np.ceil(place))]
            figures[2 + k] = below + (above - below) * (place % 1)
    return figures


def spread(values: np.ndarray) -> np.ndarray:
    """Mean, standard deviation and quantiles (7,); NaN if there are no values."""
    return _spread(np.sort(values).astype(float))


def _means(group: np.ndarray, groups: int, *values: np.ndarray) -> np.ndarray:
    """Each group's share of the points, then its mean of each of ``values``; NaN if empty."""
    count = np.bincount(group, minlength=groups)[:groups]
    sums = [np.bincount(group, own, groups)[:groups] for own in values]
    means = [total / np.where(count, count, np.nan) for total in sums]
    return np.concatenate([count / max(len(group), 1), *means])


def canopy_of(returns: Returns) -> np.ndarray:
    return (returns.height > LOWEST_CANOPY) & ~np.isin(returns.points["kind"], BUILT)


def canopy_cover(returns: Returns) -> float:
    """Share of the square metres with returns that have one in the canopy, leafless or not."""
    x, y = (np.maximum(returns.points[axis], 0).astype(int) for axis in "xy")
    cell = y * (x.max(initial=0) + 1) + x
    covered, seen = (np.count_nonzero(np.bincount(own)) for own in (cell[canopy_of(returns)], cell))
    return int(covered) / max(int(seen), 1)


def _treetops(xyz: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """How fast crowns fall away from their tops, and how their upper points lie round them."""
    tops = xyz[depth == 0][:_MOST_TREETOPS]
    near = np.flatnonzero(depth < 2 * TOP)
    reach, top = KDTree(tops[:, :2]).query(xyz[near, :2], distance_upper_bound=RINGS[-1])
    found = np.isfinite(reach) & (reach > 0)
    reach, top, near = reach[found], top[found], near[found]
    drop, ring = tops[top, 2] - xyz[near, 2], np.searchsorted(RINGS, reach)
    highest = np.full((len(tops), len(RINGS)), np.inf)
    np.minimum.at(highest, (top, ring), drop)
    known = np.isfinite(highest)
    outline = _means(np.nonzero(known)[1], len(RINGS), np.minimum(highest[known], 2 * TOP))
    layer = np.clip(drop / 0.5, 0, 6).astype(int)
    return np.concatenate(
        [outline[len(RINGS) :], _means(ring, len(RINGS), drop), _means(layer, 6, reach)]
    )


def _shapes(xyz: np.ndarray) -> np.ndarray:
    """How linear, flat, upright and crowded the neighbourhoods of crown points are."""
    if len(xyz) < 12:
        return np.full(18, np.nan)
    near = KDTree(xyz, balanced_tree=False).query(xyz[:_MOST_SHAPES], 12)[1].astype(np.int32)
    features = describe_shape(xyz, near, 0.25)[0][:, [0, 1, 2, 3, 4, 5, 6, 7, 11]]
    return np.concatenate([features.mean(axis=0), features.std(axis=0)])


def describe_canopy(returns: Returns) -> np.ndarray:
    """A fixed number of descriptors, NaN where undefined, for a patch with at least one return.

    Intensity counts only against the patch's own median, which carries over between surveys.
    """
    in_canopy = canopy_of(returns)
    cover = in_canopy.mean()
    if not cover:
        in_canopy = returns.height == returns.height.max()
    points, height = returns.points[in_canopy], returns.height[in_canopy]
    # Crown shapes come from altitude: heights above sloping ground would shear them.
    xyz = np.column_stack([points["x"], points["y"], points["z"] - points["z"].min()])
    cell = tuple(np.maximum(xyz[:, :2] / CELL, 0).astype(int).T)
    surface = np.full([axis.max() + 1 for axis in cell], -1, np.float32)
    np.maximum.at(surface, cell, xyz[:, 2])
    depth = ndimage.maximum_filter(surface, 7, mode="nearest")[cell] - xyz[:, 2]
    under = surface[cell] - xyz[:, 2]

    echo, echoes = points["echoes"] & 15, points["echoes"] >> 4
    first, single, upper = echo <= 1, echoes <= 1, depth < TOP
    level = max(float(np.median(points["intensity"])), 1)
    strength = np.sqrt(points["intensity"] / np.float32(level))
    layer = np.searchsorted(DEPTHS, depth)
    steps = [
        np.abs(ahead - behind)[(ahead >= 0) & (behind >= 0)]
        for ahead, behind in ((surface[1:], surface[:-1]), (surface[:, 1:], surface[:, :-1]))
    ]
    top = height.max()
    return np.concatenate(
        [
            [cover, top, first.mean(), single.mean(), (echo == echoes).mean(), echoes.mean()],
            spread(height),
            spread(height / max(top, 1)),
            spread(depth[upper]),
            spread(np.sqrt(depth[under == 0])),
            spread(np.sqrt(under[first])),
            spread(np.sqrt(np.concatenate(steps))),
            _means(np.clip(returns.height / max(top, 1) * 5, 0, 4).astype(int), 5),
            _means(layer, len(DEPTHS), strength, single, first),
            *(
                spread(strength[chosen])
                for chosen in (first, single, ~first, upper & first, under == 0)
            ),
            spread(strength[upper]),
            _treetops(xyz, depth),
            _shapes(xyz[depth < 2 * TOP]),
        ],
        dtype=np.float32,
    )
