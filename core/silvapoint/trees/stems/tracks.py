"""A track: the consecutive sections of a stem or a log, as the rows of an array (S, 8).

Kernels need a plain array. Its columns are the centre's x, y and z, then the ones named below,
which are fields of a ``Section``. The first and last rows mark the ends, and have no fit.
"""

from typing import NamedTuple

import numpy as np

from silvapoint.trees.stems.point_index import PointIndex, assign_to_segment
from silvapoint.trees.stems.sections import MAX_SPACING, Section, bark_margin
from silvapoint_models.parallel import kernel

RADIUS = 3
RELATIVE_ERROR = 4
SCATTER = 5
COVERAGE = 6
INLIER_SHARE = 7


class MedianFit(NamedTuple):
    """Medians over the fitted sections of a track, in the order of its columns."""

    radius: float
    relative_error: float
    scatter: float
    coverage: float
    inlier_share: float


@kernel
def track_row(section: Section) -> np.ndarray:
    x, y, z = section.centre[0], section.centre[1], section.centre[2]
    quality = (section.relative_error, section.scatter, section.coverage, section.inlier_share)
    return np.array([x, y, z, section.radius, *quality])


@kernel
def stack_rows(rows: list[np.ndarray]) -> np.ndarray:
    """``np.stack`` for a list, which numba lacks."""
    track = np.empty((len(rows), len(rows[0])))
    for number, row in enumerate(rows):
        for column in range(len(row)):
            track[number, column] = row[column]
    return track


@kernel
def assign_to_track(
    points: PointIndex, track: np.ndarray, first_section: int, extra_margin: float
) -> None:
    """Assign the points in and round a track to its sections, numbered from ``first_section``.

    That reaches ``extra_margin`` metres beyond the usual ``bark_margin``.
    """
    for row in range(1, len(track)):
        radius = max(track[row, RADIUS], track[row - 1, RADIUS])
        reach = radius + bark_margin(radius) + extra_margin
        assign_to_segment(points, track[row - 1, :3], track[row, :3], reach, first_section + row)


def fitted_sections(track: np.ndarray) -> np.ndarray:
    return track[np.isfinite(track[:, RELATIVE_ERROR])]


def median_fit(track: np.ndarray) -> MedianFit:
    return MedianFit(*np.median(fitted_sections(track)[:, RADIUS:], axis=0))


def segment_lengths(track: np.ndarray) -> np.ndarray:
    """Metres (S - 1,) from each section to the next."""
    return np.linalg.norm(np.diff(track[:, :3], axis=0), axis=1)


def clean_length(track: np.ndarray) -> float:
    """The evidence for a track: its length in metres without gaps, weighted by quality of fit.

    A metre counts in full if it was seen all round and has no outliers, and not at all if half of
    its points are outliers.
    """
    lengths = np.minimum(segment_lengths(track), MAX_SPACING)
    inlier_excess = np.maximum(2 * track[1:, INLIER_SHARE] - 1, 0)
    return float(lengths @ (track[1:, COVERAGE] * inlier_excess))


def median_turn(track: np.ndarray) -> float:
    """The median change of direction between fitted sections, in radians; infinite if too few.

    It is large for a track that chance led through twigs.
    """
    fitted = fitted_sections(track)
    directions = np.diff(fitted[:, :3], axis=0) / segment_lengths(fitted)[:, None]
    turns = np.linalg.norm(np.diff(directions, axis=0), axis=1)
    return float(np.median(turns)) if len(turns) else np.inf


def deviation_from_line(track: np.ndarray) -> float:
    """The root mean square distance in metres of fitted sections from the best straight line."""
    centres = fitted_sections(track)[:, :3]
    if len(centres) < 3:
        return np.inf
    spreads = np.linalg.svdvals(centres - centres.mean(axis=0))
    return float(np.sqrt(np.square(spreads[1:]).sum() / len(centres)))
