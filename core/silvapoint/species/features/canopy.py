"""Describe a patch's lidar: canopy structure, crown tops, echoes and intensity.

Most descriptors are measured down from the canopy's surface, so they mean the same for one crown
as for a stand, and depend little on how well the ground is known.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from silvapoint.species.data.samples import NEVER_CANOPY, PatchReturns, unpack_echoes
from silvapoint_models.geometry import shape
from silvapoint_models.parallel import kernel

LOWEST_CANOPY = 2.0  # metres
# The rest define the descriptors, so changing any of them invalidates stored models.
CELL = 0.5  # metres, of the canopy surface model
TOP_WINDOW = 7  # cells across the window whose highest point is the local top
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
HEIGHT_BINS = 5  # equal parts of the patch's height
DEPTHS = np.array([0.75, 1.5, 3, 6, 12])  # metres below the local top, where layers end
RINGS = np.array([0.3, 0.6, 0.9, 1.3, 2.0])  # metres from a treetop, where rings end
UPPER_CROWN = 3.0  # metres below the local top: the part that shows the species best
SLICE, SLICES = 0.5, 6  # metres and number of the slices in which a treetop's width is measured
SHAPE_NEIGHBOURS = 12
SHAPE_SCALE = 0.25  # metres; the point spacing that the shape features are relative to
SHAPE_COLUMNS = [0, 1, 2, 3, 4, 5, 6, 7, 11]  # those used of ``shape.describe``
MAX_SHAPE_POINTS, MAX_TREETOPS = 1500, 40


@kernel
def _summarise_sorted(values: np.ndarray) -> np.ndarray:
    figures = np.full(2 + len(QUANTILES), np.nan)
    if len(values):
        figures[0], figures[1] = values.mean(), values.std()
        for k, place in enumerate(QUANTILES * (len(values) - 1)):
            below, above = values[int(place)], values[int(np.ceil(place))]
            figures[2 + k] = below + (above - below) * (place % 1)
    return figures


def distribution_summary(values: np.ndarray) -> np.ndarray:
    """Mean, standard deviation and quantiles (7,); NaN if there are no values."""
    return _summarise_sorted(np.sort(values).astype(float))


def _group_means(group: np.ndarray, groups: int, *values: np.ndarray) -> np.ndarray:
    """Each group's share of the points, then its mean of each of ``values``; NaN if empty."""
    count = np.bincount(group, minlength=groups)[:groups]
    sums = [np.bincount(group, column, groups)[:groups] for column in values]
    means = [total / np.where(count, count, np.nan) for total in sums]
    return np.concatenate([count / max(len(group), 1), *means])


def canopy_of(returns: PatchReturns) -> np.ndarray:
    """Which returns (N,) are in the canopy."""
    other_class = np.isin(returns.points["classification"], NEVER_CANOPY)
    return (returns.height > LOWEST_CANOPY) & ~other_class


def canopy_cover(returns: PatchReturns) -> float:
    """Share of the square metres with returns that have one in the canopy, leafless or not."""
    x, y = (np.maximum(returns.points[axis], 0).astype(int) for axis in "xy")
    cell = y * (x.max(initial=0) + 1) + x
    covered = np.count_nonzero(np.bincount(cell[canopy_of(returns)]))
    scanned = np.count_nonzero(np.bincount(cell))
    return int(covered) / max(int(scanned), 1)


def _describe_treetops(xyz: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """How fast crowns fall away from their tops, and how their upper points lie around them."""
    tops = xyz[depth == 0][:MAX_TREETOPS]
    near = np.flatnonzero(depth < 2 * UPPER_CROWN)
    distance, top = KDTree(tops[:, :2]).query(xyz[near, :2], distance_upper_bound=RINGS[-1])
    found = np.isfinite(distance) & (distance > 0)
    distance, top, near = distance[found], top[found], near[found]
    drop, ring = tops[top, 2] - xyz[near, 2], np.searchsorted(RINGS, distance)
    highest = np.full((len(tops), len(RINGS)), np.inf)
    np.minimum.at(highest, (top, ring), drop)
    known = np.isfinite(highest)
    outline = _group_means(
        np.nonzero(known)[1], len(RINGS), np.minimum(highest[known], 2 * UPPER_CROWN)
    )
    layer = np.clip(drop / SLICE, 0, SLICES).astype(int)
    return np.concatenate(
        [
            outline[len(RINGS) :],
            _group_means(ring, len(RINGS), drop),
            _group_means(layer, SLICES, distance),
        ]
    )


def _describe_neighbourhoods(xyz: np.ndarray) -> np.ndarray:
    """How linear, flat, upright and crowded the neighbourhoods of crown points are."""
    if len(xyz) < SHAPE_NEIGHBOURS:
        return np.full(2 * len(SHAPE_COLUMNS), np.nan)
    _, neighbours = KDTree(xyz, balanced_tree=False).query(xyz[:MAX_SHAPE_POINTS], SHAPE_NEIGHBOURS)
    features = shape.describe(xyz, neighbours.astype(np.int32), SHAPE_SCALE)[0][:, SHAPE_COLUMNS]
    return np.concatenate([features.mean(axis=0), features.std(axis=0)])


def describe_canopy(returns: PatchReturns) -> np.ndarray:
    """A fixed number of descriptors, NaN where undefined, for a patch with at least one return.

    Intensity is divided by the patch's median, so that it is comparable between surveys.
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
    depth = ndimage.maximum_filter(surface, TOP_WINDOW, mode="nearest")[cell] - xyz[:, 2]
    below_surface = surface[cell] - xyz[:, 2]

    return_number, return_count = unpack_echoes(points)
    first, single, upper = return_number <= 1, return_count <= 1, depth < UPPER_CROWN
    median_intensity = max(float(np.median(points["intensity"])), 1)
    relative_intensity = np.sqrt(points["intensity"] / np.float32(median_intensity))
    layer = np.searchsorted(DEPTHS, depth)
    steps = [
        np.abs(ahead - behind)[(ahead >= 0) & (behind >= 0)]
        for ahead, behind in ((surface[1:], surface[:-1]), (surface[:, 1:], surface[:, :-1]))
    ]
    top = height.max()
    return np.concatenate(
        [
            [
                cover,
                top,
                first.mean(),
                single.mean(),
                (return_number == return_count).mean(),
                return_count.mean(),
            ],
            distribution_summary(height),
            distribution_summary(height / max(top, 1)),
            distribution_summary(depth[upper]),
            distribution_summary(np.sqrt(depth[below_surface == 0])),
            distribution_summary(np.sqrt(below_surface[first])),
            distribution_summary(np.sqrt(np.concatenate(steps))),
            _group_means(
                np.clip(returns.height / max(top, 1) * HEIGHT_BINS, 0, HEIGHT_BINS - 1).astype(int),
                HEIGHT_BINS,
            ),
            _group_means(layer, len(DEPTHS), relative_intensity, single, first),
            *(
                distribution_summary(relative_intensity[chosen])
                for chosen in (first, single, ~first, upper & first, below_surface == 0)
            ),
            distribution_summary(relative_intensity[upper]),
            _describe_treetops(xyz, depth),
            _describe_neighbourhoods(xyz[depth < 2 * UPPER_CROWN]),
        ],
        dtype=np.float32,
    )
