"""Fit a short cylinder to the bark among outliers such as twigs and leaves.

The method is iteratively reweighted least squares: Gauss-Newton steps on the radial residuals, with
Tukey's biweight and a cutoff that shrinks towards the scatter of the inliers. The initial estimate
acts as a Gaussian prior, which keeps the fit stable on a short arc or on few points.
"""

import numpy as np

from silvapoint.trees.stems.point_index import PointIndex, rows_in_cylinder
from silvapoint.trees.stems.sections import Section, is_valid_fit, unfitted
from silvapoint.trees.stems.vectors import dot, normalised, perpendiculars
from silvapoint_models.parallel import kernel

# All constants here were set by hand against simulated trees and plots.

# The points of one fit.
MIN_POINTS = 7
MAX_POINTS = 250  # more are subsampled
MAX_INDEPENDENT_POINTS = 40  # more share their errors, such as lumps and misregistration
SEARCH_MARGIN = 0.02  # metres beyond the cutoff, whose points count against the inlier share

# The cutoff of the biweight starts at a constant plus multiples of the prior's standard deviations.
ITERATIONS = 9
INITIAL_CUTOFF = 0.012  # metres
CUTOFF_PER_CENTRE_STD = 1.5
CUTOFF_PER_RADIUS_STD = 1.2
CUTOFF_DECAY = 0.6  # factor per iteration
FINAL_CUTOFF_PER_SCATTER = 3.2
TILT_STD = 0.12  # radians; the prior on the direction of the axis
MIN_RADIUS = 0.002  # metres

# The estimate of the scatter. A few points fit any cylinder, so it has a prior of its own.
MIN_SCATTER = 0.002  # metres that even the best scan has
BIWEIGHT_VARIANCE_FACTOR = 1.3  # makes up for the low weights of large residuals
CIRCLE_PARAMETERS = 3  # degrees of freedom that the fit uses up
PRIOR_SCATTER_POINTS = 2  # the prior weighs as much as this many points
CUTOFF_PER_PRIOR_SCATTER = 3
MIN_DEBIASED_SHARE = 0.3  # of the squared radius, that the correction for scatter must leave

# The quality of a fit.
SECTORS = 16  # of the circumference, for the coverage
SUPPORT_WIDTH = 0.005  # metres; standard deviation of the Gaussian that weighs a point's support
SUPPORT_WIDTH_PER_RADIUS = 0.08
INTERIOR_DEPTH_PER_WIDTH = 2  # a point this deep under the surface is inside the wood,
INTERIOR_DEPTH_PER_RADIUS = 0.4  # if it is also this deep
INTERIOR_PENALTY = 2  # support that such a point takes away, since no beam gets inside wood
SURFACE_TOLERANCE = 0.015  # metres from the surface, for the inlier share
SURFACE_TOLERANCE_PER_RADIUS = 0.1
SURFACE_TOLERANCE_MAX_RADIUS = 0.3  # metres; the tolerance grows no further
MIN_SUPPORT = 3
MIN_SUPPORT_PER_INLIER = 0.25

# Further attempts: over twice the length if support is low, and from shifted centres if the
# centre is uncertain.
LOW_SUPPORT = 25
LONGER_FIT_ERROR_RATIO = 0.8  # the longer fit wins if it cuts the error to this share
RESTART_CENTRE_STD = 0.02  # metres
RESTART_CENTRE_STD_PER_RADIUS = 0.15
RESTART_SUPPORT_RATIO = 2.2  # a restart, which is twice as long, needs this many times the support
RESTARTS = 6  # at the corners of a hexagon

# The parameters of a cylinder, in the frame of the initial estimate, whose axis is z.
_X = 0
_Y = 1
_TILT_X = 2
_TILT_Y = 3
_RADIUS = 4
_PARAMETERS = 5
# The two right-hand sides of the normal equations, by what they are solved for.
_STEP = 5
_RADIUS_COVARIANCE = 6


