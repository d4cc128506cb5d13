"""Constructed scenes whose ground is known, and the ground filter applied to points."""

from dataclasses import dataclass

import numpy as np

from silvapoint.terrain import detect_ground, surface_through
from silvapoint_models.geometry.voxels import voxelise


def soil(rng, half, density=300):
    """A level square of slightly rough ground about the origin."""
    xy = rng.uniform(-half, half, (int(4 * half**2 * density), 2))
    bumps = 0.02 * np.sin(2.1 * xy[:, 0]) * np.sin(1.7 * xy[:, 1])
    return np.column_stack([xy, bumps + rng.normal(0, 0.005, len(xy))])


def stem(rng, foot, radius, length, flare=0.0):
    """An upright tube, which is wider by ``flare`` at its foot."""
    count = int(5000 * (radius + flare / 4) * length)
    z, angle = rng.uniform(0, length, count), rng.uniform(0, 2 * np.pi, count)
    radii = radius + flare * np.exp(-z / 0.6) + rng.normal(0, 0.002, count)
    return np.column_stack([radii * np.cos(angle), radii * np.sin(angle), z]) + foot


def ball(rng, centre, radius, count):
    ways = rng.normal(size=(count, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    return centre + radius * rng.random((count, 1)) ** (1 / 3) * ways


def plant(rng, foot, length=8):
    """A stem with a round crown."""
    crown = ball(rng, np.add(foot, [0, 0, length]), 1.6, 6000)
    return np.vstack([stem(rng, foot, 0.14, length), crown])


def bank(rng, degrees, rise=2.5, half=5):
    """The two terraces, and the face that rises eastward from x = 0 between them."""
    run = rise / np.tan(np.radians(degrees))
    terraces = soil(rng, half)
    terraces = terraces[(terraces[:, 0] < 0) | (terraces[:, 0] > run)]
    terraces[terraces[:, 0] > 0, 2] += rise
    up, y = rng.random(int(1000 * rise * half)), rng.uniform(-half, half, int(1000 * rise * half))
    rough = 0.05 * np.sin(3 * y) * np.sin(np.pi * up) + rng.normal(0, 0.008, len(y))
    return terraces, np.column_stack([run * up + rough, y, rise * up])


def turned(xyz, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return xyz @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


@dataclass
class Labels:
    is_ground: np.ndarray
    is_below: np.ndarray
    height: np.ndarray
    used_classes: bool


def labels_of(xyz, classified=None, search=True):
    """The labels of each point, or None without ground."""
    voxels, voxel = voxelise(xyz)
    marks = np.zeros(len(voxels), bool)
    if classified is not None:
        marks[voxel[classified]] = True
    ground = detect_ground(lambda: [(voxels.xyz, marks)], search)
    if ground is None:
        return None
    is_ground, is_below = ground.classify(voxels.xyz, marks)
    height = surface_through(lambda: [voxels.xyz[is_ground]]).heights(voxels.xyz)
    return Labels(is_ground[voxel], is_below[voxel], height[voxel], ground.used_classes)


def labels_of_parts(*parts):
    """The labels of each part of a scene."""
    labels = labels_of(np.vstack(parts))
    assert labels is not None
    ends = np.cumsum([len(part) for part in parts])[:-1]
    fields = (np.split(field, ends) for field in (labels.is_ground, labels.is_below, labels.height))
    return [Labels(*part, labels.used_classes) for part in zip(*fields, strict=True)]
