"""Divide a scan into trees."""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.trees.paths import ShortestPaths, find_routes
from silvapoint.trees.stems.detection import Stem, find_stems, lone_stem
from silvapoint_models.geometry.grouping import groups_of, rows_by_key

# A crown without a stem is reported if it is this deep, in metres above the shrubs.
SHRUB_LAYER, SHALLOWEST_CROWN = 2.5, 3.0
FEWEST_CROWN_CELLS, FEWEST_CROWN_POINTS = 40, 1000  # the cells are half a metre wide


@dataclass(frozen=True)
class Isolated:
    """A tree's ascending ``rows`` of the scan. Without a stem it has no routes either."""

    rows: np.ndarray
    stem: Stem | None = None
    paths: ShortestPaths | None = None
    nodes: np.ndarray | None = None  # its own, among those of the routes


def _stemless_crowns(scan: Thinned, rows: np.ndarray) -> list[Isolated]:
    """Tree-sized masses among the ``rows`` that lead to no stem."""
    height = scan.xyz[:, 2] if scan.height is None else scan.height
    rows = rows[height[rows] > SHRUB_LAYER]
    coarse, cell = cells(scan.xyz[rows], 0.5)
    if len(coarse) < FEWEST_CROWN_CELLS:
        return []
    mass = clumps(coarse, 0.9)
    large = np.bincount(mass) >= FEWEST_CROWN_CELLS
    rows, cell = rows[large[mass[cell]]], cell[large[mass[cell]]]
    crowns = (rows[own] for own in groups_of(mass[cell]))
    return [
        Isolated(own)
        for own in crowns
        if len(own) > FEWEST_CROWN_POINTS and np.ptp(scan.xyz[own, 2]) > SHALLOWEST_CROWN
    ]


def _round(scan: Thinned, stems: list[Stem]) -> tuple[list[Isolated], np.ndarray]:
    """The tree round each stem, and the rows of the plants that lead to none."""
    routes = find_routes(scan, stems)
    plants = np.flatnonzero(routes.knot >= 0)
    rows, knots = rows_by_key(routes.stem[routes.knot[plants]]), rows_by_key(routes.stem)
    trees = [
        Isolated(plants[rows[number]], stem, routes, knots[number])
        for number, stem in enumerate(stems)
        if number in rows
    ]
    return trees, plants[rows.get(-1, [])]


def isolate(scan: Thinned, least_dbh: float) -> list[Isolated]:
    """The trees of at least ``least_dbh`` metres, thickest first, then crowns without a stem.

    A cloud without ground is taken to hold a tree, however thin.
    """
    stems = find_stems(scan)
    if scan.height is None and not stems:
        stems = lone_stem(scan)
    if not stems:
        return []
    trees, rest = _round(scan, stems)
    least = min(least_dbh, stems[0].diameter) if scan.height is None else least_dbh
    trees = [tree for tree in trees if tree.stem and tree.stem.diameter >= least]
    return trees + _stemless_crowns(scan, rest) if trees else []


def as_given(scan: Thinned, rows: np.ndarray) -> Isolated:
    """The tree that the user says ``rows`` are."""
    own = scan[rows]
    stems = find_stems(own)[:1] or lone_stem(own)
    if not stems or not (trees := _round(own, stems)[0]):
        return Isolated(rows)
    return Isolated(rows, stems[0], trees[0].paths, trees[0].nodes)


def wood_of(scan: Thinned, tree: Isolated) -> np.ndarray:
    return scan.xyz[tree.rows[scan.component[tree.rows] == Component.WOOD]]
