"""A lowest-surface ground filter that can also answer that there is no ground.

A scan arrives in chunks. One pass reduces it to cells, in which reflections, samples of the
ground and banks are found. Another measures how thickly the ground's points scatter.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from silvapoint.terrain.banks import Facets, find_banks, join_facets
from silvapoint.terrain.cells import (
    Cells,
    cells_of,
    column_keys,
    merge_cells,
    positions_in,
)
from silvapoint.terrain.classes import ClassifiedFloor, classified_floor
from silvapoint.terrain.histogram import median_height
from silvapoint.terrain.planes import Planes, fit_planes
from silvapoint.terrain.reflections import reflection_limits, sheet_levels, without_reflections
from silvapoint.terrain.samples import find_seeds, grow_samples, stem_columns
from silvapoint.terrain.soil_patch import find_soil_patch
from silvapoint.terrain.surface import PLANE_SAMPLES

type Chunks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]

# Lengths are in metres. They are empirical; ``benchmarks/ground.py`` measures their effect.
REACH = 1.0  # from a ground sample within which points can be ground
DEEPEST = 0.5  # below the surface at which points still count as ground
THINNEST_BAND, THICKEST_BAND = 0.04, 0.15  # above it
BAND_PER_BREADTH = 0.17  # sparse samples miss more of the relief between them
GREATEST_SHARE_BELOW = 0.5  # points under a floor, per point on it
BANK_MARGIN = 1.0  # around a bank, where the planes of columns would mix its two levels
TERRACE_REACH = 2.0  # from a bank within which smooth floor is ground
SOIL_PATCH_BAND = 0.05  # fixed, since the stem's foot would decide a median
SOIL_PATCH_PLANE_SAMPLES = 64  # they are much closer together than other samples


@dataclass(frozen=True)
class Soil:
    """Where the ground was found, in each of C columns."""

    planes: Planes  # along the bottom of the ground's scatter
    band: np.ndarray  # (C,) metres from there to its top; minus infinity far from any ground
    is_near_bank: np.ndarray  # (C,) where the facets decide instead
    facets: Facets | None

    def contains(self, xyz: np.ndarray, column: np.ndarray) -> np.ndarray:
        height = self.planes.heights(xyz, column)
        is_ground = (height > -DEEPEST) & (height < self.band[column])
        if self.facets is not None:
            rows = self.is_near_bank[column]
            is_ground[rows] = self.facets.contain(xyz[rows])
        return is_ground


@dataclass(frozen=True)
class Ground:
    """The ground of a whole scan, in each of its C columns."""

    keys: np.ndarray  # (C,)
    reflection_limit: np.ndarray  # (C,) elevation below which points are reflections
    soil: Soil | None
    classes: ClassifiedFloor | None

    @property
    def used_classes(self) -> bool:
        """Whether the scan has points of class 2 that form a floor."""
        return self.classes is not None

    def classify(self, xyz: np.ndarray, classified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which voxels (N,) are ground, and which (N,) are reflections under it.

        ``xyz`` (N, 3) are some of the scan's voxels, and ``classified`` (N,) marks class 2.
        """
        xyz = np.ascontiguousarray(xyz, np.float32)
        column = positions_in(self.keys, column_keys(xyz))
        # A column that is missing held nothing but reflections.
        is_below = (column < 0) | (xyz[:, 2] < self.reflection_limit[column])
        is_ground = np.zeros(len(xyz), bool)
        if self.soil is not None:
            is_ground = self.soil.contains(xyz, column)
        if self.classes is not None:
            is_ground[classified] |= self.classes.fits(xyz[classified], column[classified])
        return is_ground & ~is_below, is_below


def _summarise(chunks: Chunks) -> tuple[Cells, Cells]:
    """The cells of all voxels, and of the classified ones."""
    parts = [(cells_of(xyz), cells_of(xyz[classified])) for xyz, classified in chunks()]
    return merge_cells(part[0] for part in parts), merge_cells(part[1] for part in parts)


def _samples_and_banks(
    cells: Cells, stems: np.ndarray, classes: ClassifiedFloor | None
) -> tuple[np.ndarray, Facets | None]:
    seeds = find_seeds(cells, stems)
    sure = seeds.grounded
    if classes is not None:
        sure = np.unique(np.concatenate([sure, classes.seeds]), axis=0)
    samples = grow_samples(sure, cells.floor)
    banks = find_banks(cells, samples, seeds.smooth) if len(samples) else None
    if banks is None:
        return samples, None
    # The terrace above a bank seemed to float over the one below.
    terraces = seeds.smooth[banks.tree.query(seeds.smooth)[0] < TERRACE_REACH]
    sure = np.unique(np.concatenate([sure, terraces]), axis=0)
    candidates = cells.floor[~banks.contain(cells.floor)]
    terraced = grow_samples(sure[~banks.contain(sure)], candidates, terraced=True)
    return terraced if len(terraced) else samples, banks


