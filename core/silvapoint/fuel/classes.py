"""Give each point of a plot its fuel class."""

from dataclasses import dataclass

import numpy as np

from silvapoint.fuel.logs import find_logs, wrap
from silvapoint.labels import COARSE_DIAMETER, Component, Fuel
from silvapoint.progress import Progress, silent
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.trees.paths import find_routes
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.lookup import lookup_of
from silvapoint.trees.stems.tracks import RADIUS

CANOPY = 4.0  # metres; all above belongs to trees, and a plant that stays below is a shrub
LOOSE_SHRUBS = 2.0  # metres below which what is connected to nothing counts as understorey
HIGHEST_LOG = 2.5
THINNEST_TREE = 0.04  # DBH
LYING_LOW = 0.12  # metres below which thin wood is taken to lie on the ground


@dataclass(frozen=True)
class Classes:
    """The ``fuel`` (M,) of each cell, and the tracks (S, 8) of the wood that could be measured."""

    fuel: np.ndarray
    stems: list[np.ndarray]
    logs: list[np.ndarray]


def _radius_at(xyz: np.ndarray, tracks: list[np.ndarray]) -> np.ndarray:
    """The radius (N,) of the track that each of ``xyz`` is on, or 0."""
    radius, keys = np.zeros(len(xyz), np.float32), (xyz[:, :2] / 0.5).astype(np.int32)
    if not tracks or not len(xyz):
        return radius
    # Only the columns that a track passes need sorting.
    passed = np.zeros((keys[:, 0].max() + 1, keys[:, 1].max() + 1), bool)
    for track in tracks:
        reach = track[:, RADIUS].max() + 0.2
        low, high = track[:, :2].min(axis=0) - reach, track[:, :2].max(axis=0) + reach
        (west, south), (east, north) = (np.maximum([low, high], 0) / 0.5).astype(int)
        passed[west : east + 1, south : north + 1] = True
    rows = np.flatnonzero(passed[keys[:, 0], keys[:, 1]])
    points = lookup_of(xyz.take(rows, axis=0))
    for track, first in zip(tracks, np.cumsum([0, *map(len, tracks)]), strict=False):
        wrap(points, track, first)
    radius[rows[points.row]] = np.append(np.concatenate(tracks)[:, RADIUS], 0)[points.owner]
    return radius


def _fallen(xyz: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Which thin wood (N,) of the understorey lies, rather than stands as a shrub does."""
    coarse, cell = cells(xyz, 0.06)
    piece = clumps(coarse, 0.13)[cell]
    top, count = np.zeros(piece.max(initial=0) + 1), np.maximum(np.bincount(piece), 1)
    np.maximum.at(top, piece, height)
    spread = sum(
        np.bincount(piece, own**2) / count - (np.bincount(piece, own) / count) ** 2
        for own in xyz[:, :2].T
    )
    length = np.sqrt(12 * np.maximum(spread, 0))
    return ((top < 0.5 * length) & (top < 0.8))[piece] | (top < LYING_LOW)[piece]


def classify(scan: Thinned, stems: list[Stem], progress: Progress = silent) -> Classes:
    """``scan`` must have heights."""
    height, is_wood = scan.height, scan.component == Component.WOOD
    assert height is not None
    stems = [own for own in stems if own.diameter > THINNEST_TREE or np.ptp(own.xyz[:, 2]) > CANOPY]
    tracks = [stem.track for stem in stems]
    on_stem = (_radius_at(scan.xyz, tracks) > 0) & (is_wood | (height > 0.02))

    progress(0, "Telling trees from understorey")
    is_ground = scan.component == Component.GROUND
    low = np.flatnonzero((height < CANOPY + 0.3) & ~is_ground)
    of_tree = height > LOOSE_SHRUBS
    if len(low):
        routes = find_routes(scan[low], stems, CANOPY)
        reached = np.isfinite(routes.cost)[routes.knot]
        of_tree[low[reached]] = routes.stem[routes.knot[reached]] >= 0
    fuel = np.array(
        [[Fuel.SURFACE_FOLIAGE, Fuel.SHRUB_WOOD], [Fuel.CANOPY_FOLIAGE, Fuel.BRANCH]], np.int8
    )[of_tree.view(np.uint8), is_wood.view(np.uint8)]
    fuel[is_ground] = Fuel.GROUND

    progress(0.5, "Finding the logs")
    floor = np.flatnonzero((height < HIGHEST_LOG) & ~on_stem)
    logs = find_logs(
        *(scan.xyz[floor[fuel[floor] == own]] for own in (Fuel.SHRUB_WOOD, Fuel.SURFACE_FOLIAGE))
    )
    radius = _radius_at(scan.xyz[floor], logs) * (~is_ground[floor] | (height[floor] > 0.03))
    thin = floor[(radius == 0) & (fuel[floor] == Fuel.SHRUB_WOOD)]
    fuel[thin[_fallen(scan.xyz[thin], height[thin])]] = Fuel.FINE_DEBRIS
    fuel[floor[radius > 0]] = Fuel.FINE_DEBRIS
    fuel[floor[2 * radius >= COARSE_DIAMETER]] = Fuel.COARSE_DEBRIS
    fuel[on_stem] = Fuel.STEM
    return Classes(fuel, tracks, logs)
