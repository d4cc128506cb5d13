"""Look for pieces of stem in slices above the ground."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.terrain.columns import columns_of
from silvapoint.trees.stems.lookup import Lookup, unit
from silvapoint.trees.stems.sections import (
    FEWEST_POINTS,
    UP,
    Section,
    best_fit,
    fit_blurred,
    guess,
    is_sound,
)
from silvapoint_models.geometry.grouping import groups_of
from silvapoint_models.parallel import each, kernel

SLICE, HIGHEST_SLICE = 0.5, 5.0  # metres
RING_TRIALS = 300
WIDEST_BLURRED = 0.15  # metres of radius; thicker stems show their ring in any scan


@kernel
def seed_near(
    points: Lookup, centre: np.ndarray, axis: np.ndarray, radius: float, doubt: float
) -> Section:
    """The section near a guess that may be off by the share ``doubt`` of its radius."""
    best = best_fit(points, guess(centre, axis, radius), 0.3, 0.02 + doubt * radius, 0.1 + doubt)
    return best_fit(points, best, 0.25, 0.01, 0.15) if is_sound(best) else best


def _upright(xyz: np.ndarray) -> np.ndarray:
    """Which of ``xyz`` (N, 3) have neighbours above and below, as on a stem but not on a limb."""
    apart, near = KDTree(xyz).query(xyz, np.arange(min(14, len(xyz))) + 1, workers=-1)
    spread = xyz[near].var(axis=1)
    return (spread[:, 2] > 0.25 * spread.sum(axis=1)) & (apart[:, 3] < 1)


def _floor_without_ground(xyz: np.ndarray) -> np.ndarray:
    """Heights (N,) over the feet of the stems, by a floor that rises away from each."""
    columns = columns_of(xyz, 0.5)
    feet = columns.lowest
    distance, near = KDTree(feet[:, :2]).query(feet[:, :2], np.arange(min(len(feet), 150)) + 1)
    return xyz[:, 2] - (feet[near, 2] + 0.3 * distance).min(axis=1)[columns.column]


def _whole_piece(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre, axis and radius, if all of ``xyz`` (N, 3) is one stem."""
    middle = xyz.mean(axis=0)
    offset = xyz - middle
    lean = offset[:, :2].T @ offset[:, 2] / (offset[:, 2] @ offset[:, 2] + 0.003 * len(xyz))
    flat = offset[:, :2] - offset[:, 2:] * lean
    squares = np.square(flat).sum(axis=1)
    # An arc's centre lies behind its points.
    behind = np.linalg.solve(flat.T @ flat + 1e-5 * len(xyz) * np.eye(2), flat.T @ squares / 2)
    radius = np.clip(np.median(np.linalg.norm(flat - behind, axis=1)), 0.02, 3)
    return middle + np.append(behind, 0), unit(np.append(lean, 1)), float(radius)


def _hidden_ring(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The same for the cleanest ring in a thicket, among circles through three near points."""
    rng, xy = np.random.default_rng(0), xyz[:, 0] + 1j * xyz[:, 1]
    first = rng.integers(len(xy), size=RING_TRIALS)
    near = KDTree(xyz[:, :2]).query(xyz[first, :2], 50)[1]
    picked = np.take_along_axis(near, rng.integers(10, 50, (RING_TRIALS, 2)), axis=1)
    a, b = (xy[picked] - xy[first, None]).T
    offset = (a * abs(b) ** 2 - b * abs(a) ** 2) / (2j * (a * b.conj()).imag + 1e-9)
    centre, radius = xy[first] + offset, np.clip(abs(offset), 0.02, 0.8)
    miss = abs(xy[:: 1 + len(xy) // 1000] - centre[:, None]) - radius[:, None]
    on, off = (abs(miss) < 0.015).sum(axis=1), ((abs(miss) > 0.025) & (miss < 0.06)).sum(axis=1)
    best = np.argmax(on - 0.7 * off)
    return np.array([centre[best].real, centre[best].imag, xyz[:, 2].mean()]), UP, radius[best]


def _upright_wood(scan: Thinned) -> tuple[np.ndarray, np.ndarray]:
    """Places (N, 3) of low, upright wood, and their heights (N,)."""
    low = scan.component == Component.WOOD
    if scan.height is not None:
        low &= scan.height < HIGHEST_SLICE
    coarse, cell = cells(scan.xyz[low], 0.06)
    if len(coarse) < FEWEST_POINTS or not (upright := _upright(coarse)).any():
        return np.empty((0, 3)), np.empty(0)
    coarse = np.maximum(coarse[upright], 0)
    if scan.height is None:
        height = _floor_without_ground(coarse)
    else:
        height = (np.bincount(cell, scan.height[low]) / np.bincount(cell))[upright]
    sliced = (height > 0.3) & (height < HIGHEST_SLICE)
    return coarse[sliced], height[sliced]


class Seed(NamedTuple):
    section: Section
    floor: float  # the elevation under it
    blurred: bool


def _seeds_in(wood: Lookup, piece: np.ndarray, height: np.ndarray) -> list[Seed]:
    if np.ptp(piece[:, 2]) < 0.15:
        return []
    floor = float(np.median(piece[:, 2] - height))
    centre, axis, radius = _whole_piece(piece)
    ring = seed_near(wood, centre, axis, radius, 0.4)
    seeds = [Seed(ring, floor, False)]
    if len(piece) > 50 and (ring.purity < 0.85 or ring.cover < 0.5):
        seeds.append(Seed(seed_near(wood, *_hidden_ring(piece), 0.05), floor, False))
    if radius < WIDEST_BLURRED:
        seeds.append(Seed(fit_blurred(wood, guess(piece.mean(axis=0), axis, radius)), floor, True))
    return seeds


def find_seeds(scan: Thinned, wood: Lookup) -> list[Seed]:
    """Sections that may be of stems, the likeliest first and the blurred ones last."""
    xyz, height = _upright_wood(scan)
    # Flattened, the points of a sparse stem close up into a ring.
    flattened = np.column_stack([xyz[:, :2], np.floor(height / SLICE) * 10])
    pieces = [rows for rows in groups_of(clumps(flattened, 0.11)) if len(rows) >= 4]
    found = each(lambda rows: _seeds_in(wood, xyz[rows], height[rows]), pieces)
    seeds = [seed for own in found for seed in own]

    def rank(seed: Seed) -> tuple[bool, float]:
        section = seed.section
        return seed.blurred, -section.support * (section.cover * section.purity) ** 3

    return sorted((seed for seed in seeds if is_sound(seed.section)), key=rank)
