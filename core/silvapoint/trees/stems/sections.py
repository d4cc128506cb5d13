"""Fit a short cylinder to the bark among stray points, and say how far to trust it."""

from typing import NamedTuple

import numpy as np

from silvapoint.trees.stems.lookup import Lookup, dot, unit, within
from silvapoint_models.parallel import kernel

MOST_POINTS = 250
FEWEST_POINTS = 7
INDEPENDENT_POINTS = 40  # more share their errors, such as lumps and registration
SMOOTHEST = 0.002  # metres of scatter that even the best scan has
SECTORS = 16
UP, _EAST = np.array([0.0, 0.0, 1.0]), np.array([1.0, 0.0, 0.0])
SHORTEST, LONGEST = 0.15, 0.4  # metres between sections


class Section(NamedTuple):
    """A fitted cylinder. Lengths are metres. ``error`` is infinite if nothing fitted."""

    centre: np.ndarray
    axis: np.ndarray
    radius: float
    error: float  # standard error of the radius, as a share of it
    scatter: float  # of the bark's points about the surface
    cover: float  # share of the girth that has points
    support: float  # points on the surface, less those that speak against it
    purity: float  # share of the points round about that are on the surface
    low: float  # how far the bark's points reach along the axis, from the centre
    high: float


@kernel
def guess(centre: np.ndarray, axis: np.ndarray, radius: float) -> Section:
    return Section(centre, axis, radius, np.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@kernel
def stride(radius: float) -> float:
    return min(max(2.5 * radius, SHORTEST), LONGEST)


@kernel
def skin(radius: float) -> float:
    """How far outside a surface points still belong to it."""
    return 0.025 + 0.2 * radius


@kernel
def _solve(matrix: np.ndarray) -> None:
    """Gauss-Jordan elimination in place, for a positive definite system and its right sides."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot]
        for column in range(matrix.shape[1]):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            factor = matrix[row, pivot] * (row != pivot)
            for column in range(matrix.shape[1]):
                matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def _offset(local: np.ndarray, row: int, shape: np.ndarray) -> tuple[float, float, float]:
    """A point's place across the axis, and its distance from it."""
    x = local[row, 0] - shape[0] - shape[2] * local[row, 2]
    y = local[row, 1] - shape[1] - shape[3] * local[row, 2]
    return x, y, np.sqrt(x * x + y * y) + 1e-9


@kernel
def _refine(
    local: np.ndarray, shape: np.ndarray, expected: np.ndarray, doubt: np.ndarray, band: float
) -> tuple[float, float]:
    """One step of robust least squares on ``shape``: offset, tilt and radius.

    Points count less the nearer they are to ``band`` from the surface. Returns their scatter, and
    the radius's standard error.
    """
    system, slope = np.zeros((5, 7)), np.ones(6)
    total = squares = 1e-9
    for row in range(len(local)):
        x, y, distance = _offset(local, row, shape)
        miss = distance - shape[4]
        if abs(miss) < band:
            weight = (1 - (miss / band) ** 2) ** 2
            slope[0], slope[1], slope[5] = x / distance, y / distance, miss
            slope[2], slope[3] = slope[0] * local[row, 2], slope[1] * local[row, 2]
            for i in range(5):
                for j in range(6):
                    system[i, j] += weight * slope[i] * slope[j]
            total += weight
            squares += weight * miss * miss
    # A few points fit any cylinder, so their scatter says little.
    scatter = np.sqrt((1.3 * squares + 2 * (band / 3) ** 2) / (max(total - 3, 0.0) + 2))
    trust = min(1.0, INDEPENDENT_POINTS / total) / max(scatter, SMOOTHEST) ** 2
    for i in range(5):
        for j in range(6):
            system[i, j] *= trust
        system[i, i] += 1 / doubt[i] ** 2
        system[i, 5] += (expected[i] - shape[i]) / doubt[i] ** 2
    system[4, 6] = 1
    _solve(system)
    for i in range(5):
        shape[i] += system[i, 5]
    shape[4] = max(shape[4], 0.002)
    return scatter, np.sqrt(system[4, 6])


@kernel
def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )


