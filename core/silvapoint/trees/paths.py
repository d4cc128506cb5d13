"""Give wood and leaves to the stem that they are best connected with."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.lookup import lookup_of
from silvapoint.trees.stems.tracks import RADIUS, claim
from silvapoint_models.parallel import kernel

KNOT_SIDES = {Component.WOOD: 0.05, Component.LEAF: 0.16}  # metres
BRIDGE_SIDES = (0.2, 0.6)  # metres; links between cells this large cross the gaps
WIDEST_GAP, WIDEST_ALONE = 2.0, 4.0  # metres that a route may jump; more where there is one tree
STEP = 0.08  # metres; a link this long costs twice as much per metre as a short one
LEAF_TOLL = 2  # a route keeps to wood unless foliage is this many times shorter
UNDERSTOREY = 0.3  # metres; what is lower, and on no stem, grows from the ground


@dataclass(frozen=True)
class ShortestPaths:
    """K knots of wood or foliage, each with its way to a stem."""

    xyz: np.ndarray  # (K, 3)
    is_wood: np.ndarray
    stem: np.ndarray  # index of its stem, or -1
    previous: np.ndarray  # the next knot towards the stem; -1 on the stem itself
    section: np.ndarray  # for a knot on a stem its row of the track, else -1
    cost: np.ndarray  # grows along each route
    knot: np.ndarray  # (M,) of each of the scan's cells, or -1 for ground


def _knots(scan: Thinned) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    knot, places = np.full(len(scan), -1, np.int32), list[np.ndarray]()
    for kind, side in KNOT_SIDES.items():
        rows = np.flatnonzero(scan.component == kind)
        own, index = cells(scan.xyz.take(rows, axis=0), side)
        knot[rows] = index + sum(map(len, places))
        places.append(own)
    return np.concatenate(places), np.arange(sum(map(len, places))) < len(places[0]), knot


def _links_among(
    xyz: np.ndarray, rows: np.ndarray, count: int, gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Both ends of links from each of ``rows`` to its nearest among them."""
    own = xyz.take(rows, axis=0)
    near = KDTree(own, balanced_tree=False).query(
        own, np.arange(count) + 2, distance_upper_bound=gap, workers=-1
    )[1]
    found = near < len(own)
    return rows.repeat(found.sum(axis=1)), rows[near[found]]


def _links(xyz: np.ndarray, is_wood: np.ndarray, starts: np.ndarray, gap: float) -> csr_array:
    """Links both ways between knots, and from one more knot, the root, to the ``starts``."""
    everything, root = np.arange(len(xyz), dtype=np.int32), len(xyz)
    groups = [(everything, 8)]
    for side, rows in zip(BRIDGE_SIDES, (everything[is_wood], everything), strict=True):
        # Wood comes first, so it stands for its cell where there is any.
        groups.append((rows[np.unique(cells(xyz[rows], side)[1], return_index=True)[1]], 10))
    pairs = [_links_among(xyz, *group, gap) for group in groups]
    pairs.append((np.full(len(starts), root, np.int32), starts.astype(np.int32)))
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    links = csr_array((np.ones(len(first), bool), (first, second)), shape=(root + 1, root + 1))
    return links + links.T


@kernel
def _costs(
    xyz: np.ndarray, is_wood: np.ndarray, climb: np.ndarray, firsts: np.ndarray, to: np.ndarray
) -> np.ndarray:
    """The cost of each link. A start, which has a ``climb``, is reached from the root alone."""
    costs = np.full(len(to), np.inf)
    for knot in range(len(xyz) + 1):
        for link in range(firsts[knot], firsts[knot + 1]):
            other = to[link]
            if knot == len(xyz):
                costs[link] = climb[other]
            elif other < len(xyz) and climb[other] == np.inf:
                x, y = xyz[knot, 0] - xyz[other, 0], xyz[knot, 1] - xyz[other, 1]
                length = 1e-4 + np.sqrt(x * x + y * y + (xyz[knot, 2] - xyz[other, 2]) ** 2)
                leaves = 2 - int(is_wood[knot]) - int(is_wood[other])
                costs[link] = length * (1 + length / STEP) * (1 + (LEAF_TOLL - 1) * leaves / 2)
    return costs


@kernel
def _spread(
    stem: np.ndarray, previous: np.ndarray, order: np.ndarray, xyz: np.ndarray, reach: np.ndarray
) -> None:
    """Pass each ``stem`` on along its routes, as far as its ``reach`` from where they leave it."""
    left = np.arange(len(stem))
    for knot in order:
        before = previous[knot]
        if before >= 0 and stem[before] >= 0:
            left[knot] = start = left[before]
            away = np.hypot(xyz[knot, 0] - xyz[start, 0], xyz[knot, 1] - xyz[start, 1])
            stem[knot] = stem[before] if away < reach[stem[before]] else -1


def _on_stems(
    xyz: np.ndarray, stems: list[Stem], shrubs: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each knot's stem and section, or -1, and the cost of getting there from the ground."""
    knots = lookup_of(xyz)
    firsts = np.cumsum([0, *(len(stem.track) for stem in stems)])
    climbs = []
    for stem, first in zip(stems, firsts, strict=False):
        claim(knots, stem.track, first, 0.02)
        # A thin stem is a dear way up, or a sapling would take the crown that it reaches into.
        steps = np.linalg.norm(np.diff(stem.xyz, axis=0, prepend=stem.xyz[:1]), axis=1)
        climb = np.cumsum(steps) * 0.5 + 0.05 / np.maximum(stem.track[:, RADIUS], 0.01)
        # Its foot is dear too, or it would take the shrubs round it.
        climbs.append(climb + shrubs * np.maximum(9 - 2 * np.cumsum(steps), 0))
    owner = np.empty(len(xyz), np.int64)
    owner[knots.row] = knots.owner
    number = np.searchsorted(firsts, owner, "right") - 1
    climb = np.concatenate([*climbs, [np.inf]])[owner]
    return number, np.where(owner < 0, -1, owner - firsts[number]), climb


def find_routes(scan: Thinned, stems: list[Stem], canopy: float = np.inf) -> ShortestPaths:
    """The cheapest way from each knot to one of ``stems``, or to the ground for understorey.

    Whatever is higher than ``canopy`` metres counts as on one more stem, after the last.
    """
    xyz, is_wood, knot = _knots(scan)
    stem, section, climb = _on_stems(xyz, stems, scan.height is not None)
    if scan.height is not None:
        low = knot[(scan.height < UNDERSTOREY) & (knot >= 0)]
        climb[low[stem[low] < 0]] = 0.01
        high = knot[(scan.height > canopy) & (knot >= 0)]
        high = high[stem[high] < 0]
        stem[high], climb[high] = len(stems), 3.0
    alone = len(stems) == 1 and scan.height is None
    gap = WIDEST_ALONE if alone else WIDEST_GAP
    graph = _links(xyz, is_wood, np.flatnonzero(np.isfinite(climb)), gap)
    graph.data = _costs(xyz, is_wood, climb, graph.indptr, graph.indices)
    cost, previous = (own[:-1] for own in dijkstra(graph, True, len(xyz), True, limit=1e9))
    previous = np.where(np.isfinite(climb) | (previous < 0), -1, previous).astype(np.int64)
    # In a stand, crowns reach in from trees whose stems were not scanned.
    reach = np.array([np.inf if alone else 2.5 + 25 * own.diameter for own in stems] + [np.inf])
    _spread(stem, previous, np.argsort(cost, kind="stable"), xyz, reach)
    return ShortestPaths(xyz, is_wood, stem, previous, section, cost, knot)
