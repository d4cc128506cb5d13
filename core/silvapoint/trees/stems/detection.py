"""Find stems, and follow each from the ground to where it is lost in the crown."""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned
from silvapoint.trees.stems import sections
from silvapoint.trees.stems.lookup import length_of, lookup_of, unit
from silvapoint.trees.stems.sections import (
    UP,
    best_fit,
    fit_blurred,
    guess,
    is_sound,
)
from silvapoint.trees.stems.seeds import HIGHEST_SLICE, find_seeds, seed_near
from silvapoint.trees.stems.tracks import (
    BLURRED,
    ERROR,
    RADIUS,
    STANDING,
    claim,
    clean_bark,
    row_of,
    steps_of,
    track_from,
    zigzag,
)

BREAST_HEIGHT = 1.3
SHORTEST_STEM = 1.5  # metres that must be seen; less is a stump
# Metres of clean bark all round that a stem must add up to, and more per radian of zigzag.
LEAST_BARK, BARK_PER_ZIGZAG = 0.7, 22.0
MOST_LEAN = np.radians(50)
FEWEST_ON_TREE = 100  # wood points


@dataclass(frozen=True)
class Stem:
    """Sections (S, 8) from the foot up, as ``row_of`` lays them out."""

    track: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        return self.track[:, :3]

    @property
    def convincing(self) -> bool:
        """Whether it is more than chance finds among twigs."""
        fitted = self.track[np.isfinite(self.track[:, ERROR])]
        radius, error, scatter, cover, purity = np.median(fitted[:, RADIUS:], axis=0)
        if cover < 0.4 and scatter > 0.004 + 0.05 * radius and error > 0.04:
            return False  # a wide arc through a thin stem and its branches
        if error > 0.09 and purity < 0.8:
            return False  # loose circles in a thicket
        lower = self.track[self.xyz[:, 2] < self.track[1, 2] + HIGHEST_SLICE]
        return clean_bark(self.track) >= max(LEAST_BARK, BARK_PER_ZIGZAG * zigzag(lower))

    @property
    def diameter(self) -> float:
        """Roughly that at breast height, in metres."""
        fitted = self.track[np.isfinite(self.track[:, ERROR])]
        off = np.abs(fitted[:, 2] - self.track[0, 2] - BREAST_HEIGHT)
        return 2 * float(np.median(fitted[np.argsort(off)[:5], RADIUS])) if len(fitted) else 0.0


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
    steps = steps_of(track)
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
        followed = track_from(points, again, floor - 1 + grounded, BLURRED if blurred else STANDING)
        track = _footed(followed, floor, grounded)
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
        return [Stem(track_from(points, seed, -1.0, STANDING))]
    ends = (np.append(middle[:2], z) for z in (foot[:, 2].min(), middle[2], foot[:, 2].max()))
    return [Stem(np.array([row_of(guess(end, UP, radius)) for end in ends]))]
