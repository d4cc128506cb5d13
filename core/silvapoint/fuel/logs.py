"""Find logs and stumps on the forest floor."""

import numpy as np
from scipy.spatial import KDTree

from silvapoint.labels import COARSE_DIAMETER
from silvapoint.scans.thinning import cells
from silvapoint.trees.stems.lookup import Lookup, lookup_of, take
from silvapoint.trees.stems.sections import UP, Section, best_fit, is_sound
from silvapoint.trees.stems.seeds import seed_near
from silvapoint.trees.stems.tracks import (
    ERROR,
    LYING,
    RADIUS,
    SCATTER,
    clean_bark,
    steps_of,
    track_from,
    zigzag,
)
from silvapoint_models.parallel import each, kernel

THINNEST = 0.35 * COARSE_DIAMETER  # radius; a log may taper to below the limit of coarse wood
NEIGHBOURS = 60  # of 6 cm cells, which show the direction of a log
LEAST_BARK, BARK_PER_ZIGZAG = 0.8, 16.0  # as for stems, but half of a log is always hidden
THINNEST_STUMP = 0.05
MOST_FOLIAGE = 12  # cells within 20 cm of a seed


def _guesses(wood: np.ndarray, foliage: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Centre, axis and radius for each patch of ``wood`` that may be on a log or a stump."""
    coarse = cells(wood, 0.06)[0]
    if len(coarse) < NEIGHBOURS:
        return []
    places = cells(coarse, 0.4)[0]
    near = KDTree(coarse).query(places, NEIGHBOURS, distance_upper_bound=0.5)[1]
    # Grass is often taken for wood, but only in part.
    leafy = KDTree(cells(foliage, 0.06)[0]).query_ball_point(places, 0.2, return_length=True)
    guesses = []
    for rows in near[(near[:, 7] < len(coarse)) & (leafy < MOST_FOLIAGE)]:
        patch = coarse[rows[rows < len(coarse)]]
        middle = patch.mean(axis=0)
        covariance = (patch - middle).T @ (patch - middle) / len(patch)
        spread, axes = np.linalg.eigh(covariance)
        # Sticks are thinner than this, and thickets fill their space.
        if spread[1] > 0.012**2 and spread[0] < 0.3 * spread[2]:
            guesses.append((middle, axes[:, 2].copy(), spread[0] + spread[1]))
        if spread[2] < 6 * spread[1] and covariance[2, 2] > 0.04**2:
            guesses.append((middle, UP, covariance[0, 0] + covariance[1, 1]))
    return [(middle, axis, max(1.2 * np.sqrt(across), 0.03)) for middle, axis, across in guesses]


def _seeds(points: Lookup, wood: np.ndarray, foliage: np.ndarray) -> list[Section]:
    seeds = each(lambda own: seed_near(points, *own, 0.5), _guesses(wood, foliage))
    likely = (own for own in seeds if is_sound(own) and own.radius > THINNEST and own.purity > 0.8)
    return sorted(likely, key=lambda own: -own.support * own.purity**3)


def _is_log(track: np.ndarray) -> bool:
    """Whether it is long and straight, or else as smooth as only a stump or a short log is."""
    fitted = track[np.isfinite(track[:, ERROR])]
    radius, error, scatter, cover, purity = np.median(fitted[:, RADIUS:], axis=0)
    upright = np.ptp(track[:, 2]) > 0.7 * steps_of(track).sum()
    if upright and radius < THINNEST_STUMP:
        return False  # a sapling
    if cover < 0.25 and scatter > 0.008:
        return False  # a rise in the ground
    smooth = error < 0.03 and scatter < 0.004 + 0.03 * radius and purity > 0.93
    if smooth and cover > 0.4 and (upright or len(fitted) > 2):
        return True
    return clean_bark(track) >= max(LEAST_BARK, BARK_PER_ZIGZAG * zigzag(track))


def find_logs(wood: np.ndarray, foliage: np.ndarray) -> list[np.ndarray]:
    """The tracks (S, 8) of the logs and stumps among low ``wood`` (N, 3) that is on no stem."""
    points, logs = lookup_of(wood), []
    for seed in _seeds(points, wood, foliage):
        again = best_fit(points, seed, 0.25, 0.01, 0.15)
        if is_sound(again) and again.support > 0.5 * seed.support:
            track = track_from(points, again, -np.inf, LYING)
            if _is_log(track):
                wrap(points, track, 0)
                logs.append(track)
    return logs


def wrap(points: Lookup, track: np.ndarray, first: int) -> None:
    """Give the points on a track's bark, or within it, to its sections, numbered from ``first``."""
    scatter = np.median(track[np.isfinite(track[:, ERROR]), SCATTER]) or 0.03
    _wrap(points, track, first, 0.008 + 3 * scatter)


@kernel
def _wrap(points: Lookup, track: np.ndarray, first: int, margin: float) -> None:
    for row in range(1, len(track)):
        radius = max(track[row, RADIUS], track[row - 1, RADIUS])
        take(points, track[row - 1, :3], track[row, :3], 1.08 * radius + margin, first + row)


def pieces_of(track: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Middle (P, 3), radius and volume of a track in pieces of about 10 cm."""
    along = np.append(0, steps_of(track).cumsum())
    count = int(along[-1] / 0.1) + 1
    middles = (np.arange(count) + 0.5) * along[-1] / count
    *xyz, radius = (np.interp(middles, along, own) for own in track[:, : RADIUS + 1].T)
    return np.column_stack(xyz), radius, np.pi * radius**2 * along[-1] / count
