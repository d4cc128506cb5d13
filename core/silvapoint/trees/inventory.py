"""Model and measure every tree of a scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.scans.thinning import Thinned, cells
from silvapoint.terrain.boxes import beyond
from silvapoint.trees.dimensions import (
    Dimensions,
    measure_tree,
    outline_of,
    plot_outline,
    stem_profile,
)
from silvapoint.trees.isolation import Isolated, as_given, isolate, wood_of
from silvapoint.trees.options import TreeOptions
from silvapoint.trees.qsm.cylinders import Cylinders, cylinders_of
from silvapoint.trees.qsm.skeleton import trace_skeleton
from silvapoint.trees.stems.detection import BREAST_HEIGHT
from silvapoint.trees.windows import Window
from silvapoint_models.geometry.grouping import rows_by_key
from silvapoint_models.parallel import each

EDGE = 0.1  # metres from the plot's outline
MOST_ON_EDGE = 0.01  # share of a whole crown that may lie there


@dataclass(frozen=True)
class Tree:
    """One tree, in metres from the scan's origin. Without a ``model`` it has a ``reason``."""

    tree_id: int
    rows: np.ndarray  # of the scan
    foot: np.ndarray  # (3,) which decides the tile that it belongs to
    position: np.ndarray  # (3,) the stem at breast height, at the elevation of its foot
    outline: shapely.Geometry
    cut: bool  # by the edge of the plot
    model: Cylinders | None = None
    dimensions: Dimensions | None = None
    reason: str = ""


@dataclass(frozen=True)
class Inventory:
    scan: Thinned
    trees: list[Tree]
    outline: shapely.Geometry | None  # of a plot; a single tree has none

    @property
    def modelled(self) -> list[Tree]:
        return [tree for tree in self.trees if tree.model]

    def tree_ids(self) -> np.ndarray:
        """The tree (M,) of each of the scan's cells, or 0."""
        tree_id = np.zeros(len(self.scan), np.int32)
        for tree in self.trees:
            tree_id[tree.rows] = tree.tree_id
        return tree_id

    def cut_by(self, area: shapely.Geometry) -> Inventory:
        """The same, where trees at the edge of ``area``, on the map, count as cut too."""
        local = shapely.transform(area, lambda xy: xy - self.scan.origin[:2])
        trees = [
            replace(tree, cut=tree.cut or _is_cut(self.scan.xyz[tree.rows], local))
            for tree in self.trees
        ]
        return replace(self, trees=trees)

    def of_tile(
        self, core: np.ndarray, covers: Callable[[np.ndarray], bool], renumber: bool
    ) -> tuple[Inventory, np.ndarray]:
        """The trees that stand in one tile, and the rows of this scan that theirs consists of.

        ``core`` is the tile's box on the map, and ``covers`` tells the places that belong to it.
        """
        trees = [tree for tree in self.trees if covers(tree.foot + self.scan.origin)]
        in_core = beyond(self.scan.xyz, core - np.tile(self.scan.origin[:2], 2)) <= 0
        outline = plot_outline(self.scan[np.flatnonzero(in_core)]) if in_core.any() else None
        for tree in trees:
            in_core[tree.rows] = True
        rows = np.flatnonzero(in_core)
        trees = [
            replace(
                tree,
                tree_id=number if renumber else tree.tree_id,
                rows=np.searchsorted(rows, tree.rows),
            )
            for number, tree in enumerate(trees, 1)
        ]
        return Inventory(self.scan[rows], trees, outline), rows


def _is_cut(xyz: np.ndarray, plot: shapely.Geometry | None) -> bool:
    """Whether the plot's outline runs through a tree. A whole crown at most touches it."""
    if plot is None:
        return False
    coarse = cells(xyz, 2 * EDGE)[0]
    inner = plot.buffer(-EDGE)
    return bool(np.mean(~shapely.contains_xy(inner, coarse[:, 0], coarse[:, 1])) > MOST_ON_EDGE)


def _foot(scan: Thinned, tree: Isolated) -> np.ndarray:
    return tree.stem.xyz[0] if tree.stem else scan.xyz[tree.rows].mean(axis=0)


