"""Find logs and stumps on the forest floor.

Principal component analysis of local patches of wood gives initial cylinders in any direction.
Those that fit are the seeds, and are tracked and accepted greedily, as stems are.
"""

import numpy as np
from scipy.spatial import KDTree

from silvapoint.labels import COARSE_DIAMETER
from silvapoint.scans.thinning import cells
from silvapoint.trees.stems.point_index import PointIndex, assign_to_segment, index_points
from silvapoint.trees.stems.sections import Section, is_valid_fit
from silvapoint.trees.stems.seeds import MIN_REMAINING_SUPPORT, QUALITY_EXPONENT, fit_seed, refit
from silvapoint.trees.stems.tracking import LOG, track_from
from silvapoint.trees.stems.tracks import (
    RADIUS,
    clean_length,
    fitted_sections,
    median_fit,
    median_turn,
    segment_lengths,
)
from silvapoint.trees.stems.vectors import UP
from silvapoint_models.parallel import each, kernel

# All constants here were set by hand, mostly against simulated plots.

# Patches of wood.
CELL_SIZE = 0.06  # metres; wood and foliage are thinned to this first
PATCH_SPACING = 0.4  # metres
PATCH_RADIUS = 0.5  # metres
MAX_PATCH_CELLS = 60
MIN_PATCH_CELLS = 8
FOLIAGE_RADIUS = 0.2  # metres; grass is often taken for wood, but only in part,
MAX_FOLIAGE_CELLS = 12  # so a patch with this much foliage so near is skipped

# The shape of a patch, by the eigenvalues of its covariance.
MIN_WIDTH_STD = 0.012  # metres along the middle axis; sticks are thinner
MAX_SPHERICITY = 0.3  # smallest over largest; thickets fill their space
STUMP_MAX_ELONGATION = 6  # largest over middle
STUMP_MIN_HEIGHT_STD = 0.04  # metres
RADIUS_PER_STD = 1.2  # the initial radius, by the spread across the axis
MIN_INITIAL_RADIUS = 0.03  # metres

# Seeds.
SEED_UNCERTAINTY = 0.5  # share of the radius
MIN_SEED_RADIUS = 0.35 * COARSE_DIAMETER  # a log may taper to below the limit of coarse wood
MIN_SEED_INLIER_SHARE = 0.8

# Saplings and rises in the ground are no logs.
UPRIGHT_RISE_PER_LENGTH = 0.7
MIN_STUMP_RADIUS = 0.05  # metres
MOUND_COVERAGE = 0.25  # a rise in the ground has less coverage,
MOUND_SCATTER = 0.008  # and more metres of scatter

# A stump or a short log must fit very well.
SHORT_MAX_RELATIVE_ERROR = 0.03
SHORT_MAX_SCATTER = 0.004  # metres
SHORT_MAX_SCATTER_PER_RADIUS = 0.03
SHORT_MIN_INLIER_SHARE = 0.93
SHORT_MIN_COVERAGE = 0.4
SHORT_MIN_SECTIONS = 3  # unless it is upright
# Any other needs evidence as a stem does, although half of a log is always hidden.
MIN_CLEAN_LENGTH = 0.8  # metres
CLEAN_LENGTH_PER_TURN = 16.0  # metres per radian of median_turn

# The points on the bark.
BARK_RADIUS_FACTOR = 1.08
BARK_MARGIN = 0.008  # metres
BARK_MARGIN_PER_SCATTER = 3
BLURRED_SCATTER = 0.03  # metres, for a track whose fits do not measure it


def _initial_radius(variance_across: float) -> float:
    return max(RADIUS_PER_STD * np.sqrt(variance_across), MIN_INITIAL_RADIUS)