@kernel
def to_local_frame(
    points: PointIndex, rows: np.ndarray, centre: np.ndarray, axis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Subsample ``rows`` of ``points``, and express them in a frame whose z runs along ``axis``.

    Returns the coordinates (N, 3), the frame's x and y axes (3,), and the step of the subsampling.
    """
    step = 1 + len(rows) // MAX_POINTS
    across, beside = perpendiculars(axis)
    local = np.empty((len(rows) // step, 3))
    offset = np.empty(3)
    for row in range(len(local)):
        for k in range(3):
            offset[k] = points.xyz[rows[row * step], k] - centre[k]
        local[row, 0], local[row, 1] = dot(offset, across), dot(offset, beside)
        local[row, 2] = dot(offset, axis)
    return local, across, beside, step


@kernel
def _solve_in_place(system: np.ndarray) -> None:
    """Gauss-Jordan elimination on a positive definite matrix with its right-hand sides appended."""
    for pivot in range(len(system)):
        scale = 1 / system[pivot, pivot]
        for column in range(system.shape[1]):
            system[pivot, column] *= scale
        for row in range(len(system)):
            if row != pivot:
                factor = system[row, pivot]
                for column in range(system.shape[1]):
                    system[row, column] -= factor * system[pivot, column]


@kernel
def _offset_from_axis(
    local: np.ndarray, row: int, cylinder: np.ndarray
) -> tuple[float, float, float]:
    """A point's x and y from the axis of ``cylinder`` (5,), and its distance from that axis."""
    x = local[row, 0] - cylinder[_X] - cylinder[_TILT_X] * local[row, 2]
    y = local[row, 1] - cylinder[_Y] - cylinder[_TILT_Y] * local[row, 2]
    return x, y, np.sqrt(x * x + y * y) + 1e-9


@kernel
def _gauss_newton_step(
    local: np.ndarray, cylinder: np.ndarray, prior: np.ndarray, prior_std: np.ndarray, cutoff: float
) -> tuple[float, float]:
    """Move the parameters ``cylinder`` (5,) towards the points ``local`` (N, 3), in place.

    Returns the scatter of the points and the posterior standard deviation of the radius, in metres.
    """
    system = np.zeros((_PARAMETERS, _PARAMETERS + 2))
    equation = np.ones(_PARAMETERS + 1)  # a point's derivatives, which is 1 for the radius
    total_weight = sum_of_squares = 1e-9
    for row in range(len(local)):
        x, y, distance = _offset_from_axis(local, row, cylinder)
        residual = distance - cylinder[_RADIUS]
        if abs(residual) < cutoff:
            weight = (1 - (residual / cutoff) ** 2) ** 2
            equation[_X], equation[_Y] = x / distance, y / distance
            equation[_STEP] = residual
            z = local[row, 2]
            equation[_TILT_X], equation[_TILT_Y] = equation[_X] * z, equation[_Y] * z
            for i in range(_PARAMETERS):
                for j in range(_PARAMETERS + 1):
                    system[i, j] += weight * equation[i] * equation[j]
            total_weight += weight
            sum_of_squares += weight * residual * residual
    scatter = np.sqrt(
        (
            BIWEIGHT_VARIANCE_FACTOR * sum_of_squares
            + PRIOR_SCATTER_POINTS * (cutoff / CUTOFF_PER_PRIOR_SCATTER) ** 2
        )
        / (max(total_weight - CIRCLE_PARAMETERS, 0.0) + PRIOR_SCATTER_POINTS)
    )
    precision = min(1.0, MAX_INDEPENDENT_POINTS / total_weight) / max(scatter, MIN_SCATTER) ** 2
    for i in range(_PARAMETERS):
        for j in range(_PARAMETERS + 1):
            system[i, j] *= precision
        system[i, i] += 1 / prior_std[i] ** 2
        system[i, _STEP] += (prior[i] - cylinder[i]) / prior_std[i] ** 2
    system[_RADIUS, _RADIUS_COVARIANCE] = 1
    _solve_in_place(system)
    for i in range(_PARAMETERS):
        cylinder[i] += system[i, _STEP]
    cylinder[_RADIUS] = max(cylinder[_RADIUS], MIN_RADIUS)
    return scatter, np.sqrt(system[_RADIUS, _RADIUS_COVARIANCE])


@kernel
def _fit_quality(
    local: np.ndarray, cylinder: np.ndarray, cutoff: float, half_length: float
) -> tuple[int, float, float, float, float, float]:
    """The number of inliers, then the last five fields of a ``Section``."""
    has_inliers = np.zeros(SECTORS, np.bool_)
    inliers = on_surface = 0
    support = 0.0
    lower_end = half_length
    upper_end = -half_length
    radius = cylinder[_RADIUS]
    width = SUPPORT_WIDTH + SUPPORT_WIDTH_PER_RADIUS * radius
    capped_radius = min(radius, SURFACE_TOLERANCE_MAX_RADIUS)
    tolerance = SURFACE_TOLERANCE + SURFACE_TOLERANCE_PER_RADIUS * capped_radius
    interior_depth = max(INTERIOR_DEPTH_PER_WIDTH * width, INTERIOR_DEPTH_PER_RADIUS * radius)
    for row in range(len(local)):
        x, y, distance = _offset_from_axis(local, row, cylinder)
        residual = distance - cylinder[_RADIUS]
        support += np.exp(-0.5 * (residual / width) ** 2)
        if abs(residual) < tolerance:
            on_surface += 1
        if residual < -interior_depth:
            support -= INTERIOR_PENALTY
        if abs(residual) < cutoff:
            inliers += 1
            has_inliers[int((np.arctan2(y, x) / (2 * np.pi) + 1) * SECTORS) % SECTORS] = True
            lower_end = min(lower_end, local[row, 2])
            upper_end = max(upper_end, local[row, 2])
    coverage = has_inliers.sum() / SECTORS
    return inliers, coverage, support, on_surface / len(local), lower_end, upper_end


@kernel
def fit_cylinder(
    points: PointIndex, initial: Section, half_length: float, centre_std: float, relative_std: float
) -> Section:
    """The cylinder near ``initial``, among unassigned points within ``half_length`` along its axis.

    The prior has a standard deviation of ``centre_std`` metres for the centre, and of
    ``relative_std`` times the radius for the radius. If nothing fits, the result is ``unfitted``.
    """
    centre, axis, radius = initial.centre, initial.axis, initial.radius
    cutoff = (
        INITIAL_CUTOFF
        + CUTOFF_PER_CENTRE_STD * centre_std
        + CUTOFF_PER_RADIUS_STD * relative_std * radius
    )
    rows = rows_in_cylinder(points, centre, axis, half_length, radius + cutoff + SEARCH_MARGIN)
    if len(rows) < MIN_POINTS:
        return unfitted(centre, axis, radius)
    local, across, beside, subsampling = to_local_frame(points, rows, centre, axis)
    prior = np.array([0.0, 0.0, 0.0, 0.0, radius])
    prior_std = np.array([centre_std, centre_std, TILT_STD, TILT_STD, relative_std * radius])
    cylinder = prior.copy()
    scatter = posterior_std = 0.0
    for _ in range(ITERATIONS):
        scatter, posterior_std = _gauss_newton_step(local, cylinder, prior, prior_std, cutoff)
        final_cutoff = FINAL_CUTOFF_PER_SCATTER * max(scatter, MIN_SCATTER)
        cutoff = min(cutoff, max(CUTOFF_DECAY * cutoff, final_cutoff))
    quality = _fit_quality(local, cylinder, cutoff, half_length)
    inliers, coverage, support, inlier_share, lower_end, upper_end = quality
    # The precision of the radius that the points give by themselves, without the prior.
    precision = 1 / posterior_std**2 - 1 / prior_std[_RADIUS] ** 2
    if (
        inliers < MIN_POINTS
        or support < MIN_SUPPORT
        or support < MIN_SUPPORT_PER_INLIER * inliers
        or precision <= 0
    ):
        return unfitted(centre, axis, radius)
    # Noise in all directions puts points outside a circle more often than inside.
    radius = np.sqrt(
        max(cylinder[_RADIUS] ** 2 - scatter**2, MIN_DEBIASED_SHARE * cylinder[_RADIUS] ** 2)
    )
    tilted_axis = axis + cylinder[_TILT_X] * across + cylinder[_TILT_Y] * beside
    middle = (lower_end + upper_end) / 2
    return Section(
        centre=centre + cylinder[_X] * across + cylinder[_Y] * beside + middle * tilted_axis,
        axis=normalised(tilted_axis),
        radius=radius,
        relative_error=1 / np.sqrt(precision) / radius,
        scatter=scatter,
        coverage=coverage,
        support=support * subsampling,
        inlier_share=inlier_share,
        lower_end=lower_end - middle,
        upper_end=upper_end - middle,
    )


@kernel
def fit_with_restarts(
    points: PointIndex, initial: Section, half_length: float, centre_std: float, relative_std: float
) -> Section:
    """The best of several ``fit_cylinder``: longer if points are few, and from shifted centres."""
    best = fit_cylinder(points, initial, half_length, centre_std, relative_std)
    if best.support < LOW_SUPPORT:
        longer = fit_cylinder(points, initial, 2 * half_length, centre_std, relative_std)
        more_precise = longer.relative_error < LONGER_FIT_ERROR_RATIO * best.relative_error
        if is_valid_fit(longer) and (more_precise or not is_valid_fit(best)):
            best = longer
    if centre_std > RESTART_CENTRE_STD + RESTART_CENTRE_STD_PER_RADIUS * initial.radius:
        across, beside = perpendiculars(initial.axis)
        for restart in range(RESTARTS):
            angle = restart * np.pi / (RESTARTS / 2)
            direction = np.cos(angle) * across + np.sin(angle) * beside
            centre = initial.centre + centre_std * direction
            shifted = unfitted(centre, initial.axis, initial.radius)
            other = fit_cylinder(points, shifted, 2 * half_length, centre_std / 2, relative_std)
            better_supported = other.support > RESTART_SUPPORT_RATIO * best.support
            if is_valid_fit(other) and (better_supported or not is_valid_fit(best)):
                best = other
    return best
