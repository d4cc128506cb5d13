"""A radius for every section: from the fits where they are good, and from allometry where not.

Beams are as wide as twigs, so thin wood always measures too thick. The prior for a branch is the
pipe model, a power law of the length of wood that it carries, and for the stem a taper curve. The
departure from that prior is estimated along the tree by a Kalman (Rauch-Tung-Striebel) smoother,
with each fit weighted by its error and outliers reweighted iteratively.

All of this works on the natural logarithm of the radius, so errors are relative ones.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import SIDES
from silvapoint.trees.qsm.smoother import kalman_smooth
from silvapoint.trees.qsm.topology import Topology
from silvapoint.trees.stems.tracks import RADIUS, RELATIVE_ERROR, SCATTER
from silvapoint_models.parallel import kernel

# All constants here were set by hand on simulated trees, where the errors change little over a wide
# range of values. Those without a unit apply to the log radius.

# The bias of a fit. Its blur is its scatter over its radius. Wood that sways between scans is seen
# several times over and fits too thick, while thinning puts the centroid of an arc inside it.
BIAS_PER_BLUR = 0.15
BIAS_PER_SQUARED_BLUR = 1.2
THINNING_BIAS_DIVISOR = 20  # of the squared ratio of cell size to radius

# The standard error of a fit has these parts beside the fit's relative error, in quadrature.
MIN_ERROR = 0.01
ERROR_PER_SQUARED_ERROR = 30  # a loose fit is more often a wrong one than its error tells
ERROR_PER_SQUARED_BLUR = 4
ABSOLUTE_ERROR = 0.001  # metres

# The pipe model: radius = twig_radius * (1 + growth_length / TWIG_LENGTH) ** exponent. The
# logarithm of the bracket is called the load.
TWIG_LENGTH = 0.1  # metres
PIPE_EXPONENT = 0.38  # the prior mean of the exponent, which is fitted for each tree
PIPE_EXPONENT_STD = 0.05
PIPE_EXPONENT_GRID = np.linspace(0.2, 0.6, 81)
PIPE_MIN_LOAD = 1  # of the branch sections that the exponent is fitted to
PIPE_RESIDUAL_STD = 0.2
PIPE_LIKELIHOOD_WEIGHT = 0.3  # of one section against the prior
PRECISE_ERROR = 0.1  # a fit with this error has half the weight; one on the stem must have less
STEM_MIN_LOAD = 3  # of the stem sections that cap the exponent
STEM_EXPONENT_QUANTILE = 0.1

# A branch that ends thick has lost its tip, to breakage or to occlusion.
TIP_SECTIONS = 5  # that are looked at
TIP_MIN_FITS = 3  # among them, with an error below the next
TIP_MAX_ERROR = 0.12

# The stem's taper: radius ∝ (distance_to_tip + TAPER_OFFSET) ** TAPER_EXPONENT, and a power of
# the bracket above. Its scale is left to the smoother.
TAPER_OFFSET = 0.2  # metres
TAPER_EXPONENT = 0.6
STEM_PIPE_EXPONENT = 0.15

# On a branch, the departure from the prior is a mean-reverting (Ornstein-Uhlenbeck) process. Its
# correlation decays with the change in the prior and with length.
BRANCH_STD = 0.18
BRANCH_CORRELATION_SCALE = 1.5
BRANCH_DECAY_PER_METRE = 0.1
# On the stem it is a random walk, with larger steps in the butt swell and at forks.
STEM_STD_PER_ROOT_METRE = 0.03
BUTT_SWELL_VARIANCE_FACTOR = 60
BUTT_SWELL_HEIGHT = 0.5  # metres over which that decays by 1/e
FORK_STD_PER_CHANGE = 0.3  # of the change in the prior
MIN_PROCESS_VARIANCE = 1e-6
MIN_BASE_PRECISION = 1e-3  # so that a stem without any fit keeps its initial radius

# The reweighting. A branch's fits start with Cauchy weights on their departure from the prior, and
# then all get Geman-McClure weights on their residuals in standard errors.
INITIAL_SCALE = 0.4
INITIAL_SCALE_PER_ERROR = 4
ITERATIONS = 5
RESIDUAL_ERROR_OFFSET = 0.02  # added to the standard error
TOO_THICK_SCALE = 1.5  # standard errors; wrong fits are more often too thick than too thin
TOO_THIN_SCALE = 2.5

MAX_WIDENING = 1.1  # ratio of a radius to the one before it on the same branch
MEASURED_MAX_ERROR = 0.2  # for a section to count as measured
MEASURED_MIN_WEIGHT = 0.25


@dataclass(frozen=True)
class Radii:
    """For each of S sections: its ``radius`` in metres, and whether a fit ``measured`` it."""

    radius: np.ndarray
    measured: np.ndarray


def _observations(sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each section's debiased log radius, and its standard error; infinite without a fit."""
    radius = sections[:, RADIUS]
    blur = sections[:, SCATTER] / radius
    log_radius = np.log(radius) - BIAS_PER_BLUR * blur - BIAS_PER_SQUARED_BLUR * blur**2
    log_radius += (SIDES[Component.WOOD] / radius) ** 2 / THINNING_BIAS_DIVISOR
    fit_error = sections[:, RELATIVE_ERROR]
    errors = [
        np.full(len(sections), MIN_ERROR),
        fit_error,
        ERROR_PER_SQUARED_ERROR * fit_error**2,
        ERROR_PER_SQUARED_BLUR * blur**2,
        ABSOLUTE_ERROR / radius,
    ]
    return log_radius, np.linalg.norm(errors, axis=0)