def _is_spray(cells: Cells, planes: Planes) -> bool:
    """A flat spray of branches can pass for a floor, but a stem goes on below it."""
    height = planes.heights(cells.lowest, cells.column)
    is_near = (planes.gap < REACH)[cells.column]
    below = cells.count[is_near & (height <= -DEEPEST)].sum()
    on_floor = cells.count[is_near & (height > -DEEPEST) & (height < THINNEST_BAND)].sum()
    return bool(below > GREATEST_SHARE_BELOW * on_floor)


def _band(planes: Planes, median: float) -> np.ndarray:
    band = np.clip(2 * median + BAND_PER_BREADTH * planes.breadth, THINNEST_BAND, THICKEST_BAND)
    return np.where(planes.gap < REACH, band, -np.inf)


def _terrace_facets(samples: np.ndarray, banks: Facets, median: float) -> Facets:
    beside = samples[banks.tree.query(samples)[0] < TERRACE_REACH]
    planes = fit_planes(samples, beside, PLANE_SAMPLES)
    normal = np.column_stack([-planes.gradient, np.ones(len(beside))])
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    return Facets(planes.anchor, normal, _band(planes, median))


def _find_soil(
    chunks: Chunks, cells: Cells, classes: ClassifiedFloor | None, has_sheet: bool
) -> tuple[Soil | None, np.ndarray]:
    """The soil, if there is any, and its samples (S, 3)."""
    stems, places = stem_columns(cells), cells.floor[:, :2]
    samples, banks = _samples_and_banks(cells, stems, classes)
    planes = fit_planes(samples, places, PLANE_SAMPLES) if len(samples) else None
    if planes is None or (not has_sheet and _is_spray(cells, planes)):
        samples = find_soil_patch((xyz for xyz, _ in chunks()), cells, stems)
        if not len(samples):
            return None, samples
        planes = fit_planes(samples, places, SOIL_PATCH_PLANE_SAMPLES)
        band = np.where(planes.gap < REACH, SOIL_PATCH_BAND, -np.inf)
        return Soil(planes, band, np.zeros(len(places), bool), None), samples
    is_near_bank = np.zeros(len(places), bool)
    if banks is not None:
        is_near_bank = KDTree(banks.centre[:, :2]).query(places)[0] < BANK_MARGIN
    is_open = (planes.gap < REACH) & ~stems & ~is_near_bank

    def low_heights() -> Iterator[np.ndarray]:
        for xyz, _ in chunks():
            column = positions_in(cells.keys, column_keys(xyz))
            height = planes.heights(np.ascontiguousarray(xyz, np.float32), column)
            is_low = (height > -DEEPEST) & (height < THICKEST_BAND)
            yield height[is_low & is_open[column] & (column >= 0)]

    median = median_height(low_heights())
    facets = (
        None if banks is None else join_facets([banks, _terrace_facets(samples, banks, median)])
    )
    return Soil(planes, _band(planes, median), is_near_bank, facets), samples


def detect_ground(chunks: Chunks, search: bool = True) -> Ground | None:
    """The ground of a scan, or None if it has none.

    Parameters
    ----------
    chunks
        Gives the scan afresh for each of up to two passes, as pairs of 2 cm voxels (N, 3), in
        metres from the scan's lowest corner with z up, and marks (N,) of those with class 2.
        The result does not depend on how the voxels are cut into chunks or ordered.
    search
        Whether to look for ground. Otherwise only voxels of class 2 can be ground.
    """
    if not search and not any(classified.any() for _, classified in chunks()):
        return None
    all_cells, classified = _summarise(chunks)
    if not len(all_cells):
        return None
    levels = sheet_levels(all_cells)
    limits = reflection_limits(all_cells, levels)
    cells = without_reflections(all_cells, all_cells.keys, limits)
    classified = without_reflections(classified, all_cells.keys, limits)
    classes, soil = classified_floor(cells, classified), None
    if search:
        soil, samples = _find_soil(chunks, cells, classes, bool(np.isfinite(levels).any()))
        # The samples also cover ground that is too rough or sparse to form a sheet.
        np.fmin.at(levels, positions_in(all_cells.keys, column_keys(samples)), samples[:, 2])
        limits = np.maximum(limits, reflection_limits(all_cells, levels))
    if soil is None and classes is None:
        return None
    return Ground(cells.keys, limits[positions_in(all_cells.keys, cells.keys)], soil, classes)
