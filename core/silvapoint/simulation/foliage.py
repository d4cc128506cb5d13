"""Place leaves or needles on the tips of a skeleton."""

import numpy as np

from silvapoint.labels import Fuel
from silvapoint.simulation.branching import Branches
from silvapoint.simulation.forms import Form
from silvapoint.simulation.shapes import UP, make_blades, unit

THICKEST_SHOOT = 0.005  # metres of radius


def leafy_shoots(form: Form, branches: Branches, radii: np.ndarray) -> np.ndarray:
    """Which segments (B * S,) are thin shoots that carry foliage.

    Their points count as foliage, as they do when people label scans.
    """
    to_tip = branches.length[:, None] * (1 - np.arange(0.5, branches.segments) / branches.segments)
    in_leaf = branches.alive[:, None] & (to_tip < form.leafy_length)
    return (in_leaf & (radii[:, 1:] < THICKEST_SHOOT)).ravel()


def _attachments(
    rng: np.random.Generator, form: Form, skeleton: list[Branches], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """About ``count`` points on living tips and the heading of the shoot there, both (N, 3)."""
    leafy = [np.minimum(b.length, form.leafy_length) for b in skeleton]
    vigour = [
        length * b.alive * rng.gamma(3, size=len(length))
        for length, b in zip(leafy, skeleton, strict=True)
    ]
    per_vigour = count / sum(v.sum() for v in vigour)
    places = []
    for branches, length, share in zip(skeleton, leafy, vigour, strict=True):
        branch = np.repeat(np.arange(len(share)), rng.poisson(share * per_vigour))
        station = 1 - rng.random(len(branch)) * (length / branches.length)[branch]
        places.append(branches.at(branch, station))
    return np.concatenate([p for p, _ in places]), np.concatenate([h for _, h in places])


def grow_foliage(
    rng: np.random.Generator, form: Form, skeleton: list[Branches], most: int
) -> np.ndarray:
    """Blades for the tree's leaf area. Beyond about ``most``, fewer and larger ones stand in.

    A needleleaf blade is a bundle of needles, since no scanner resolves single ones.
    """
    wanted = form.leaf_area / (np.pi / 4 * form.leaf_length * form.leaf_width)
    enlarged = max(1, wanted / most)
    base, shoot = _attachments(rng, form, skeleton, int(wanted / enlarged))
    count = len(base)
    size = rng.uniform(0.65, 1.3, count)
    longer = enlarged ** (0.25 if form.needles else 0.5)
    length, width = size * form.leaf_length * longer, size * form.leaf_width * enlarged / longer

    scatter = rng.normal(size=(count, 3))
    if form.needles:
        outward = unit(np.cross(shoot, scatter)) * [1, 1, 1 - 0.5 * form.flatness]
        heading = unit(outward + shoot * rng.uniform(0.3, 1.2, (count, 1)))
        normal, stalk = rng.normal(size=(count, 3)), 0.0
    else:
        normal = unit(UP + form.leaf_tilt * rng.normal(size=(count, 3)))
        heading = unit(np.cross(normal, np.cross(0.8 * shoot + scatter, normal)))
        stalk = rng.uniform(0.1, 0.6)
        base = base + rng.normal(size=(count, 3)) * form.leaf_length * rng.uniform(0.05, 0.3)
    centre = base + heading * (length * (0.5 + stalk))[:, None]
    return make_blades(centre, heading, normal, length, width, Fuel.CANOPY_FOLIAGE)