@kernel
def _lost_lengths(
    parent: np.ndarray, tips: np.ndarray, shortfall: np.ndarray, is_precise: np.ndarray
) -> np.ndarray:
    """Metres of wood (S,) that each section carries beyond the ``tips`` that the scan shows.

    ``shortfall`` (S,) is how much more growth length the pipe model needs for each fitted radius.
    """
    lost = np.zeros(len(parent))
    for tip in tips:
        row = tip
        fits = 0
        least_shortfall = np.inf
        for _ in range(TIP_SECTIONS):
            if is_precise[row]:
                fits += 1
                least_shortfall = min(least_shortfall, shortfall[row])
            row = max(parent[row], 0)
        if fits >= TIP_MIN_FITS:
            lost[tip] = max(least_shortfall, 0.0)
    for row in range(len(parent) - 1, 0, -1):
        lost[parent[row]] += lost[row]
    return lost


def _loads(topology: Topology, log_ratio: np.ndarray, std_error: np.ndarray) -> np.ndarray:
    """The pipe model's load (S,). ``log_ratio`` (S,) is that of each radius to a twig's."""
    is_branch = topology.order > 0
    growth_length = topology.growth_length + topology.length / 2
    tips = np.flatnonzero(is_branch & (topology.extension < 0))
    shortfall = TWIG_LENGTH * np.exp(log_ratio / PIPE_EXPONENT) - growth_length
    lost = _lost_lengths(topology.parent, tips, shortfall, is_branch & (std_error < TIP_MAX_ERROR))
    return np.log1p((growth_length + lost) / TWIG_LENGTH)


def _pipe_exponent(
    log_ratio: np.ndarray, load: np.ndarray, std_error: np.ndarray, is_stem: np.ndarray
) -> float:
    """The tree's exponent: the posterior mode on a grid, under a Cauchy loss."""
    fitted = np.isfinite(std_error) & ~is_stem & (load > PIPE_MIN_LOAD)
    residual = log_ratio[fitted] - PIPE_EXPONENT_GRID[:, None] * load[fitted]
    variance = std_error[fitted] ** 2 + PIPE_RESIDUAL_STD**2
    weight = 1 / (1 + (std_error[fitted] / PRECISE_ERROR) ** 2)
    data_loss = PIPE_LIKELIHOOD_WEIGHT * np.log1p(residual**2 / variance) @ weight
    prior_loss = 0.5 * ((PIPE_EXPONENT_GRID - PIPE_EXPONENT) / PIPE_EXPONENT_STD) ** 2
    exponent = float(PIPE_EXPONENT_GRID[np.argmin(data_loss + prior_loss)])
    # The stem holds all the pipes and more wood besides, so its exponent is an upper bound.
    on_stem = is_stem & (std_error < PRECISE_ERROR) & (load > STEM_MIN_LOAD)
    if on_stem.any():
        stem_exponents = log_ratio[on_stem] / load[on_stem]
        exponent = min(exponent, float(np.quantile(stem_exponents, STEM_EXPONENT_QUANTILE)))
    return exponent


