"""Recognise a false stem: a wide arc that is fitted through a thin stem and its branches.

Such a track has the partial coverage and the scatter of a real stem in a blurred scan. But the wood
round it is one clump at its side, and not a ring.
"""

import numpy as np

from silvapoint.trees.stems.point_index import UNASSIGNED, PointIndex, rows_in_cylinder
from silvapoint.trees.stems.tracks import RADIUS, fitted_sections, median_fit
from silvapoint.trees.stems.vectors import UP

# Set by hand against simulated plots. More scatter than this makes a track blurred.
SCATTER = 0.004  # metres
SCATTER_PER_RADIUS = 0.05
# A blurred track with less coverage and a larger error is an arc without further test.
NARROW_COVERAGE = 0.4
NARROW_RELATIVE_ERROR = 0.04

# Fitted on 10 arcs in rotated copies of one real pine plot, and on 34 blurred stems of five other
# plots. The arcs had a resultant length of 0.63 or more, and a share on the ring of 0.70 or less.
PARTIAL_COVERAGE = 0.6
MIN_RESULTANT_LENGTH = 0.6  # of the directions from the centre to the wood; 1 if all are the same
MAX_SHARE_ON_RING = 0.72
RING_HALF_WIDTH, SEARCH_RADIUS = 0.25, 2.0  # radii
SLICE_HALF_HEIGHT = 0.25  # metres


def _is_one_clump(wood: PointIndex, track: np.ndarray) -> bool:
    # The thin stem may have been found already, so assigned points count too.
    all_wood = wood._replace(section=np.full_like(wood.section, UNASSIGNED))
    count = on_ring = resultant = 0.0
    for section in fitted_sections(track):
        centre, radius = section[:3].copy(), section[RADIUS]
        rows = rows_in_cylinder(all_wood, centre, UP, SLICE_HALF_HEIGHT, SEARCH_RADIUS * radius)
        offset = wood.xyz[rows, :2] - centre[:2]
        distance = np.maximum(np.linalg.norm(offset, axis=1), 1e-9)
        count += len(rows)
        on_ring += float(np.sum(np.abs(distance - radius) < RING_HALF_WIDTH * radius))
        resultant += float(np.linalg.norm((offset / distance[:, None]).sum(axis=0)))
    return resultant > MIN_RESULTANT_LENGTH * count and on_ring < MAX_SHARE_ON_RING * count


def is_wide_arc(wood: PointIndex, track: np.ndarray) -> bool:
    fit = median_fit(track)
    if fit.scatter <= SCATTER + SCATTER_PER_RADIUS * fit.radius:
        return False
    if fit.coverage < NARROW_COVERAGE and fit.relative_error > NARROW_RELATIVE_ERROR:
        return True
    return fit.coverage < PARTIAL_COVERAGE and _is_one_clump(wood, track)