@kernel
def _sideways(axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    across = unit(_cross(axis, UP if abs(axis[0]) > 0.7 else _EAST))
    return across, _cross(axis, across)


@kernel
def _judge(
    local: np.ndarray, shape: np.ndarray, band: float, half: float
) -> tuple[int, float, float, float, float, float]:
    """The count, cover, support, purity and reach along the axis of the points on the surface."""
    sectors = np.zeros(SECTORS, np.bool_)
    count, close, support, low, high = 0, 0, 0.0, half, -half
    tight = 0.005 + 0.08 * shape[4]
    for row in range(len(local)):
        x, y, distance = _offset(local, row, shape)
        miss = distance - shape[4]
        support += np.exp(-0.5 * (miss / tight) ** 2)
        close += abs(miss) < 0.015 + 0.1 * min(shape[4], 0.3)
        if miss < -max(2 * tight, 0.4 * shape[4]):  # no beam gets inside wood
            support -= 2
        if abs(miss) < band:
            count += 1
            sectors[int((np.arctan2(y, x) / (2 * np.pi) + 1) * SECTORS) % SECTORS] = True
            low, high = min(low, local[row, 2]), max(high, local[row, 2])
    return count, sectors.sum() / SECTORS, support, close / len(local), low, high


@kernel
def _in_frame(
    points: Lookup, near: np.ndarray, centre: np.ndarray, axis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Every so many of the ``near`` points, (N, 3) across, beside and along an axis."""
    every = 1 + len(near) // MOST_POINTS
    across, beside = _sideways(axis)
    local, offset = np.empty((len(near) // every, 3)), np.empty(3)
    for row in range(len(local)):
        for k in range(3):
            offset[k] = points.xyz[near[row * every], k] - centre[k]
        local[row, 0], local[row, 1] = dot(offset, across), dot(offset, beside)
        local[row, 2] = dot(offset, axis)
    return local, across, beside, every


@kernel
def fit(points: Lookup, start: Section, half: float, slack: float, stretch: float) -> Section:
    """The cylinder near ``start``, among the free points within ``half`` along its axis.

    Its centre may be off by about ``slack`` metres, and its radius by the share ``stretch``.
    """
    centre, axis, radius = start.centre, start.axis, start.radius
    band = 0.012 + 1.5 * slack + 1.2 * stretch * radius
    near = within(points, centre, axis, half, radius + band + 0.02)
    if len(near) < FEWEST_POINTS:
        return guess(centre, axis, radius)
    local, across, beside, every = _in_frame(points, near, centre, axis)
    expected = np.array([0.0, 0.0, 0.0, 0.0, radius])
    doubt = np.array([slack, slack, 0.12, 0.12, stretch * radius])
    shape, scatter, error = expected.copy(), 0.0, 0.0
    for _ in range(9):
        scatter, error = _refine(local, shape, expected, doubt, band)
        band = min(band, max(0.6 * band, 3.2 * max(scatter, SMOOTHEST)))
    count, cover, support, purity, low, high = _judge(local, shape, band, half)
    # What the points alone say of the radius, without what was expected.
    told = 1 / error**2 - 1 / doubt[4] ** 2
    if count < FEWEST_POINTS or support < 3 or support < 0.25 * count or told <= 0:
        return guess(centre, axis, radius)
    # Scatter in all directions puts points outside a circle more often than inside.
    radius = np.sqrt(max(shape[4] ** 2 - scatter**2, 0.3 * shape[4] ** 2))
    tilted = axis + shape[2] * across + shape[3] * beside
    middle = (low + high) / 2
    return Section(
        centre + shape[0] * across + shape[1] * beside + middle * tilted,
        unit(tilted),
        radius,
        1 / np.sqrt(told) / radius,
        scatter,
        cover,
        support * every,
        purity,
        low - middle,
        high - middle,
    )


@kernel
def is_sound(section: Section) -> bool:
    """Whether a fit is a surface of wood, and not a cloud of twigs."""
    roughest = min(0.006 + 0.25 * section.radius, 0.03 + 0.04 * section.radius)
    return section.error < 0.3 and section.scatter < roughest


@kernel
def best_fit(points: Lookup, start: Section, half: float, slack: float, stretch: float) -> Section:
    """As ``fit``, over a longer piece if points are few, and from several places if lost."""
    best = fit(points, start, half, slack, stretch)
    if best.support < 25:
        longer = fit(points, start, 2 * half, slack, stretch)
        if is_sound(longer) and (longer.error < 0.8 * best.error or not is_sound(best)):
            best = longer
    if slack > 0.02 + 0.15 * start.radius:
        across, beside = _sideways(start.axis)
        for turn in range(6):
            aside = np.cos(turn * np.pi / 3) * across + np.sin(turn * np.pi / 3) * beside
            moved = guess(start.centre + slack * aside, start.axis, start.radius)
            other = fit(points, moved, 2 * half, slack / 2, stretch)
            if is_sound(other) and (other.support > 2.2 * best.support or not is_sound(best)):
                best = other
    return best


@kernel
def fit_blurred(points: Lookup, start: Section) -> Section:
    """A rough section of a thin stem whose points fill it, or are too few to show its ring.

    The moments of the points' distances from the axis tell the radius from the scatter.
    """
    window = 0.07 + 1.5 * start.radius
    near = within(points, start.centre, start.axis, 0.4, 2 * window)
    local, across, beside, _ = _in_frame(points, near, start.centre, start.axis)
    x = y = count = square = fourth = along = high = 0.0
    for _ in range(5):
        count = square = fourth = along = high = east = north = 0.0
        for row in range(len(local)):
            apart = (local[row, 0] - x) ** 2 + (local[row, 1] - y) ** 2
            if apart < window**2:
                count, square, fourth = count + 1, square + apart, fourth + apart**2
                east, north = east + local[row, 0], north + local[row, 1]
                along, high = along + local[row, 2], max(high, abs(local[row, 2]))
        if count < 5:
            return guess(start.centre, start.axis, start.radius)
        x, y = east / count, north / count
    square, fourth, purity = square / count, fourth / count, count / len(local)
    if purity < 0.6 or square > 0.36 * window**2:  # an even spread has 0.25 and 0.5
        return guess(start.centre, start.axis, start.radius)
    radius = max(2 * square**2 - fourth, 0.1 * square**2) ** 0.25
    centre = start.centre + x * across + y * beside + along / count * start.axis
    return Section(centre, start.axis, radius, 0.15, 0.0, 0.25, count, purity, -high / 2, high / 2)
