"""Find stems, and follow each from the ground to where it is lost in the crown."""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.trees import sections
from silvapoint.trees.lookup import Lookup, dot, length_of, lookup_of, take, unit
from silvapoint.trees.sections import (
    UP,
    Section,
    best_fit,
    fit_blurred,
    guess,
    is_sound,
    skin,
    stride,
)
from silvapoint.trees.seeds import HIGHEST_SLICE, find_seeds, seed_near
from silvapoint.trees.thinning import Thinned
from silvapoint_models.parallel import kernel

BREAST_HEIGHT = 1.3
LONGEST_GAP = 5.0  # metres over which a stem may be hidden
SHORTEST_STEM = 1.5  # metres that must be seen; less is a stump
# Metres of clean bark all round that a stem must add up to, and more per radian of zigzag.
LEAST_BARK, BARK_PER_ZIGZAG = 0.7, 22.0
MOST_LEAN = np.radians(50)
FEWEST_ON_TREE = 100  # wood points
# Columns of a track, after x, y and z.
RADIUS, ERROR, SCATTER, COVER, PURITY = 3, 4, 5, 6, 7


@dataclass(frozen=True)
class Stem:
    """Sections (S, 8) from the foot up, as ``row_of`` lays them out."""

    track: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        return self.track[:, :3]

    @property
    def convincing(self) -> bool:
        """Whether it is more than chance finds among twigs, where a track zigzags."""
        fitted = self.track[np.isfinite(self.track[:, ERROR])]
        lengths = np.minimum(np.diff(fitted[:, 2], prepend=self.track[0, 2]), sections.LONGEST)
        bark = lengths @ (fitted[:, COVER] * np.maximum(2 * fitted[:, PURITY] - 1, 0))
        steps = np.diff(fitted[fitted[:, 2] < fitted[0, 2] + HIGHEST_SLICE, :3], axis=0)
        turns = np.diff(steps / np.linalg.norm(steps, axis=1)[:, None], axis=0)
        zigzag = np.median(np.linalg.norm(turns, axis=1)) if len(turns) else np.inf
        return bool(bark >= max(LEAST_BARK, BARK_PER_ZIGZAG * zigzag))

    @property
    def diameter(self) -> float:
        """Roughly that at breast height, in metres."""
        fitted = self.track[np.isfinite(self.track[:, ERROR])]
        off = np.abs(fitted[:, 2] - self.track[0, 2] - BREAST_HEIGHT)
        return 2 * float(np.median(fitted[np.argsort(off)[:5], RADIUS])) if len(fitted) else 0.0


@kernel
def row_of(section: Section) -> np.ndarray:
    x, y, z = section.centre[0], section.centre[1], section.centre[2]
    quality = (section.error, section.scatter, section.cover, section.purity)
    return np.array([x, y, z, section.radius, *quality])


@kernel
def _next_section(
    points: Lookup, start: Section, gap: float, widest: float, purity: float, blurred: bool
) -> Section:
    """The stem near ``start``, ``gap`` metres from where it was last seen with that ``purity``."""
    if blurred:
        return fit_blurred(points, start)
    half, slack = 0.6 * stride(start.radius), 0.008 + 0.045 * gap
    section = best_fit(points, start, half, slack, 0.1 + 0.04 * gap)
    if is_sound(section) and section.radius < widest and section.purity > 0.7 * purity:
        return section
    # At a fork one circle fits round both leaders, so look for the leaders themselves.
    leader = guess(start.centre, start.axis, 0.7 * start.radius)
    section = best_fit(points, leader, half, max(slack, 0.021 + 0.4 * start.radius), 0.2)
    plain = section.purity > 0.85 * purity and section.cover > 0.4 and start.axis[2] > 0
    return section if plain else start


@kernel
def _follow(points: Lookup, first: Section, floor: float, blurred: bool) -> list[np.ndarray]:
    """The sections beyond ``first`` down to the elevation ``floor``, and the end of the last."""
    found = [row_of(first)]
    last, axis, purity = first, first.axis, first.purity
    radius = narrowest = first.radius
    gap = seen = 0.0
    while gap < min(0.9 + 0.7 * seen, LONGEST_GAP, 1 + 80 * radius):
        step = sections.LONGEST if blurred else stride(radius)
        gap += step
        start = guess(last.centre + gap * axis, axis, radius)
        if start.centre[2] < floor:
            break
        # Feet swell, but above them a stem only narrows.
        swelling = axis[2] < 0 or blurred
        widest = 1.5 * radius if swelling else min(1.15 * radius, 1.25 * narrowest) + 0.003
        section = _next_section(points, start, gap, widest, purity * (axis[2] > 0), blurred)
        onward = dot(section.centre - last.centre, axis)
        if is_sound(section) and onward > 0.3 * step and 0.5 * radius < section.radius < widest:
            found.append(row_of(section))
            chord = unit(section.centre - found[max(len(found) - 5, 0)][:3])
            axis = unit(section.axis + (2 * chord if len(found) > 2 else axis))
            radius += (section.radius - radius) / (2 + (section.error / 0.08) ** 2)
            purity += (section.purity - purity) / 8
            narrowest = min(narrowest, radius)
            last, seen, gap = section, seen + min(onward, 2 * step), 0.0
            if abs(axis[2]) < 0.3:
                break
    end = last.centre + max(last.high, 0.01) * axis
    found.append(row_of(guess(end, axis, last.radius)))
    return found[1:]


