"""Track a stem or a log from a seed in both directions, across the gaps in a scan.

Each step predicts the next section by extrapolating along the axis, fits a cylinder there, and
accepts the fit if its radius and quality agree with those so far. The prior widens with the
distance from the last accepted section. Radius and inlier share are exponential moving averages.
"""

import numpy as np

from silvapoint.trees.stems.cylinder_fit import fit_with_restarts
from silvapoint.trees.stems.moment_fit import fit_by_moments
from silvapoint.trees.stems.point_index import PointIndex
from silvapoint.trees.stems.sections import (
    MAX_SPACING,
    Section,
    is_valid_fit,
    section_spacing,
    unfitted,
)
from silvapoint.trees.stems.tracks import stack_rows, track_row
from silvapoint.trees.stems.vectors import dot, normalised
from silvapoint_models.parallel import kernel

# What is tracked.
STEM = 0
BLURRED_STEM = 1  # fitted by the method of moments
LOG = 2

# The constants below were set by hand against simulated trees and plots.

# The longest gap that is crossed depends on the kind, the length tracked so far and the radius.
MAX_STEM_GAP = 5.0  # metres
MAX_LOG_GAP = 1.2
INITIAL_MAX_GAP = 0.9
MAX_GAP_PER_TRACKED_METRE = 0.7
THIN_MAX_GAP = 1.0  # metres
MAX_GAP_PER_RADIUS = 80

# The fit at a predicted section. Its prior widens with each metre from the last accepted one.
HALF_LENGTH_PER_SPACING = 0.6
CENTRE_STD = 0.008  # metres
CENTRE_STD_PER_METRE = 0.045
RELATIVE_STD = 0.1  # share of the radius
RELATIVE_STD_PER_METRE = 0.04
MIN_INLIER_RATIO = 0.7  # of the inlier share so far

# The search for one leader of a fork.
LEADER_RADIUS_RATIO = 0.7  # of the radius below the fork
LEADER_CENTRE_STD = 0.021  # metres; just enough to make fit_with_restarts shift the centre
LEADER_CENTRE_STD_PER_RADIUS = 0.4
LEADER_RELATIVE_STD = 0.2
LEADER_MIN_INLIER_RATIO = 0.85
LEADER_MIN_COVERAGE = 0.4

# Accepting a section. Ratios are to the radius so far.
MIN_ADVANCE = 0.3  # share of a step
MIN_RADIUS_RATIO = 0.5
MAX_RADIUS_RATIO = 1.15
MAX_RATIO_TO_NARROWEST = 1.25
RADIUS_TOLERANCE = 0.003  # metres on top of those two
MAX_SWELL_RATIO = 1.5  # instead, towards the base and on a blurred stem

# Updating the estimates.
CHORD_SECTIONS = 5  # the direction also follows the chord through the last so many sections
CHORD_WEIGHT = 2  # against 1 for the axis of the last fit
RADIUS_MEMORY = 2  # sections; a new radius has a weight of one over this,
RADIUS_ERROR_SCALE = 0.08  # and the memory grows by the square of its relative error over this
INLIER_SHARE_MEMORY = 8  # sections
MAX_COUNTED_STEPS = 2  # of a gap, towards the length tracked
MIN_STEM_RISE = 0.3  # sine of the axis's elevation; where it is flatter, a stem has ended
MIN_END_LENGTH = 0.01  # metres from the last section to the end


@kernel
def _fit_next(
    points: PointIndex,
    predicted: Section,
    gap: float,
    max_radius: float,
    inlier_share: float,
    kind: int,
) -> Section:
    """The section near ``predicted``, which is ``gap`` metres on from the last accepted one.

    ``inlier_share`` is that of the track so far, or 0 to accept any and to look for no fork.
    """
    if kind == BLURRED_STEM:
        return fit_by_moments(points, predicted)
    half_length = HALF_LENGTH_PER_SPACING * section_spacing(predicted.radius)
    centre_std = CENTRE_STD + CENTRE_STD_PER_METRE * gap
    relative_std = RELATIVE_STD + RELATIVE_STD_PER_METRE * gap
    section = fit_with_restarts(points, predicted, half_length, centre_std, relative_std)
    if (
        is_valid_fit(section)
        and section.radius < max_radius
        and section.inlier_share > MIN_INLIER_RATIO * inlier_share
    ):
        return section
    if kind != STEM or inlier_share <= 0:
        return predicted
    # At a fork one circle fits round both leaders, so look for the leaders themselves.
    initial = unfitted(predicted.centre, predicted.axis, LEADER_RADIUS_RATIO * predicted.radius)
    leader_std = max(
        centre_std, LEADER_CENTRE_STD + LEADER_CENTRE_STD_PER_RADIUS * predicted.radius
    )
    leader = fit_with_restarts(points, initial, half_length, leader_std, LEADER_RELATIVE_STD)
    is_clean = leader.inlier_share > LEADER_MIN_INLIER_RATIO * inlier_share
    return leader if is_clean and leader.coverage > LEADER_MIN_COVERAGE else predicted


