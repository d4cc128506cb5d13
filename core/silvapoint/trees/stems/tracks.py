"""Follow a stem or a log from section to section, across the gaps in a scan."""

import numpy as np

from silvapoint.trees.stems.lookup import Lookup, dot, take, unit
from silvapoint.trees.stems.sections import (
    LONGEST,
    Section,
    best_fit,
    fit_blurred,
    guess,
    is_sound,
    skin,
    stride,
)
from silvapoint_models.parallel import kernel

STANDING, BLURRED, LYING = 0, 1, 2
LONGEST_GAP = (5.0, 5.0, 1.2)  # metres over which each kind may be hidden
# Columns of a track, after x, y and z.
RADIUS, ERROR, SCATTER, COVER, PURITY = 3, 4, 5, 6, 7


@kernel
def row_of(section: Section) -> np.ndarray:
    x, y, z = section.centre[0], section.centre[1], section.centre[2]
    quality = (section.error, section.scatter, section.cover, section.purity)
    return np.array([x, y, z, section.radius, *quality])


@kernel
def _next_section(
    points: Lookup, start: Section, gap: float, widest: float, purity: float, kind: int
) -> Section:
    """The stem near ``start``, ``gap`` metres from where it was last seen with that ``purity``."""
    if kind == BLURRED:
        return fit_blurred(points, start)
    half, slack = 0.6 * stride(start.radius), 0.008 + 0.045 * gap
    section = best_fit(points, start, half, slack, 0.1 + 0.04 * gap)
    if is_sound(section) and section.radius < widest and section.purity > 0.7 * purity:
        return section
    # At a fork one circle fits round both leaders, so look for the leaders themselves.
    leader = guess(start.centre, start.axis, 0.7 * start.radius)
    section = best_fit(points, leader, half, max(slack, 0.021 + 0.4 * start.radius), 0.2)
    plain = section.purity > 0.85 * purity and section.cover > 0.4 and purity > 0
    return section if plain and kind == STANDING else start


@kernel
def _follow(points: Lookup, first: Section, floor: float, kind: int) -> list[np.ndarray]:
    """The sections beyond ``first`` down to the elevation ``floor``, and the end of the last."""
    found = [row_of(first)]
    last, axis, purity = first, first.axis, first.purity
    radius = narrowest = first.radius
    gap = seen = 0.0
    while gap < min(0.9 + 0.7 * seen, LONGEST_GAP[kind], 1 + 80 * radius):
        step = LONGEST if kind == BLURRED else stride(radius)
        gap += step
        start = guess(last.centre + gap * axis, axis, radius)
        if start.centre[2] < floor:
            break
        # Feet swell, but above them a stem only narrows.
        swelling = kind == BLURRED or (kind == STANDING and axis[2] < 0)
        widest = 1.5 * radius if swelling else min(1.15 * radius, 1.25 * narrowest) + 0.003
        section = _next_section(points, start, gap, widest, purity * (not swelling), kind)
        onward = dot(section.centre - last.centre, axis)
        if is_sound(section) and onward > 0.3 * step and 0.5 * radius < section.radius < widest:
            found.append(row_of(section))
            chord = unit(section.centre - found[max(len(found) - 5, 0)][:3])
            axis = unit(section.axis + (2 * chord if len(found) > 2 else axis))
            radius += (section.radius - radius) / (2 + (section.error / 0.08) ** 2)
            purity += (section.purity - purity) / 8
            narrowest = min(narrowest, radius)
            last, seen, gap = section, seen + min(onward, 2 * step), 0.0
            if abs(axis[2]) < 0.3 and kind != LYING:
                break
    end = last.centre + max(last.high, 0.01) * axis
    found.append(row_of(guess(end, axis, last.radius)))
    return found[1:]


@kernel
def track_from(points: Lookup, seed: Section, floor: float, kind: int) -> np.ndarray:
    """The sections (S, 8) through ``seed``, in the direction of its axis, with both ends."""
    down = Section(
        seed.centre, -seed.axis, seed.radius, seed.error, 0.0, 0.0, 0.0, 0.0, -seed.high, -seed.low
    )
    below, above = _follow(points, down, floor, kind), _follow(points, seed, floor, kind)
    rows = [*below[::-1], row_of(seed), *above]
    track = np.empty((len(rows), len(rows[0])))
    for number, row in enumerate(rows):
        for column in range(len(row)):
            track[number, column] = row[column]
    return track


@kernel
def claim(points: Lookup, track: np.ndarray, first: int, extra: float) -> None:
    """Give the points round a track to its sections, numbered from ``first``."""
    for number in range(1, len(track)):
        radius = max(track[number, RADIUS], track[number - 1, RADIUS])
        reach = radius + skin(radius) + extra
        take(points, track[number - 1, :3], track[number, :3], reach, first + number)


def clean_bark(track: np.ndarray) -> float:
    """Metres of bark that were seen all round and free of stray points, or their equivalent."""
    lengths = np.minimum(steps_of(track), LONGEST)
    return float(lengths @ (track[1:, COVER] * np.maximum(2 * track[1:, PURITY] - 1, 0)))


def steps_of(track: np.ndarray) -> np.ndarray:
    """Metres (S - 1,) from each section to the next."""
    return np.linalg.norm(np.diff(track[:, :3], axis=0), axis=1)


def zigzag(track: np.ndarray) -> float:
    """The usual turn between fitted sections in radians, large where chance led the way."""
    fitted = track[np.isfinite(track[:, ERROR])]
    turns = np.diff(np.diff(fitted[:, :3], axis=0) / steps_of(fitted)[:, None], axis=0)
    return float(np.median(np.linalg.norm(turns, axis=1))) if len(turns) else np.inf
