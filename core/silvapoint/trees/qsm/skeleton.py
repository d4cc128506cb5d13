"""Trace a tree's branches along its routes, the heaviest first.

Each branch takes the points round it, so that routes side by side on one limb become one limb.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.paths import ShortestPaths
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.lookup import Lookup, dot, length_of, lookup_of, take, unit
from silvapoint.trees.stems.sections import Section, fit, guess, is_sound, skin, stride
from silvapoint.trees.stems.tracks import RADIUS, claim, row_of
from silvapoint_models.parallel import kernel

SHORTEST_BRANCH, SHORTEST_SPRAY = 0.12, 0.35  # metres: of wood, and of foliage
TWIG_STRIDE = 0.25
THINNEST_FITTED = 0.008  # metres of radius; a beam is about as wide
MOST_MISSES = 6
LOOSEST = 0.25  # error plus scatter, over the radius; looser fits are mostly tangles of twigs


@dataclass(frozen=True)
class Skeleton:
    """S sections, as the rows (S, 8) of a track. A ``parent`` (S,) comes before its children.

    The first ``tracked`` rows are the stem as it was followed, from the foot, whose parent is -1.
    """

    track: np.ndarray
    parent: np.ndarray
    tracked: int


@kernel
def _weigh(
    previous: np.ndarray, order: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weight that each knot carries, and its heaviest child or -1."""
    weight, heaviest = own.copy(), np.full(len(previous), -1)
    for knot in order[::-1]:
        parent = previous[knot]
        if parent >= 0:
            weight[parent] += weight[knot]
            if heaviest[parent] < 0 or weight[knot] > weight[heaviest[parent]]:
                heaviest[parent] = knot
    return weight, heaviest