@kernel
def _max_gap(kind: int, tracked_length: float, radius: float) -> float:
    return min(
        INITIAL_MAX_GAP + MAX_GAP_PER_TRACKED_METRE * tracked_length,
        MAX_LOG_GAP if kind == LOG else MAX_STEM_GAP,
        THIN_MAX_GAP + MAX_GAP_PER_RADIUS * radius,
    )


@kernel
def _track_one_way(points: PointIndex, seed: Section, min_z: float, kind: int) -> list[np.ndarray]:
    """The track's rows beyond ``seed`` in the direction of its axis, the last being the end."""
    rows = [track_row(seed)]
    last = seed
    axis = seed.axis
    inlier_share = seed.inlier_share
    radius = narrowest = seed.radius
    gap = tracked_length = 0.0
    while gap < _max_gap(kind, tracked_length, radius):
        step = MAX_SPACING if kind == BLURRED_STEM else section_spacing(radius)
        gap += step
        predicted = unfitted(last.centre + gap * axis, axis, radius)
        if predicted.centre[2] < min_z:
            break
        # A stem swells towards its base, but upwards it only narrows.
        if kind == BLURRED_STEM or (kind == STEM and axis[2] < 0):
            max_radius = MAX_SWELL_RATIO * radius
            expected_share = 0.0
        else:
            max_radius = min(MAX_RADIUS_RATIO * radius, MAX_RATIO_TO_NARROWEST * narrowest)
            max_radius += RADIUS_TOLERANCE
            expected_share = inlier_share
        section = _fit_next(points, predicted, gap, max_radius, expected_share, kind)
        advance = dot(section.centre - last.centre, axis)
        if (
            is_valid_fit(section)
            and advance > MIN_ADVANCE * step
            and MIN_RADIUS_RATIO * radius < section.radius < max_radius
        ):
            rows.append(track_row(section))
            chord = normalised(section.centre - rows[max(len(rows) - CHORD_SECTIONS, 0)][:3])
            axis = normalised(section.axis + (CHORD_WEIGHT * chord if len(rows) > 2 else axis))
            memory = RADIUS_MEMORY + (section.relative_error / RADIUS_ERROR_SCALE) ** 2
            radius += (section.radius - radius) / memory
            inlier_share += (section.inlier_share - inlier_share) / INLIER_SHARE_MEMORY
            narrowest = min(narrowest, radius)
            tracked_length += min(advance, MAX_COUNTED_STEPS * step)
            last = section
            gap = 0.0
            if abs(axis[2]) < MIN_STEM_RISE and kind != LOG:
                break
    end = last.centre + max(last.upper_end, MIN_END_LENGTH) * axis
    rows.append(track_row(unfitted(end, axis, last.radius)))
    return rows[1:]


@kernel
def track_from(points: PointIndex, seed: Section, min_z: float, kind: int) -> np.ndarray:
    """The track (S, 8) through ``seed``, ordered along its axis, above the elevation ``min_z``."""
    reversed_seed = Section(
        centre=seed.centre,
        axis=-seed.axis,
        radius=seed.radius,
        relative_error=seed.relative_error,
        scatter=0.0,
        coverage=0.0,
        support=0.0,
        inlier_share=0.0,
        lower_end=-seed.upper_end,
        upper_end=-seed.lower_end,
    )
    behind = _track_one_way(points, reversed_seed, min_z, kind)
    ahead = _track_one_way(points, seed, min_z, kind)
    return stack_rows([*behind[::-1], track_row(seed), *ahead])
