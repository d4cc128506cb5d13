"""Estimate a thin stem's section by the method of moments, where the scan shows no ring.

In a blurred or sparse scan the points fill a thin stem. Mean shift finds their centre. For a circle
of radius r with Gaussian noise, the distances d from that centre satisfy r⁴ = 2 E[d²]² - E[d⁴],
whatever the noise.
"""

from silvapoint.trees.stems.cylinder_fit import to_local_frame
from silvapoint.trees.stems.point_index import PointIndex, rows_in_cylinder
from silvapoint.trees.stems.sections import Section, unfitted
from silvapoint_models.parallel import kernel

# These were set by hand.
HALF_LENGTH = 0.4  # metres along the axis
WINDOW = 0.07  # metres; the radius of the mean shift's window
WINDOW_PER_RADIUS = 1.5
ITERATIONS = 5
MIN_POINTS = 5  # in the window
# Points that are spread evenly would give 0.25 and 0.5 for the next two.
MIN_INLIER_SHARE = 0.6  # in the window, of the points within twice its radius
MAX_MEAN_SQUARE = 0.36  # E[d²] over the window's squared radius
MIN_FOURTH_POWER = 0.1  # r⁴ over E[d²]², for points that show no hollow at all
# The method measures neither of these, so its sections all get the same.
NOMINAL_RELATIVE_ERROR = 0.15
NOMINAL_COVERAGE = 0.25


@kernel
def fit_by_moments(points: PointIndex, initial: Section) -> Section:
    """A rough section near ``initial`` with the same axis, or an ``unfitted`` one."""
    window = WINDOW + WINDOW_PER_RADIUS * initial.radius
    rows = rows_in_cylinder(points, initial.centre, initial.axis, HALF_LENGTH, 2 * window)
    local, across, beside, _ = to_local_frame(points, rows, initial.centre, initial.axis)
    x = y = count = sum_squares = sum_fourth_powers = sum_z = extent = 0.0
    for _ in range(ITERATIONS):
        count = sum_squares = sum_fourth_powers = sum_z = extent = sum_x = sum_y = 0.0
        for row in range(len(local)):
            squared_distance = (local[row, 0] - x) ** 2 + (local[row, 1] - y) ** 2
            if squared_distance < window**2:
                count += 1
                sum_squares += squared_distance
                sum_fourth_powers += squared_distance**2
                sum_x += local[row, 0]
                sum_y += local[row, 1]
                sum_z += local[row, 2]
                extent = max(extent, abs(local[row, 2]))
        if count < MIN_POINTS:
            return unfitted(initial.centre, initial.axis, initial.radius)
        x, y = sum_x / count, sum_y / count
    second_moment = sum_squares / count
    fourth_moment = sum_fourth_powers / count
    inlier_share = count / len(local)
    if inlier_share < MIN_INLIER_SHARE or second_moment > MAX_MEAN_SQUARE * window**2:
        return unfitted(initial.centre, initial.axis, initial.radius)
    fourth_power = max(2 * second_moment**2 - fourth_moment, MIN_FOURTH_POWER * second_moment**2)
    radius = fourth_power**0.25
    return Section(
        centre=initial.centre + x * across + y * beside + sum_z / count * initial.axis,
        axis=initial.axis,
        radius=radius,
        relative_error=NOMINAL_RELATIVE_ERROR,
        scatter=0.0,
        coverage=NOMINAL_COVERAGE,
        support=count,
        inlier_share=inlier_share,
        lower_end=-extent / 2,
        upper_end=extent / 2,
    )