def _initial_cylinders(
    wood: np.ndarray, foliage: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Centre, axis and radius for each patch of ``wood`` that may be on a log or a stump."""
    xyz = cells(wood, CELL_SIZE)[0]
    if len(xyz) < MAX_PATCH_CELLS:
        return []
    centres = cells(xyz, PATCH_SPACING)[0]
    neighbours = KDTree(xyz).query(centres, MAX_PATCH_CELLS, distance_upper_bound=PATCH_RADIUS)[1]
    is_large = neighbours[:, MIN_PATCH_CELLS - 1] < len(xyz)
    foliage_cells = KDTree(cells(foliage, CELL_SIZE)[0]).query_ball_point(
        centres, FOLIAGE_RADIUS, return_length=True
    )
    cylinders = []
    for rows in neighbours[is_large & (foliage_cells < MAX_FOLIAGE_CELLS)]:
        patch = xyz[rows[rows < len(xyz)]]
        centroid = patch.mean(axis=0)
        covariance = (patch - centroid).T @ (patch - centroid) / len(patch)
        (smallest, middle, largest), eigenvectors = np.linalg.eigh(covariance)
        if middle > MIN_WIDTH_STD**2 and smallest < MAX_SPHERICITY * largest:
            main_axis = eigenvectors[:, -1].copy()
            cylinders.append((centroid, main_axis, _initial_radius(smallest + middle)))
        x_variance, y_variance, z_variance = covariance.diagonal()
        if largest < STUMP_MAX_ELONGATION * middle and z_variance > STUMP_MIN_HEIGHT_STD**2:
            cylinders.append((centroid, UP, _initial_radius(x_variance + y_variance)))
    return cylinders


def _seeds(points: PointIndex, wood: np.ndarray, foliage: np.ndarray) -> list[Section]:
    """Sections that may be of logs, the likeliest first."""
    fits = each(
        lambda cylinder: fit_seed(points, *cylinder, SEED_UNCERTAINTY),
        _initial_cylinders(wood, foliage),
    )
    seeds = (
        fit
        for fit in fits
        if is_valid_fit(fit)
        and fit.radius > MIN_SEED_RADIUS
        and fit.inlier_share > MIN_SEED_INLIER_SHARE
    )
    return sorted(seeds, key=lambda seed: -seed.support * seed.inlier_share**QUALITY_EXPONENT)


def _is_log(track: np.ndarray) -> bool:
    """Whether it is long and straight, or else as smooth as only a stump or a short log is."""
    fit = median_fit(track)
    is_upright = np.ptp(track[:, 2]) > UPRIGHT_RISE_PER_LENGTH * segment_lengths(track).sum()
    is_sapling = is_upright and fit.radius < MIN_STUMP_RADIUS
    is_mound = fit.coverage < MOUND_COVERAGE and fit.scatter > MOUND_SCATTER
    if is_sapling or is_mound:
        return False
    fits_very_well = (
        fit.relative_error < SHORT_MAX_RELATIVE_ERROR
        and fit.scatter < SHORT_MAX_SCATTER + SHORT_MAX_SCATTER_PER_RADIUS * fit.radius
        and fit.inlier_share > SHORT_MIN_INLIER_SHARE
        and fit.coverage > SHORT_MIN_COVERAGE
    )
    if fits_very_well and (is_upright or len(fitted_sections(track)) >= SHORT_MIN_SECTIONS):
        return True
    return clean_length(track) >= max(MIN_CLEAN_LENGTH, CLEAN_LENGTH_PER_TURN * median_turn(track))


def find_logs(wood: np.ndarray, foliage: np.ndarray) -> list[np.ndarray]:
    """The tracks (S, 8) of the logs and stumps among low ``wood`` (N, 3) that is on no stem."""
    points = index_points(wood)
    logs = []
    for section in _seeds(points, wood, foliage):
        # Its points may have been assigned to a log in the meantime.
        seed = refit(points, section)
        if is_valid_fit(seed) and seed.support > MIN_REMAINING_SUPPORT * section.support:
            track = track_from(points, seed, -np.inf, LOG)
            if _is_log(track):
                assign_to_bark(points, track, 0)
                logs.append(track)
    return logs


def assign_to_bark(points: PointIndex, track: np.ndarray, first_section: int) -> None:
    """As ``assign_to_track``, but only as far outside the bark as its points scatter."""
    scatter = median_fit(track).scatter
    if scatter == 0:
        scatter = BLURRED_SCATTER
    _assign_within(points, track, first_section, BARK_MARGIN + BARK_MARGIN_PER_SCATTER * scatter)


@kernel
def _assign_within(
    points: PointIndex, track: np.ndarray, first_section: int, margin: float
) -> None:
    for row in range(1, len(track)):
        reach = BARK_RADIUS_FACTOR * max(track[row, RADIUS], track[row - 1, RADIUS]) + margin
        assign_to_segment(points, track[row - 1, :3], track[row, :3], reach, first_section + row)
