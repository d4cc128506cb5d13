"""Thin a labelled scan to the detail that measuring needs, whatever its density."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from silvapoint.errors import SilvapointError
from silvapoint.labels import Component
from silvapoint.terrain.columns import columns_of
from silvapoint_models.geometry.voxels import FINEST_VOXEL, WIDEST, bounds, voxelise

SIDES = {Component.WOOD: 0.01, Component.LEAF: 0.04, Component.GROUND: 0.04}  # of cells, metres
FEWEST_IN_COLUMN = 20


@dataclass(frozen=True)
class Thinned:
    """M cells that stand for a scan's points. Neither depends on the points' order."""

    origin: np.ndarray  # (3,) metres on the map
    xyz: np.ndarray  # (M, 3) metres from the origin, never negative
    component: np.ndarray  # (M,)
    height: np.ndarray | None  # (M,) metres above the ground, if there is ground

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, rows: np.ndarray | slice) -> Thinned:
        height = None if self.height is None else self.height[rows]
        return Thinned(self.origin, self.xyz[rows], self.component[rows], height)


def cells(xyz: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The centroids (M, 3) of ``xyz`` (N, 3) in cubes of ``side``, and each point's cube (N,).

    A part of a thinned scan gets the same cubes as the whole, in the same order.
    """
    if not len(xyz):
        return np.empty((0, 3)), np.empty(0, np.int32)
    (low, far), zoom = bounds(xyz), FINEST_VOXEL / side
    corner = np.floor(low / side) * side
    if far.max() * zoom <= WIDEST:
        corner = np.minimum(corner, 0)  # the order of the cubes counts from the corner
    if (far - corner).max() * zoom > WIDEST:
        raise SilvapointError(f"It is over {WIDEST / zoom:,.0f} m wide. Split it into plots.")
    voxels, voxel = voxelise((xyz - corner) * zoom, np.zeros(3))
    return voxels.xyz.astype(np.float64) / zoom + corner, voxel


def clumps(xyz: np.ndarray, gap: float) -> np.ndarray:
    """Number (N,) the points ``xyz`` alike where steps of at most ``gap`` connect them."""
    pairs = KDTree(xyz).query_pairs(gap, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(xyz), len(xyz)))
    return connected_components(links, directed=False)[1]


def without_strays(xyz: np.ndarray) -> np.ndarray:
    """Which of ``xyz`` (N, 3) have company in their column, 4 m wide, as strays do not."""
    column = columns_of(xyz, 4.0).column
    crowded = np.bincount(column) >= min(FEWEST_IN_COLUMN, int(np.bincount(column).max()))
    return crowded[column]
