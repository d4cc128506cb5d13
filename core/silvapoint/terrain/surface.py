"""A terrain model through points that are known to be ground, and heights above it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from silvapoint.terrain.cells import COLUMN_SIDE, Cells, cells_of, merge_cells
from silvapoint.terrain.columns import columns_of
from silvapoint.terrain.histogram import median_height
from silvapoint.terrain.planes import fit_planes
from silvapoint.terrain.samples import PIT, PIT_PER_ROUGHNESS
from silvapoint_models.parallel import core_count

FEWEST_POINTS = 3
PLANE_SAMPLES = 10
PIT_PER_GAP = 0.15  # sparse samples miss more of the relief between them
# A plane through several columns would round off a bank, so narrower columns describe it.
BANK_RISE, BANK_CELLS = 0.45, 3  # metres and cells of ground within one column, at about 60°
BANK_MARGIN = 0.8  # metres around such a column, as far as its neighbours' planes reach
BANK_SIDE = 0.0625  # metres
GREATEST_BANK_RISE = 0.4  # metres within a narrow column, at about 80°


def _column_centres(xyz: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The centres (C, 2) of the columns that ``xyz`` (N, 3) fall in, and each one's column (N,)."""
    columns = columns_of(xyz, side)
    return (np.floor(columns.lowest[:, :2] / side) + 0.5) * side, columns.column


def _near_banks(banks: KDTree, centres: np.ndarray) -> np.ndarray:
    return np.isfinite(banks.query(centres, distance_upper_bound=BANK_MARGIN)[0])


@dataclass(frozen=True)
class BankRelief:
    """The elevation of the ground in K narrow columns on and beside banks."""

    banks: KDTree  # of the steep columns, in plan
    places: KDTree  # of the narrow columns, in plan
    elevation: np.ndarray  # (K,)

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        centres, column = _column_centres(xyz, BANK_SIDE)
        nearest = self.places.query(centres, workers=core_count())[1]
        return xyz[:, 2] - self.elevation[nearest][column]


@dataclass(frozen=True)
class Surface:
    """The ground's elevation everywhere, in the coordinates of the points that it was made from."""

    samples: np.ndarray  # (S, 3) the lowest ground point of each column
    tree: KDTree  # of the samples, in plan
    relief: BankRelief | None
    offset: float = 0.0  # metres from the bottom of the ground's scatter to its middle

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        """Metres (N,) float32 that each of ``xyz`` (N, 3) lies vertically above the surface.

        A point's height does not depend on the other points. It is NaN without coordinates.
        """
        is_finite = np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2])
        if not is_finite.all():
            heights = np.full(len(xyz), np.nan, np.float32)
            heights[is_finite] = self.heights(xyz[is_finite])
            return heights
        xyz = np.ascontiguousarray(xyz)
        centres, column = _column_centres(xyz, COLUMN_SIDE)
        planes = fit_planes(self.samples, centres, PLANE_SAMPLES, tree=self.tree)
        heights = planes.heights(xyz, column) - np.float32(self.offset)
        if self.relief is not None:
            rows = _near_banks(self.relief.banks, centres)[column]
            heights[rows] = self.relief.heights(xyz[rows])
        return heights


def _without_pits(samples: np.ndarray) -> np.ndarray:
    """Drop lone ``samples`` (S, 3) well below their neighbours, which would dent the surface."""
    if len(samples) <= 2 * PLANE_SAMPLES:
        return samples
    planes = fit_planes(samples, samples[:, :2], PLANE_SAMPLES, skip=1, weighted=False)
    depth = planes.anchor[:, 2] - samples[:, 2]
    return samples[depth < PIT + PIT_PER_ROUGHNESS * planes.roughness + PIT_PER_GAP * planes.gap]


def _bank_relief(chunks: Callable[[], Iterable[np.ndarray]], cells: Cells) -> BankRelief | None:
    rise = np.maximum.reduceat(cells.top, cells.first) - cells.floor[:, 2]
    is_steep = (rise > BANK_RISE) & (np.bincount(cells.column) >= BANK_CELLS)
    if not is_steep.any():
        return None
    banks, parts = KDTree(cells.floor[is_steep, :2]), []
    for xyz in chunks():
        centres, column = _column_centres(xyz, COLUMN_SIDE)
        parts.append(cells_of(xyz[_near_banks(banks, centres)[column]], BANK_SIDE, np.inf))
    narrow = merge_cells(parts, BANK_SIDE, np.inf)
    bottom = narrow.lowest[:, 2]
    middle = bottom + np.minimum(narrow.top - bottom, GREATEST_BANK_RISE) / 2
    return BankRelief(banks, KDTree(_column_centres(narrow.lowest, BANK_SIDE)[0]), middle)


def surface_through(chunks: Callable[[], Iterable[np.ndarray]]) -> Surface | None:
    """The surface through the middle of the ground, or None if there are too few points.

    ``chunks`` gives ground voxels (N, 3) in metres from the scan's corner, afresh for each of up
    to three passes. The result does not depend on how they are cut or ordered.
    """
    cells = merge_cells(cells_of(xyz) for xyz in chunks())
    if cells.count.sum() < FEWEST_POINTS:
        return None
    samples = _without_pits(cells.floor)
    surface = Surface(samples, KDTree(samples[:, :2]), None)
    offset = median_height(surface.heights(xyz) for xyz in chunks())
    return replace(surface, relief=_bank_relief(chunks, cells), offset=offset)
