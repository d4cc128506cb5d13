"""Divide a scan into trees: each stem gets the vegetation whose shortest paths start from it.

Connected components of what is left are reported as crowns without a stem, if they are tree-sized.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.trees.paths import ShortestPaths, find_shortest_paths
from silvapoint.trees.stems.detection import Stem, fallback_stem, find_stems
from silvapoint_models.geometry.grouping import groups_of, rows_by_key

# What counts as a crown without a stem. These were set by hand.
SHRUB_LAYER_HEIGHT = 2.5  # metres; only what is higher counts
CROWN_CELL_SIZE = 0.5  # metres
CROWN_GAP = 0.9  # metres between such cells that still connect
MIN_CROWN_CELLS = 40
MIN_CROWN_POINTS = 1000  # of the thinned scan
MIN_CROWN_DEPTH = 3.0  # metres


@dataclass(frozen=True)
class Isolated:
    """One tree of a scan. Without a ``stem`` it has no paths either."""

    rows: np.ndarray  # of the scan, ascending
    stem: Stem | None = None
    paths: ShortestPaths | None = None  # shared with the other trees
    nodes: np.ndarray | None = None  # this tree's among those of the paths, ascending


def _stemless_crowns(scan: Thinned, rows: np.ndarray) -> list[Isolated]:
    """The tree-sized connected components of ``rows``, which belong to no stem."""
    height = scan.xyz[:, 2] if scan.height is None else scan.height
    rows = rows[height[rows] > SHRUB_LAYER_HEIGHT]
    centroids, cell = cells(scan.xyz[rows], CROWN_CELL_SIZE)
    if len(centroids) < MIN_CROWN_CELLS:
        return []
    cluster_of_cell = clumps(centroids, CROWN_GAP)
    cluster = cluster_of_cell[cell]
    in_large = np.bincount(cluster_of_cell)[cluster] >= MIN_CROWN_CELLS
    rows = rows[in_large]
    crowns = (rows[members] for members in groups_of(cluster[in_large]))
    return [
        Isolated(crown)
        for crown in crowns
        if len(crown) > MIN_CROWN_POINTS and np.ptp(scan.xyz[crown, 2]) > MIN_CROWN_DEPTH
    ]


def _assign_to_stems(scan: Thinned, stems: list[Stem]) -> tuple[list[Isolated], np.ndarray]:
    """The tree of each stem, and the rows of the vegetation that belongs to none."""
    paths = find_shortest_paths(scan, stems)
    vegetation = np.flatnonzero(paths.node_of_cell >= 0)
    cells_by_stem = rows_by_key(paths.stem[paths.node_of_cell[vegetation]])
    nodes_by_stem = rows_by_key(paths.stem)
    trees = [
        Isolated(vegetation[cells_by_stem[index]], stem, paths, nodes_by_stem[index])
        for index, stem in enumerate(stems)
        if index in cells_by_stem
    ]
    return trees, vegetation[cells_by_stem.get(-1, [])]


def isolate(scan: Thinned, least_dbh: float) -> list[Isolated]:
    """The trees of at least ``least_dbh`` metres, thickest first, then crowns without a stem.

    A cloud without ground is taken to hold a tree, however thin.
    """
    stems = find_stems(scan)
    if scan.height is None and not stems:
        stems = fallback_stem(scan)
    if not stems:
        return []
    if scan.height is None:
        least_dbh = min(least_dbh, stems[0].diameter)
    trees, unassigned = _assign_to_stems(scan, stems)
    trees = [tree for tree in trees if tree.stem and tree.stem.diameter >= least_dbh]
    if not trees:
        return []
    return trees + _stemless_crowns(scan, unassigned)


def as_given(scan: Thinned, rows: np.ndarray) -> Isolated:
    """The tree that the user says ``rows`` are, with the thickest stem among them."""
    tree_scan = scan[rows]
    stems = find_stems(tree_scan)[:1] or fallback_stem(tree_scan)
    if not stems:
        return Isolated(rows)
    trees, _ = _assign_to_stems(tree_scan, stems)
    if not trees:
        return Isolated(rows)
    return Isolated(rows, stems[0], trees[0].paths, trees[0].nodes)


def wood_of(scan: Thinned, tree: Isolated) -> np.ndarray:
    """The coordinates (N, 3) of a tree's wood."""
    return scan.xyz[tree.rows[scan.component[tree.rows] == Component.WOOD]]
