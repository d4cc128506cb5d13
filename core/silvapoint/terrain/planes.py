"""Fit planes to small sets of ground samples."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from silvapoint_models.parallel import core_count, kernel

BATCH = 32_768  # places whose neighbours are in memory at once
_LEAST_VARIANCE = 1e-4  # m²: samples in a line give a plane that is level across the line
# Weights fall with the square of distance. These two keep the nearest sample from deciding alone.
_SOFTENING = 0.01  # m²
_SOFTENING_SHARE = 0.1  # of the squared distance to the farthest sample


@dataclass(frozen=True)
class Planes:
    """One plane at each of M places."""

    anchor: np.ndarray  # (M, 3) the place, at the plane's elevation
    gradient: np.ndarray  # (M, 2)
    roughness: np.ndarray  # (M,) root mean square of the samples' residuals, in metres
    breadth: np.ndarray  # (M,) their spread in plan where it is least, in metres
    gap: np.ndarray  # (M,) metres to the nearest sample

    @property
    def slope(self) -> np.ndarray:
        """Metres (M,) of rise per metre."""
        return np.hypot(self.gradient[:, 0], self.gradient[:, 1])

    def heights(self, xyz: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """Height (N,) of each point of ``xyz`` (N, 3) above its ``plane`` (N,)."""
        return _heights(xyz, plane, self.anchor, self.gradient)


@kernel
def _heights(
    xyz: np.ndarray, plane: np.ndarray, anchor: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    heights = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        number = plane[row]
        heights[row] = xyz[row, 2] - anchor[number, 2]
        for axis in range(2):
            heights[row] -= (xyz[row, axis] - anchor[number, axis]) * gradient[number, axis]
    return heights


@kernel
def _fit(samples: np.ndarray, near: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares: the centroid, gradient, roughness and breadth (M, 7) of each set."""
    fits = np.zeros((len(near), 7))
    for row in range(len(near)):
        total = weights[row].sum()
        for rank in range(near.shape[1]):
            for axis in range(3):
                fits[row, axis] += weights[row, rank] * samples[near[row, rank], axis] / total
        xx = yy = _LEAST_VARIANCE
        xy = xz = yz = zz = 0.0
        for rank in range(near.shape[1]):
            sample, weight = near[row, rank], weights[row, rank] / total
            x, y = samples[sample, 0] - fits[row, 0], samples[sample, 1] - fits[row, 1]
            z = samples[sample, 2] - fits[row, 2]
            xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * z * z
            xy, xz, yz = xy + weight * x * y, xz + weight * x * z, yz + weight * y * z
        area = xx * yy - xy * xy
        east, north = (xz * yy - yz * xy) / area, (yz * xx - xz * xy) / area
        fits[row, 3], fits[row, 4] = east, north
        fits[row, 5] = np.sqrt(max(zz - east * xz - north * yz, 0.0))
        fits[row, 6] = np.sqrt(max((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0.0))
    return fits


def fit_planes(
    samples: np.ndarray,
    places: np.ndarray,
    count: int,
    *,
    skip: int = 0,
    weighted: bool = True,
    tree: KDTree | None = None,
) -> Planes:
    """Planes through the ``count`` of ``samples`` (S, 3) nearest to each of ``places``.

    ``places`` (M, 2) are compared in plan, and (M, 3) in space. With ``skip`` 1 the nearest
    sample is left out, which tests a sample against the others. ``tree`` is a search tree of the
    samples, if the caller has one.
    """
    ranks = np.arange(skip, min(count + skip, len(samples))) + 1
    if tree is None:
        tree = KDTree(samples[:, : places.shape[1]])
    fits, gap = np.empty((len(places), 7)), np.empty(len(places))
    for start in range(0, len(places), BATCH):
        rows = slice(start, start + BATCH)
        distance, near = tree.query(places[rows], ranks, workers=core_count())
        weights = np.ones_like(distance)
        if weighted:
            weights = 1 / (_SOFTENING + _SOFTENING_SHARE * distance[:, -1:] ** 2 + distance**2)
        fits[rows], gap[rows] = _fit(samples, near, weights), distance[:, 0]
    gradient = fits[:, 3:5]
    elevation = fits[:, 2] + ((places[:, :2] - fits[:, :2]) * gradient).sum(axis=1)
    anchor = np.column_stack([places[:, :2], elevation])
    return Planes(anchor, np.ascontiguousarray(gradient), fits[:, 5], fits[:, 6], gap)
