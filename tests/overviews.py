"""Scenes, and the coarse overview in which noise, orientation and scale are judged."""

import laspy
import numpy as np
from solids import tube

from silvapoint_models.geometry.voxels import coarsen, voxelise


def overview(xyz):
    """Centroids of the 16 cm voxels, their counts of 2 cm voxels, and each point's voxel."""
    voxels, voxel_of_point = voxelise(xyz)
    coarse = np.arange(len(voxels))
    for _ in range(3):
        voxels, parent = coarsen(voxels)
        coarse = parent[coarse]
    return voxels.xyz, np.bincount(coarse), coarse[voxel_of_point]


def real_scan(scans, name):
    xyz = laspy.read(scans / f"{name}.laz").xyz
    return xyz - xyz.min(axis=0)


def ground(width=12, slope=0, seed=0):
    xy = np.random.default_rng(seed).uniform(0, width, (100 * width**2, 2))
    return np.column_stack([xy, slope * xy[:, 0]])


def pole_with_crown(foot=(0, 0, 0), height=18, diameter=0.3, seed=0):
    """A stem that carries a round crown in the upper third of its height."""
    rng = np.random.default_rng(seed)
    top = [0, 0, 0.8 * height]
    stem, _ = tube([0, 0, 0], top, diameter / 2, diameter / 3, spacing=height / 400, seed=seed)
    crown = rng.uniform(-1, 1, (12_000, 3))
    crown = crown[np.linalg.norm(crown, axis=1) < 1] * [0.12, 0.12, 0.2] * height + top
    return np.vstack([stem, crown]) + foot


def stand(slope=0, height=18, diameter=0.3, spacing=4):
    """Nine such trees, without their ground."""
    places = [(spacing * (i + 0.5), spacing * (j + 0.5)) for i in range(3) for j in range(3)]
    return np.vstack(
        [
            pole_with_crown((x, y, slope * x), height, diameter, seed)
            for seed, (x, y) in enumerate(places)
        ]
    )


def forest(slope=0):
    return np.vstack([ground(slope=slope), stand(slope)])