def _modelled(
    scan: Thinned, tree_id: int, tree: Isolated, plot: shapely.Geometry | None, twig_radius: float
) -> Tree:
    xyz, wood = scan.xyz[tree.rows], wood_of(scan, tree)
    outline, cut = outline_of(xyz), _is_cut(xyz, plot)
    position = np.append(xyz[:, :2].mean(axis=0), xyz[:, 2].min())
    if not tree.stem or tree.paths is None or tree.nodes is None:
        where = "; its stem may stand outside the plot" if cut else ""
        reason = f"No stem was found among its {len(wood):,} wood points{where}."
        return Tree(tree_id, tree.rows, _foot(scan, tree), position, outline, cut, reason=reason)
    model = cylinders_of(trace_skeleton(tree.stem, wood, tree.paths, tree.nodes), twig_radius)
    if not model.cover.any():
        reason = f"Its {len(wood):,} wood points are too sparse or blurred to measure any diameter."
        return Tree(tree_id, tree.rows, _foot(scan, tree), position, outline, cut, reason=reason)
    foliage = xyz[scan.component[tree.rows] == Component.LEAF]
    dimensions = measure_tree(
        model, float(xyz[:, 2].max()), foliage, outline.area, plot is not None
    )
    breast = stem_profile(model, np.array([BREAST_HEIGHT]))[0, :2]
    position = np.append(np.where(np.isnan(breast), model.start[0, :2], breast), model.start[0, 2])
    return Tree(tree_id, tree.rows, _foot(scan, tree), position, outline, cut, model, dimensions)


def _model_all(
    scan: Thinned,
    isolated: dict[int, Isolated],
    plot: shapely.Geometry | None,
    twig_radius: float,
    progress: Progress,
) -> list[Tree]:
    trees: list[Tree] = []
    for tree in each(lambda n: _modelled(scan, n, isolated[n], plot, twig_radius), isolated):
        progress(len(trees) / len(isolated), "Modelling the trees")
        trees.append(tree)
    return trees


def take_inventory(
    scan: Thinned,
    options: TreeOptions,
    given: np.ndarray | None = None,
    progress: Progress = silent,
) -> Inventory:
    """The trees of ``scan``, or those that ``given`` (M,) numbers from 1. There may be none."""
    progress(0, "Finding the trees")
    if given is None:
        isolated = dict(enumerate(isolate(scan, options.least_dbh), 1))
    else:
        plants = rows_by_key(np.where(scan.component == Component.GROUND, 0, given))
        isolated = {number: as_given(scan, rows) for number, rows in plants.items() if number > 0}
    is_plot = sum(tree.stem is not None for tree in isolated.values()) > 1
    plot = plot_outline(scan) if is_plot else None
    trees = _model_all(scan, isolated, plot, options.twig_radius, portion(progress, 0.5, 1))
    return Inventory(scan, trees, plot)


def take_inventory_by_windows(
    scan: Thinned, windows: Sequence[Window], options: TreeOptions, progress: Progress
) -> Inventory:
    """As ``take_inventory``, in less memory: each window gives the trees that stand in its core."""
    plot, found = plot_outline(scan), []
    for number, window in enumerate(windows):
        within = portion(progress, number / len(windows), (number + 1) / len(windows))
        within(0, "Finding the trees")
        rows = window.rows_of(scan)
        part = scan[rows]
        standing = [
            tree for tree in isolate(part, options.least_dbh) if window.covers(_foot(part, tree))
        ]
        modelling = portion(within, 0.5, 1)
        trees = _model_all(part, dict(enumerate(standing)), plot, options.twig_radius, modelling)
        for isolated, tree in zip(standing, trees, strict=True):
            diameter = isolated.stem.diameter if isolated.stem else 0
            found.append((diameter, replace(tree, rows=rows[tree.rows])))
    found.sort(key=lambda pair: -pair[0])
    trees = [replace(tree, tree_id=number) for number, (_, tree) in enumerate(found, 1)]
    return Inventory(scan, trees, plot)


def require_trees(inventory: Inventory, least_dbh: float) -> None:
    if inventory.modelled:
        return
    if inventory.trees:
        raise SilvapointError(f"No tree could be modelled. {inventory.trees[0].reason}")
    if not len(inventory.scan):
        raise SilvapointError("None of its points can be used.")
    wood = np.count_nonzero(inventory.scan.component == Component.WOOD)
    advice = "If the trees are bare, set 'all_wood'; if they are thinner, set 'least_dbh'."
    raise SilvapointError(
        f"No stem of {least_dbh} m or more was found among {wood:,} wood points. {advice}"
    )
