"""The thinned cells of a whole labelled scan, from which any part can be loaded for measuring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint.io.disk_array import LongArray
from silvapoint.labels import Component
from silvapoint.progress import Progress
from silvapoint.scans import marks as flags
from silvapoint.scans.labelling import VoxelLabels
from silvapoint.scans.memory import MemoryBudget
from silvapoint.scans.storage import Arrays
from silvapoint.scans.thinning import SIDES, Thinned
from silvapoint.terrain.boxes import beyond
from silvapoint_models.geometry.voxels import GRAIN, bounds, pool_grains

WIDEST_PLOT = 2000.0  # metres; the few cells of a scan that lie farther out are strays
MOST_STRAYS = 0.01  # share of the cells
BYTES_PER_CELL_WHILE_LOADING = 100
_TYPES = {
    "code": np.dtype(np.int64),
    "xyz": np.dtype((np.float32, 3)),
    "component": np.dtype(np.int8),
    "point_count": np.dtype(np.float32),
    "wood_share": np.dtype(np.float32),
}


@dataclass(frozen=True)
class LoadedCells:
    """M cells of a scan, in an order that depends only on their places."""

    thinned: Thinned
    point_count: np.ndarray  # (M,)
    wood_share: np.ndarray  # (M,) of those points, as the probabilities lead one to expect
    row_of_cell: np.ndarray  # for each cell of the whole scan and one more, its row here or -1

    def rows_of(self, cell: np.ndarray) -> np.ndarray:
        """The row (N,) of each of the whole scan's ``cell`` (N,), or -1. Cell -1 has none."""
        return self.row_of_cell[cell]


def _wood_shares(
    component: Component, marks: np.ndarray, wood_prob: np.ndarray, cell: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points (M,) in each cell of one component, and the expected share of wood (M,)."""
    steps = marks >> flags.PROBABILITY_SHIFT
    if not (is_given := marks & flags.ANY_GIVEN > 0).all():
        steps = np.where(is_given, steps, flags.probability_steps(wood_prob))
    # Where a label was corrected, it counts and the model's probability does not.
    if component == Component.WOOD:
        steps[steps <= flags.PROBABILITY_STEPS // 2] = flags.PROBABILITY_STEPS
    else:
        steps[steps > flags.PROBABILITY_STEPS // 2] = 0
    share = np.bincount(cell, steps) / np.bincount(cell) / flags.PROBABILITY_STEPS
    count = np.maximum(np.bincount(cell, marks & flags.IN_BUFFER == 0), 1)
    return count.astype(np.float32), share.astype(np.float32)


class ScanCells:
    """``point_cell`` holds the cell of each point, in the order of reading, or -1."""

    def __init__(self, labels: VoxelLabels, progress: Progress) -> None:
        self._labels = labels
        self._arrays: dict[str, LongArray] = {
            name: labels.store.array(f"cell-{name}", dtype) for name, dtype in _TYPES.items()
        }
        self._starts = [0]  # the first cell of each group
        self._bounds: list[np.ndarray] = []  # (2, 3) of each group
        in_order = labels.store.in_file_order(self._thin_groups(progress), {"cell": np.int32(-1)})
        self.point_cell = in_order["cell"]

    def __len__(self) -> int:
        return self._starts[-1]

    def _thin_groups(self, progress: Progress) -> Iterator[Arrays]:
        store = self._labels.store
        for group in range(store.group_count):
            progress(group / store.group_count, "Thinning")
            codes, marks = store.group(group)
            component, wood_prob = self._labels.of_points(group, marks)
            point_cell, first_cell, parts = np.full(len(codes), -1, np.int32), len(self), []
            for kind, side in SIDES.items():
                rows = np.flatnonzero(component == kind)
                cells, cell = pool_grains(codes[rows], round(np.log2(side / GRAIN)))
                point_cell[rows] = cell + first_cell
                first_cell += len(cells)
                shares = _wood_shares(kind, marks[rows], wood_prob[rows], cell)
                parts.append((cells.code, cells.xyz, np.full(len(cells), kind, np.int8), *shares))
            columns = dict(zip(_TYPES, map(np.concatenate, zip(*parts, strict=True)), strict=True))
            for name, values in columns.items():
                self._arrays[name].append(values)
            self._starts.append(first_cell)
            self._bounds.append(bounds(columns["xyz"]))
            yield {"cell": point_cell}

    def _cells_in(self, box: np.ndarray | None) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        """The cells of each group that reaches into ``box``, and those of them that lie in it."""
        for start, stop, (low, high) in zip(
            self._starts, self._starts[1:], self._bounds, strict=False
        ):
            if box is None:
                yield (start, stop), np.arange(stop - start, dtype=np.int32)
            elif (low[:2] <= box[2:]).all() and (high[:2] >= box[:2]).all():
                xyz = self._arrays["xyz"].gather([(start, stop)])
                yield (start, stop), np.flatnonzero(beyond(xyz, box) <= 0).astype(np.int32)

    def load(self, box: np.ndarray | None, budget: MemoryBudget) -> LoadedCells:
        """All cells, or those in a ``box``: west, south, east and north in metres on the map."""
        origin = self._labels.store.origin
        chosen = list(self._cells_in(None if box is None else box - np.tile(origin[:2], 2)))
        count = sum(len(rows) for _, rows in chosen)
        if not count:
            nothing = Thinned(origin, np.empty((0, 3)), np.empty(0, np.int8), None)
            return LoadedCells(nothing, np.empty(0), np.empty(0), np.full(len(self) + 1, -1))
        budget.require(count * BYTES_PER_CELL_WHILE_LOADING, "Or cut the scan into tiles.")

        def column(name: str) -> np.ndarray:
            array = self._arrays[name]
            if box is None:
                return array.gather([(0, len(self))])
            return np.concatenate([array.gather([run])[rows] for run, rows in chosen])

        component = column("component")
        order: np.ndarray | slice = slice(None)
        if len(chosen) > 1:
            order = _order_of_one_group(component, column("code"))
        cell = np.concatenate([start + rows for (start, _), rows in chosen])[order]
        xyz = column("xyz")[order]
        kept = _near_the_rest(xyz)
        cell, xyz = cell[kept], xyz[kept]
        row_of_cell = np.full(len(self) + 1, -1, np.int32)
        row_of_cell[cell] = np.arange(len(cell), dtype=np.int32)
        # A part gets the corner of the whole, so that its grids lie where those of the whole do.
        corner = bounds(xyz)[0] if box is None else np.min(self._bounds, axis=0)[0]
        heights = self._labels.heights(xyz)
        thinned = Thinned(origin + corner, xyz - corner, component[order][kept], heights)
        point_count, wood_share = (
            column(name)[order][kept] for name in ("point_count", "wood_share")
        )
        return LoadedCells(thinned, point_count, wood_share, row_of_cell)


def _order_of_one_group(component: np.ndarray, code: np.ndarray) -> np.ndarray:
    """What sorts the cells of several groups as if they were one, so that ties fall alike."""
    by_kind = (np.flatnonzero(component == kind) for kind in SIDES)
    return np.concatenate([rows[np.argsort(code[rows], kind="stable")] for rows in by_kind])


def _near_the_rest(xyz: np.ndarray) -> np.ndarray | slice:
    if np.ptp(bounds(xyz), axis=0).max() <= WIDEST_PLOT:
        return slice(None)
    near = np.abs(xyz - np.median(xyz, axis=0)).max(axis=1) < WIDEST_PLOT / 2
    return near if near.mean() > 1 - MOST_STRAYS else slice(None)
