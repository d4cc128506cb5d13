"""Find the points that two files both hold, though each may have rounded them its own way."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from silvapoint.scans.deliveries.footprints import (
    VOXEL,
    Footprint,
    centres_of,
    keys_of,
    voxel_hash,
    voxels_of,
)
from silvapoint.terrain.boxes import beyond

FINEST_TOLERANCE = 0.0002  # metres; covers single precision within a kilometre of the origin
SLACK = 1e-4  # share of the tolerance, for the error of arithmetic
MOST_TIES = 0.3  # share of the points; dropping one decimal makes a tenth of each coordinate a tie


class SharedPoints(NamedTuple):
    """One point from each sampled voxel of a file.

    Voxels count alike, since in dense parts any point has another within the rounding error.
    """

    xyz: np.ndarray  # (N, 3)
    shared: np.ndarray  # (N,) whether the other file has the point
    in_common_voxel: np.ndarray  # (N,) whether the other file has any point in its voxel


def shared_points(footprint: Footprint, other: Footprint) -> SharedPoints:
    """Look up the sample of ``footprint`` in that of the ``other``."""
    tolerance = np.maximum((footprint.rounding + other.rounding) / 2, FINEST_TOLERANCE)
    voxels = voxels_of(footprint.sample)
    # Near a face of its voxel, rounding may have moved a point's twin out of the sample.
    inner = (np.abs(footprint.sample - centres_of(voxels)) < VOXEL / 2 - tolerance).all(axis=1)
    rows = np.flatnonzero(inner & (voxel_hash(voxels) < other.sample_share))
    keys, first_rows = np.unique(keys_of(voxels[rows]), return_index=True)
    xyz = footprint.sample[rows[first_rows]]

    candidates = other.sample[beyond(other.sample, footprint.box) < VOXEL]
    in_common_voxel = np.isin(keys, keys_of(voxels_of(candidates)))
    shared = np.zeros(len(xyz), bool)
    if in_common_voxel.any():
        tree = KDTree(candidates / tolerance, balanced_tree=False)
        distance, _ = tree.query(xyz[in_common_voxel] / tolerance, p=np.inf, distance_upper_bound=2)
        within, up_to = distance < 1 - SLACK, distance < 1 + SLACK
        # A point midway between two steps may be rounded up in one file and down in the other.
        # But if many are a whole step apart, they are neighbours in a dense cloud.
        are_ties = within.sum() >= (1 - MOST_TIES) * up_to.sum()
        shared[in_common_voxel] = up_to if are_ties else within
    return SharedPoints(xyz, shared, in_common_voxel)