@kernel
def _smooth(xyz: np.ndarray, path: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The knots of ``path`` (P, 3) without their zigzag, and the distance (P,) to each."""
    line, along = np.empty((len(path), 3)), np.zeros(len(path))
    for number in range(len(path)):
        reach = min(2, number, len(path) - 1 - number)
        for k in range(3):
            total = weights = 0.0
            for other in range(-reach, reach + 1):
                weight = reach + 1 - abs(other)
                total += weight * xyz[path[number + other], k]
                weights += weight
            line[number, k] = total / weights
        if number:
            along[number] = along[number - 1] + length_of(line[number] - line[number - 1])
    return line, along


@kernel
def _at(line: np.ndarray, along: np.ndarray, distance: float) -> np.ndarray:
    after = min(max(int(np.searchsorted(along, distance)), 1), len(along) - 1)
    share = (distance - along[after - 1]) / (along[after] - along[after - 1] + 1e-9)
    return line[after - 1] + min(max(share, 0.0), 1.0) * (line[after] - line[after - 1])


@kernel
def _measure(
    points: Lookup, start: Section, bark: np.ndarray, lost: bool, widest: float
) -> Section:
    """The best section near ``start`` whose surface passes the route at ``bark``."""
    best = guess(start.centre, start.axis, start.radius)
    for attempt in range(4):
        if attempt:
            if is_sound(best) and not lost:
                break
            radius = min(widest, start.radius * (0.2, 0.45, 1.0, 2.0)[attempt])
            trial, slack, stretch = guess(bark, start.axis, radius), 0.01 + 0.6 * radius, 0.4
        else:
            trial, slack, stretch = start, 0.012 + 0.15 * start.radius, 0.2
        section = fit(points, trial, max(0.7 * stride(trial.radius), 0.15), slack, stretch)
        offset = bark - section.centre
        aside = length_of(offset - dot(offset, section.axis) * section.axis)
        fitting = section.radius < widest and aside < section.radius + skin(section.radius)
        plain = section.error + section.scatter / section.radius < LOOSEST and section.purity > 0.6
        if is_sound(section) and fitting and plain and section.support > best.support:
            best = section
    return best


@kernel
def _trace(
    points: Lookup,
    knots: Lookup,
    path: list[int],
    wood: bool,
    rows: list[np.ndarray],
    parents: list[int],
    expected: float,
) -> None:
    """Add the sections of a ``path`` of knots that starts on a section already there."""
    line, along = _smooth(knots.xyz, path)
    parent = knots.owner[path[0]]
    first, radius, widest = len(rows), expected, 1.1 * rows[parent][RADIUS] + 0.005
    offset, misses, distance, done = np.zeros(3), 0 if wood else MOST_MISSES, 0.0, 1
    lost = True
    while distance < along[-1]:
        step = stride(radius) if radius > 0.02 else TWIG_STRIDE
        distance = along[-1] if distance + 1.4 * step > along[-1] else distance + step
        bark = _at(line, along, distance)
        axis = unit(_at(line, along, distance + step) - _at(line, along, distance - step))
        offset = offset - dot(offset, axis) * axis
        section = guess(bark + offset, axis, radius)
        if misses < MOST_MISSES * (1 + 100 * radius) and wood and length_of(axis) > 0.5:
            section = _measure(points, section, bark, lost, widest)
        lost = not is_sound(section)
        if lost:
            offset, misses, radius = 0.7 * offset, misses + 1, max(0.95 * radius, 0.005)
        else:
            offset, misses, radius = section.centre - bark, 0, section.radius
            widest = min(widest, 1.6 * radius + 0.01)
            wood = radius > THINNEST_FITTED
        # The section stays abreast of the route, wherever along it the points were.
        centre = section.centre - dot(section.centre - bark, section.axis) * section.axis
        row = row_of(section)
        row[0], row[1], row[2] = centre[0], centre[1], centre[2]
        rows.append(row)
        parents.append(parent)
        parent = len(rows) - 1
        while done < len(path) and along[done] <= distance:
            knots.owner[path[done]] = parent
            done += 1
    for number in range(first, len(rows)):
        start, end = line[0] if number == first else rows[number - 1][:3], rows[number][:3]
        reach = rows[number][RADIUS] + skin(rows[number][RADIUS])
        take(points, start, end, reach, number)
        take(knots, start, end, reach + 0.03, number)


@kernel
def _grow(
    points: Lookup,
    knots: Lookup,
    is_wood: np.ndarray,
    previous: np.ndarray,
    heaviest: np.ndarray,
    weight: np.ndarray,
    order: np.ndarray,
    stem: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows, parents = [row.copy() for row in stem], list(range(-1, len(stem) - 1))
    total = float(len(order))
    for knot in order:
        if knots.owner[knot] >= 0:
            continue
        path, wood, length = [previous[knot]], 0, 0.0
        while knot >= 0 and knots.owner[knot] < 0:
            length += length_of(knots.xyz[knot] - knots.xyz[path[-1]])
            path.append(knot)
            wood += is_wood[knot]
            knot = heaviest[knot]
        parent = knots.owner[path[0]]
        thickness = rows[parent][RADIUS]
        if length < (SHORTEST_BRANCH if wood >= 3 else SHORTEST_SPRAY) + 0.3 * thickness:
            for own in path:
                knots.owner[own] = parent
        else:
            share = np.sqrt(weight[path[1]] / total)
            expected = max(min(0.8 * thickness, stem[len(stem) // 4, RADIUS] * share), 0.01)
            _trace(points, knots, path, wood >= 3, rows, parents, expected)
    track = np.empty((len(rows), stem.shape[1]))
    for number, row in enumerate(rows):
        for column in range(len(row)):
            track[number, column] = row[column]
    return track, np.array(parents)


def trace_skeleton(
    stem: Stem, wood: np.ndarray, routes: ShortestPaths, own: np.ndarray
) -> Skeleton:
    """The skeleton of a tree, from its ``wood`` (N, 3) and its ``own`` ascending knots."""
    points, knots = lookup_of(wood), lookup_of(routes.xyz[own])
    claim(points, stem.track, 0, 0.0)
    rows = own[knots.row]
    knots.owner[:] = routes.section[rows]
    place = np.empty(len(own), np.int64)
    place[knots.row] = np.arange(len(own))
    before = routes.previous[rows]
    previous = np.where(before < 0, -1, place[np.searchsorted(own, before)])
    is_wood = routes.is_wood[rows]
    outward = np.argsort(routes.cost[rows], kind="stable")
    weight, heaviest = _weigh(previous, outward, np.ones(len(own)))
    order = np.argsort(-weight, kind="stable")
    track, parent = _grow(points, knots, is_wood, previous, heaviest, weight, order, stem.track)
    return Skeleton(track, parent, len(stem.track))
