"""Find seeds: sections of stem near the ground, from which to track.

Wood whose neighbourhood is upright is cut into horizontal slices, and each slice is clustered in
plan. A cluster gives up to three seeds: from an algebraic circle fit to all its points, from RANSAC
if that fit is poor, and from the method of moments if it is thin.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.terrain.columns import columns_of
from silvapoint.trees.stems.cylinder_fit import MIN_POINTS, fit_with_restarts
from silvapoint.trees.stems.moment_fit import fit_by_moments
from silvapoint.trees.stems.point_index import PointIndex
from silvapoint.trees.stems.sections import Section, is_valid_fit, unfitted
from silvapoint.trees.stems.vectors import UP, normalised
from silvapoint_models.geometry.grouping import groups_of
from silvapoint_models.parallel import core_count, each, kernel

# All constants here were set by hand against simulated trees and plots.

# Upright wood, and its clusters.
CELL_SIZE = 0.06  # metres; wood is thinned to this first
UPRIGHT_NEIGHBOURS = 14  # cells, counting the cell itself
MIN_VERTICAL_VARIANCE = 0.25  # share of the neighbours' variance
ISOLATION_RANK = 3  # a cell is isolated unless it has this many others
ISOLATION_DISTANCE = 1.0  # within so many metres
MIN_SEED_HEIGHT = 0.3  # metres above the ground
MAX_SEED_HEIGHT = 5.0
SLICE_THICKNESS = 0.5  # metres
CLUSTER_GAP = 0.11  # metres in plan
MIN_CLUSTER_CELLS = 4
MIN_CLUSTER_HEIGHT = 0.15  # metres from its lowest cell to its highest

# The surface that stands in for the ground in a scan without any.
BASE_COLUMN_SIZE = 0.5  # metres
BASE_NEIGHBOURS = 150  # columns
BASE_MAX_SLOPE = 0.3  # rise over run

# The algebraic circle fit. The ridge terms are per point.
LEAN_RIDGE = 0.003  # m²; keeps a shallow cluster upright
CENTRE_RIDGE = 1e-5  # m²; keeps the centre of a straight line finite
MIN_RADIUS = 0.02  # metres
MAX_RADIUS = 3.0
ALGEBRAIC_UNCERTAINTY = 0.4  # share of the radius

# RANSAC, which is tried on a large cluster if the algebraic fit has a low inlier share or coverage.
GOOD_INLIER_SHARE = 0.85
GOOD_COVERAGE = 0.5
RANSAC_TRIALS = 300
RANSAC_NEIGHBOURS = 50  # a sample is one point and two of its nearest so many,
RANSAC_SKIPPED_NEIGHBOURS = 10  # but not of the very nearest
RANSAC_MAX_RADIUS = 0.8  # metres
RANSAC_MAX_POINTS = 1000  # more are subsampled for scoring
RANSAC_INLIER_DISTANCE = 0.015  # metres from the circle
RANSAC_OUTLIER_DISTANCE = 0.025  # points farther off count against it,
RANSAC_OUTLIER_RANGE = 0.06  # up to this far outside
RANSAC_OUTLIER_PENALTY = 0.7  # in inliers
RANSAC_UNCERTAINTY = 0.05  # share of the radius

MAX_BLURRED_RADIUS = 0.15  # metres; thicker stems show their ring in any scan
QUALITY_EXPONENT = 3  # in ranking seeds, a clean fit counts for far more than a well-supported one

# A seed is fitted twice: with a wide prior, which its uncertainty adds to, then with a narrow one.
COARSE_HALF_LENGTH = 0.3  # metres
COARSE_CENTRE_STD = 0.02  # metres
COARSE_RELATIVE_STD = 0.1  # share of the radius
FINE_HALF_LENGTH = 0.25
FINE_CENTRE_STD = 0.01
FINE_RELATIVE_STD = 0.15
MIN_REMAINING_SUPPORT = 0.5  # share that a seed must keep once earlier tracks have their points


class Seed(NamedTuple):
    section: Section
    ground_z: float  # elevation of the ground under it
    blurred: bool  # fitted by the method of moments


@kernel
def refit(points: PointIndex, section: Section) -> Section:
    """Fit a section again with a narrow prior, on the points that are still unassigned."""
    return fit_with_restarts(points, section, FINE_HALF_LENGTH, FINE_CENTRE_STD, FINE_RELATIVE_STD)


@kernel
def fit_seed(
    points: PointIndex, centre: np.ndarray, axis: np.ndarray, radius: float, uncertainty: float
) -> Section:
    """The section near an estimate that may be off by the share ``uncertainty`` of its radius."""
    initial = unfitted(centre, axis, radius)
    centre_std = COARSE_CENTRE_STD + uncertainty * radius
    relative_std = COARSE_RELATIVE_STD + uncertainty
    coarse = fit_with_restarts(points, initial, COARSE_HALF_LENGTH, centre_std, relative_std)
    return refit(points, coarse) if is_valid_fit(coarse) else coarse


def _is_upright(xyz: np.ndarray) -> np.ndarray:
    """Which of ``xyz`` (N, 3) have neighbours above and below, as on a stem but not on a limb."""
    ranks = np.arange(min(UPRIGHT_NEIGHBOURS, len(xyz))) + 1
    distance, neighbours = KDTree(xyz).query(xyz, ranks, workers=core_count())
    variance = xyz[neighbours].var(axis=1)
    vertical = variance[:, 2] > MIN_VERTICAL_VARIANCE * variance.sum(axis=1)
    return vertical & (distance[:, ISOLATION_RANK] < ISOLATION_DISTANCE)


def _heights_without_ground(xyz: np.ndarray) -> np.ndarray:
    """Heights (N,) over the lower envelope of ``xyz`` (N, 3), which the stems' bases support."""
    columns = columns_of(xyz, BASE_COLUMN_SIZE)
    lowest = columns.lowest
    ranks = np.arange(min(len(lowest), BASE_NEIGHBOURS)) + 1
    distance, neighbours = KDTree(lowest[:, :2]).query(lowest[:, :2], ranks)
    envelope = (lowest[neighbours, 2] + BASE_MAX_SLOPE * distance).min(axis=1)
    return xyz[:, 2] - envelope[columns.column]


