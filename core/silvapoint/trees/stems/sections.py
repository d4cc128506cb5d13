"""A section: a short cylinder of a stem, a branch or a log, with the quality of its fit."""

from typing import NamedTuple

import numpy as np

from silvapoint_models.parallel import kernel

# These were set by hand against simulated trees and plots.
SPACING_PER_RADIUS = 2.5  # radii from one section to the next
MIN_SPACING = 0.15  # metres
MAX_SPACING = 0.4  # metres
BARK_MARGIN = 0.025  # metres
BARK_MARGIN_PER_RADIUS = 0.2
# A valid fit has a small error, and a scatter below both limits. They meet at a radius of 11 cm.
MAX_RELATIVE_ERROR = 0.3
THIN_MAX_SCATTER = 0.006  # metres
THIN_MAX_SCATTER_PER_RADIUS = 0.25
THICK_MAX_SCATTER = 0.03  # metres
THICK_MAX_SCATTER_PER_RADIUS = 0.04


class Section(NamedTuple):
    """Lengths are in metres."""

    centre: np.ndarray  # (3,)
    axis: np.ndarray  # (3,) unit vector
    radius: float
    relative_error: float  # standard error of the radius over the radius; infinite without a fit
    scatter: float  # standard deviation of the inliers about the surface
    coverage: float  # share of the circumference that has inliers
    support: float  # weighted count of the points on the surface, less a penalty for those inside
    inlier_share: float  # share of the nearby points that are on the surface
    lower_end: float  # of the inliers, along the axis from the centre
    upper_end: float


@kernel
def unfitted(centre: np.ndarray, axis: np.ndarray, radius: float) -> Section:
    """A section that no points confirm: the initial estimate for a fit, or a fit that failed."""
    return Section(centre, axis, radius, np.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@kernel
def section_spacing(radius: float) -> float:
    """Metres from one section to the next, on wood of this ``radius``."""
    return min(max(SPACING_PER_RADIUS * radius, MIN_SPACING), MAX_SPACING)


@kernel
def bark_margin(radius: float) -> float:
    """Metres outside a cylinder of this ``radius`` within which points still belong to it."""
    return BARK_MARGIN + BARK_MARGIN_PER_RADIUS * radius


@kernel
def is_valid_fit(section: Section) -> bool:
    """Whether a section was fitted to a surface of wood, and not to a cloud of twigs."""
    max_scatter = min(
        THIN_MAX_SCATTER + THIN_MAX_SCATTER_PER_RADIUS * section.radius,
        THICK_MAX_SCATTER + THICK_MAX_SCATTER_PER_RADIUS * section.radius,
    )
    return section.relative_error < MAX_RELATIVE_ERROR and section.scatter < max_scatter
