"""Clouds of solids whose volume is known."""

import numpy as np


def tube(start, end, radius, end_radius=None, spacing=0.01, noise=0.001, arc=360, seed=0):
    """Points on a cone between two places, and its volume."""
    rng = np.random.default_rng(seed)
    start, end = np.array(start, float), np.array(end, float)
    top = radius if end_radius is None else end_radius
    length = np.linalg.norm(end - start)
    count = int(2 * np.pi * max(radius, top) * length * arc / 360 / spacing**2)
    along, angle = rng.random(count), np.radians(arc) * rng.random(count)
    axis = (end - start) / length
    across = np.cross(axis, [0.1, 0.9, 0.2])
    across /= np.linalg.norm(across)
    outward = np.outer(np.cos(angle), across) + np.outer(np.sin(angle), np.cross(axis, across))
    xyz = (
        start + np.outer(along, end - start) + outward * (radius + (top - radius) * along)[:, None]
    )
    volume = np.pi / 3 * length * (radius**2 + radius * top + top**2)
    return xyz + rng.normal(0, noise, xyz.shape), volume


def joined(*parts):
    return np.concatenate([xyz for xyz, _ in parts]), sum(volume for _, volume in parts)


def limb(height, bearing, stem_radius, length, radius, end_radius=None, rise=0.5, **options):
    """A branch that starts at the bark of a stem on the z axis."""
    out = np.array([np.cos(bearing), np.sin(bearing), 0])
    start = out * stem_radius + [0, 0, height]
    heading = out * np.cos(rise) + [0, 0, np.sin(rise)]
    return tube(start, start + length * heading, radius, end_radius, **options)


def branched(**options):
    limbs = [limb(3 + n, 2.4 * n, 0.15, 2.5, 0.05, 0.03, **options) for n in range(5)]
    return joined(tube([0, 0, 0], [0, 0, 9], 0.15, **options), *limbs)


def gapped():
    xyz, volume = tube([0, 0, 0], [0, 0, 12], 0.2, 0.1)
    return xyz[(xyz[:, 2] < 4) | (xyz[:, 2] > 5.5)], volume


SHAPES = {
    "cylinder": lambda: tube([0, 0, 0], [0, 0, 10], 0.15),
    "short cylinder": lambda: tube([0, 0, 0], [0, 0, 2], 0.1),
    "thin pole": lambda: tube([0, 0, 0], [0, 0, 4], 0.025, spacing=0.004, noise=0.0005),
    "giant": lambda: tube([0, 0, 0], [0, 0, 15], 1.2, 0.9, spacing=0.03),
    "cone": lambda: tube([0, 0, 0], [0, 0, 15], 0.25, 0.01),
    "leaning": lambda: tube([0, 0, 0], [5, 2, 8], 0.15, 0.1),
    "sparse": lambda: tube([0, 0, 0], [0, 0, 10], 0.2, 0.1, spacing=0.05),
    "one-sided": lambda: tube([0, 0, 0], [0, 0, 10], 0.2, 0.1, arc=160),
    "gapped": gapped,
    "branched": branched,
    "thin branches": lambda: joined(
        tube([0, 0, 0], [0, 0, 6], 0.06),
        *(limb(2 + n / 2, 2.4 * n, 0.06, 2, 0.02, spacing=0.006) for n in range(7)),
    ),
    "fork": lambda: joined(
        tube([0, 0, 0], [0, 0, 4], 0.2),
        tube([0.08, 0, 4], [2, 0, 9], 0.13, 0.1),
        tube([-0.08, 0, 4], [-2, 1, 9], 0.13, 0.1),
    ),
}