def _upright_wood(scan: Thinned) -> tuple[np.ndarray, np.ndarray]:
    """Cells (N, 3) of upright wood at the heights of seeds, and those heights (N,)."""
    selected = scan.component == Component.WOOD
    if scan.height is not None:
        selected &= scan.height < MAX_SEED_HEIGHT
    xyz, cell = cells(scan.xyz[selected], CELL_SIZE)
    if len(xyz) < MIN_POINTS or not (upright := _is_upright(xyz)).any():
        return np.empty((0, 3)), np.empty(0)
    xyz = np.maximum(xyz[upright], 0)
    if scan.height is None:
        height = _heights_without_ground(xyz)
    else:
        height = (np.bincount(cell, scan.height[selected]) / np.bincount(cell))[upright]
    in_range = (height > MIN_SEED_HEIGHT) & (height < MAX_SEED_HEIGHT)
    return xyz[in_range], height[in_range]


def _algebraic_circle(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre, axis and radius if all of ``xyz`` (N, 3) is one stem, by linear least squares."""
    centroid = xyz.mean(axis=0)
    offset = xyz - centroid
    z = offset[:, 2]
    lean = offset[:, :2].T @ z / (z @ z + LEAN_RIDGE * len(xyz))
    xy = offset[:, :2] - offset[:, 2:] * lean
    # The centre of an arc lies behind its points, and not at their centroid.
    normal_matrix = xy.T @ xy + CENTRE_RIDGE * len(xyz) * np.eye(2)
    centre = np.linalg.solve(normal_matrix, xy.T @ np.square(xy).sum(axis=1) / 2)
    radius = np.clip(np.median(np.linalg.norm(xy - centre, axis=1)), MIN_RADIUS, MAX_RADIUS)
    return centroid + np.append(centre, 0), normalised(np.append(lean, 1)), float(radius)


def _ransac_circle(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre, axis and radius of the cleanest upright ring in a thicket ``xyz`` (N, 3)."""
    rng = np.random.default_rng(0)
    xy = xyz[:, 0] + 1j * xyz[:, 1]  # as complex numbers, for a short circumcentre formula
    first = rng.integers(len(xy), size=RANSAC_TRIALS)
    neighbours = KDTree(xyz[:, :2]).query(xyz[first, :2], RANSAC_NEIGHBOURS)[1]
    ranks = rng.integers(RANSAC_SKIPPED_NEIGHBOURS, RANSAC_NEIGHBOURS, (RANSAC_TRIALS, 2))
    to_second, to_third = (xy[np.take_along_axis(neighbours, ranks, axis=1)] - xy[first, None]).T
    to_centre = (to_second * abs(to_third) ** 2 - to_third * abs(to_second) ** 2) / (
        2j * (to_second * to_third.conj()).imag + 1e-9
    )
    centre = xy[first] + to_centre
    radius = np.clip(abs(to_centre), MIN_RADIUS, RANSAC_MAX_RADIUS)
    residual = abs(xy[:: 1 + len(xy) // RANSAC_MAX_POINTS] - centre[:, None]) - radius[:, None]
    is_inlier = abs(residual) < RANSAC_INLIER_DISTANCE
    is_outlier = (abs(residual) > RANSAC_OUTLIER_DISTANCE) & (residual < RANSAC_OUTLIER_RANGE)
    best = np.argmax(is_inlier.sum(axis=1) - RANSAC_OUTLIER_PENALTY * is_outlier.sum(axis=1))
    return np.array([centre[best].real, centre[best].imag, xyz[:, 2].mean()]), UP, radius[best]


def _seeds_of_cluster(wood: PointIndex, cluster: np.ndarray, height: np.ndarray) -> list[Seed]:
    """The seeds, valid or not, for the cells ``cluster`` (N, 3) at ``height`` (N,)."""
    if np.ptp(cluster[:, 2]) < MIN_CLUSTER_HEIGHT:
        return []
    ground_z = float(np.median(cluster[:, 2] - height))
    centre, axis, radius = _algebraic_circle(cluster)
    section = fit_seed(wood, centre, axis, radius, ALGEBRAIC_UNCERTAINTY)
    seeds = [Seed(section, ground_z, blurred=False)]
    is_poor = section.inlier_share < GOOD_INLIER_SHARE or section.coverage < GOOD_COVERAGE
    if is_poor and len(cluster) > RANSAC_NEIGHBOURS:
        section = fit_seed(wood, *_ransac_circle(cluster), RANSAC_UNCERTAINTY)
        seeds.append(Seed(section, ground_z, blurred=False))
    if radius < MAX_BLURRED_RADIUS:
        section = fit_by_moments(wood, unfitted(cluster.mean(axis=0), axis, radius))
        seeds.append(Seed(section, ground_z, blurred=True))
    return seeds


def _rank(seed: Seed) -> tuple[bool, float]:
    section = seed.section
    quality = section.coverage * section.inlier_share
    return seed.blurred, -section.support * quality**QUALITY_EXPONENT


def find_seeds(scan: Thinned, wood: PointIndex) -> list[Seed]:
    """Sections that may be of stems, the likeliest first and the blurred ones last."""
    xyz, height = _upright_wood(scan)
    # Flattened, the points of a sparse stem close up into a ring. The slice's number stands in for
    # z: it differs by more than the gap, so no cluster spans two slices.
    flattened = np.column_stack([xyz[:, :2], np.floor(height / SLICE_THICKNESS)])
    clusters = groups_of(clumps(flattened, CLUSTER_GAP))
    clusters = [rows for rows in clusters if len(rows) >= MIN_CLUSTER_CELLS]
    by_cluster = each(lambda rows: _seeds_of_cluster(wood, xyz[rows], height[rows]), clusters)
    valid = (seed for seeds in by_cluster for seed in seeds if is_valid_fit(seed.section))
    return sorted(valid, key=_rank)