@kernel
def _track(points: Lookup, seed: Section, floor: float, blurred: bool) -> np.ndarray:
    down = Section(
        seed.centre, -seed.axis, seed.radius, seed.error, 0.0, 0.0, 0.0, 0.0, -seed.high, -seed.low
    )
    below, above = _follow(points, down, floor, blurred), _follow(points, seed, floor, blurred)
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


def _meets(track: np.ndarray, stems: list[Stem]) -> bool:
    """Whether a track, drawn on a little, runs into one of ``stems``: a fork or a buttress."""
    ends = [track[a, :3] + unit(track[a, :3] - track[b, :3]) * reach
            for a, b in ((0, 2), (-1, -3)) for reach in (0.15, 0.3, 0.5)]  # fmt: skip
    own = np.vstack([track[:, :3], *ends])
    radius = np.append(track[:, RADIUS], [np.median(track[:, RADIUS])] * len(ends))
    for stem in stems:
        if length_of(stem.xyz[0] - track[0, :3]) < 10:
            offset = own[:, None] - stem.xyz
            apart = np.hypot(offset[..., 0], offset[..., 1]) - stem.track[:, RADIUS]
            if ((np.abs(offset[..., 2]) < 0.25) & (apart < 0.7 * radius[:, None])).any():
                return True
    return False


def _footed(track: np.ndarray, floor: float, grounded: bool) -> np.ndarray | None:
    """``track`` drawn on to the ground, or None if it is no stem."""
    steps = np.linalg.norm(np.diff(track[:, :3], axis=0), axis=1)
    seen, clearance = np.minimum(steps, 2 * sections.LONGEST).sum(), track[0, 2] - floor
    upper = track[min(int(np.searchsorted(np.cumsum(steps), 2.0)) + 1, len(track) - 1), :3]
    axis = unit(upper - track[0, :3])
    allowed = min(0.4 + 0.5 * seen, 4.0) if grounded else min(0.3 + 0.15 * seen, 1.5)
    if seen < SHORTEST_STEM or clearance > allowed or axis[2] < np.cos(MOST_LEAN):
        return None
    if grounded and track[1, 2] > floor:
        track[0, :3] -= axis * clearance / axis[2]
    return track


def find_stems(scan: Thinned) -> list[Stem]:
    """The stems of ``scan``, thickest first. Stems that join count as one."""
    points, stems = lookup_of(scan.xyz[scan.component == Component.WOOD]), list[Stem]()
    grounded = scan.height is not None
    for seed, floor, blurred in find_seeds(scan, points):
        # Its points may have gone to a stem since.
        again = fit_blurred(points, seed) if blurred else best_fit(points, seed, 0.25, 0.01, 0.15)
        if not is_sound(again) or again.support < 0.5 * seed.support:
            continue
        track = _footed(_track(points, again, floor - 1 + grounded, blurred), floor, grounded)
        if track is not None and Stem(track).convincing and not _meets(track, stems):
            claim(points, track, 0, 0.05 * blurred)
            stems.append(Stem(track))
    return sorted(stems, key=lambda stem: -stem.diameter)


def lone_stem(scan: Thinned) -> list[Stem]:
    """The best that can be had for a single small or sparse tree, or a branch; maybe nothing."""
    wood = scan.xyz[scan.component == Component.WOOD]
    if len(wood) < FEWEST_ON_TREE:
        return []
    # The routes will lead on from a stub at the lowest wood.
    lowest = wood[np.argsort(wood[:, 2], kind="stable")[FEWEST_ON_TREE // 10]]
    foot = wood[np.linalg.norm(wood - lowest, axis=1) < 0.15]
    middle = foot.mean(axis=0)
    radius = max(float(np.hypot(*(foot - middle)[:, :2].T).mean()), 0.01)
    points = lookup_of(wood)
    seed = seed_near(points, middle, UP, radius, 0.4)
    if is_sound(seed) and seed.purity > 0.8:
        return [Stem(_track(points, seed, -1.0, False))]
    ends = (np.append(middle[:2], z) for z in (foot[:, 2].min(), middle[2], foot[:, 2].max()))
    return [Stem(np.array([row_of(guess(end, UP, radius)) for end in ends]))]
