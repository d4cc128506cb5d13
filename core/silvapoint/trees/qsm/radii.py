"""Radii for every section, from the fits where they are good and from taper where not.

Beams are as wide as twigs, so thin wood always measures too thick. A branch is expected to follow
the pipe model from a twig's radius up, and a stem to narrow towards its tip. How far a tree departs
from that is smoothed along its branches, with each fit weighed by its error.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import SIDES
from silvapoint.trees.qsm.architecture import Architecture
from silvapoint.trees.stems.tracks import ERROR, RADIUS, SCATTER
from silvapoint_models.parallel import kernel

# The constants were set on simulated trees, where the errors change little over a wide range.
SHOOT = 0.1  # metres of branch that a twig's radius carries
PIPE_EXPONENT, PIPE_DOUBT = 0.38, 0.05  # radius grows with this power of the length carried
STEM_TAPER, STEM_PIPE = 0.6, 0.15  # the same for a stem: of the way to its tip, and of its load
STEM_DRIFT = 0.03  # of the logarithm of the radius, per root metre
BRANCH_SPREAD = 0.18  # of the logarithm of the radius about the pipe model


@dataclass(frozen=True)
class Radii:
    """For each of S sections: its ``radius`` in metres, and whether a fit ``measured`` it."""

    radius: np.ndarray
    measured: np.ndarray


@kernel
def _smooth(
    parent: np.ndarray, kept: np.ndarray, drift: np.ndarray, seen: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """The likeliest values (S,) where each is ``kept`` times its parent's, give or take a
    variance of ``drift``, and was ``seen`` with the inverse variance ``trust``."""
    precision, pull = trust.copy(), trust * seen
    for row in range(len(parent) - 1, 0, -1):
        passed = kept[row] / (1 + drift[row] * precision[row])
        precision[parent[row]] += passed * kept[row] * precision[row]
        pull[parent[row]] += passed * pull[row]
    value = np.empty(len(parent))
    value[0] = pull[0] / (precision[0] + 1e-9)
    for row in range(1, len(parent)):
        expected = kept[row] * value[parent[row]]
        value[row] = (expected + drift[row] * pull[row]) / (1 + drift[row] * precision[row])
    return value


@kernel
def _narrowing(parent: np.ndarray, radius: np.ndarray, most: np.ndarray) -> None:
    for row in range(1, len(parent)):
        radius[row] = min(radius[row], most[row] * radius[parent[row]])


def _readings(track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each fitted radius, and its standard error; infinite without a fit."""
    radius = track[:, RADIUS]
    blur = track[:, SCATTER] / radius
    # Wood that sways between scans is seen several times over, and fits too thick.
    corrected = np.log(radius) - 0.15 * blur - 1.2 * blur**2
    corrected += (SIDES[Component.WOOD] / radius) ** 2 / 20  # an arc's centroid lies inside it
    error = track[:, ERROR]  # a loose fit is more often a wrong one than its error tells
    parts = [np.full(len(track), 0.01), error, 30 * error**2, 4 * blur**2, 0.001 / radius]
    return corrected, np.linalg.norm(parts, axis=0)


@kernel
def _cut_off(
    parent: np.ndarray, tips: np.ndarray, missing: np.ndarray, sure: np.ndarray
) -> np.ndarray:
    """Metres of branch (S,) that each section carried before its ``tips`` broke off or were hidden.

    A branch that is ``sure`` to its end and thick there has lost what is ``missing`` to its radius.
    """
    lost = np.zeros(len(parent))
    for tip in tips:
        row, found, least = tip, 0, np.inf
        for _ in range(5):
            if sure[row]:
                found, least = found + 1, min(least, missing[row])
            row = max(parent[row], 0)
        if found >= 3:
            lost[tip] = max(least, 0.0)
    for row in range(len(parent) - 1, 0, -1):
        lost[parent[row]] += lost[row]
    return lost


def _pipe_exponent(
    gain: np.ndarray, load: np.ndarray, doubt: np.ndarray, stem: np.ndarray
) -> float:
    """The power by which a branch's radius ``gain`` over a twig's follows its ``load``."""
    trials = np.linspace(0.2, 0.6, 81)
    fitted = np.isfinite(doubt) & ~stem & (load > 1)
    miss = (gain[fitted] - trials[:, None] * load[fitted]) ** 2 / (doubt[fitted] ** 2 + 0.2**2)
    weight = 1 / (1 + (doubt[fitted] / 0.1) ** 2)
    cost = 0.3 * np.log1p(miss) @ weight + 0.5 * ((trials - PIPE_EXPONENT) / PIPE_DOUBT) ** 2
    exponent = float(trials[cost.argmin()])
    # The stem carries all the pipes, and more wood besides.
    sure = stem & (doubt < 0.1) & (load > 3)
    if sure.any():
        exponent = min(exponent, float(np.quantile(gain[sure] / load[sure], 0.1)))
    return exponent


def find_radii(track: np.ndarray, tree: Architecture, twig_radius: float) -> Radii:
    seen, doubt = _readings(track)
    stem, before = tree.order == 0, np.maximum(tree.parent, 0)
    gain, carried = seen - np.log(twig_radius), tree.carried + tree.length / 2
    tips = np.flatnonzero(~stem & (tree.extension < 0))
    missing = SHOOT * np.exp(gain / PIPE_EXPONENT) - carried
    lost = _cut_off(tree.parent, tips, missing, ~stem & (doubt < 0.12))
    load = np.log1p((carried + lost) / SHOOT)
    exponent = _pipe_exponent(gain, load, doubt, stem)
    taper = STEM_TAPER * np.log(tree.to_tip + 0.2) + STEM_PIPE * load
    expected = np.where(stem, taper, np.log(twig_radius) + exponent * load)

    change = np.abs(expected - expected[before])
    kept = np.exp(-(change + 0.1 * tree.length) / 1.5) * (tree.position > 0)
    drift = BRANCH_SPREAD**2 * (1 - kept**2) + 1e-6
    # A foot swells and a fork steps, more than the rest of a stem.
    rise = track[:, 2] - track[0, 2]
    walk = STEM_DRIFT**2 * tree.length * (1 + 60 * np.exp(-rise / 0.5)) + (0.3 * change) ** 2
    kept, drift = np.where(stem, 1.0, kept), np.where(stem, walk + 1e-6, drift)

    trust = 1 / doubt**2
    trust[0] = max(trust[0], 1e-3)  # a stem without any fit keeps its guess
    weight = np.where(stem, 1.0, 1 / (1 + ((seen - expected) / (doubt * 4 + 0.4)) ** 2))
    for _ in range(5):
        departure = _smooth(tree.parent, kept, drift, seen - expected, trust * weight)
        miss = (seen - expected - departure) / (doubt + 0.02)
        weight = 1 / (1 + (miss / np.where(miss > 0, 1.5, 2.5)) ** 2) ** 2
    radius = np.maximum(np.exp(expected + departure), twig_radius)
    _narrowing(tree.parent, radius, np.where(stem, 1.1, np.where(tree.position > 0, 1.1, 1.0)))
    return Radii(radius, (doubt < 0.2) & (weight > 0.25))