def _prior(
    topology: Topology, log_radius: np.ndarray, std_error: np.ndarray, twig_radius: float
) -> np.ndarray:
    """The expected log radius (S,): by the taper curve on the stem, else by the pipe model."""
    is_stem = topology.order == 0
    log_ratio = log_radius - np.log(twig_radius)
    load = _loads(topology, log_ratio, std_error)
    pipe_model = np.log(twig_radius) + _pipe_exponent(log_ratio, load, std_error, is_stem) * load
    taper = TAPER_EXPONENT * np.log(topology.distance_to_tip + TAPER_OFFSET)
    return np.where(is_stem, taper + STEM_PIPE_EXPONENT * load, pipe_model)


def _process_model(
    topology: Topology, prior: np.ndarray, height: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The smoother's transition and process variance (S,), at ``height`` (S,) above the base."""
    change = np.abs(prior - prior[np.maximum(topology.parent, 0)])
    decay = (change + BRANCH_DECAY_PER_METRE * topology.length) / BRANCH_CORRELATION_SCALE
    correlation = np.where(topology.position > 0, np.exp(-decay), 0.0)  # each branch starts anew
    branch_variance = BRANCH_STD**2 * (1 - correlation**2)
    swell = 1 + BUTT_SWELL_VARIANCE_FACTOR * np.exp(-height / BUTT_SWELL_HEIGHT)
    stem_variance = (
        STEM_STD_PER_ROOT_METRE**2 * topology.length * swell + (FORK_STD_PER_CHANGE * change) ** 2
    )
    is_stem = topology.order == 0
    transition = np.where(is_stem, 1.0, correlation)
    return transition, np.where(is_stem, stem_variance, branch_variance) + MIN_PROCESS_VARIANCE


@kernel
def _limit_widening(parent: np.ndarray, radius: np.ndarray, max_ratio: np.ndarray) -> None:
    for row in range(1, len(parent)):
        radius[row] = min(radius[row], max_ratio[row] * radius[parent[row]])


def find_radii(sections: np.ndarray, topology: Topology, twig_radius: float) -> Radii:
    """The radii of a skeleton's ``sections`` (S, 8). Branches end at ``twig_radius`` metres."""
    is_stem = topology.order == 0
    log_radius, std_error = _observations(sections)
    prior = _prior(topology, log_radius, std_error, twig_radius)
    transition, process_variance = _process_model(topology, prior, sections[:, 2] - sections[0, 2])

    observed = log_radius - prior
    precision = 1 / std_error**2
    precision[0] = max(precision[0], MIN_BASE_PRECISION)
    initial_scale = std_error * INITIAL_SCALE_PER_ERROR + INITIAL_SCALE
    weight = np.where(is_stem, 1.0, 1 / (1 + (observed / initial_scale) ** 2))
    for _ in range(ITERATIONS):
        departure = kalman_smooth(
            topology.parent, transition, process_variance, observed, precision * weight
        )
        residual = (observed - departure) / (std_error + RESIDUAL_ERROR_OFFSET)
        scale = np.where(residual > 0, TOO_THICK_SCALE, TOO_THIN_SCALE)
        weight = 1 / (1 + (residual / scale) ** 2) ** 2

    radius = np.maximum(np.exp(prior + departure), twig_radius)
    continues_branch = is_stem | (topology.position > 0)
    _limit_widening(topology.parent, radius, np.where(continues_branch, MAX_WIDENING, 1.0))
    return Radii(radius, (std_error < MEASURED_MAX_ERROR) & (weight > MEASURED_MIN_WEIGHT))
