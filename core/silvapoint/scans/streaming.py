"""Label a cloud that is too large for memory, tile by tile, so that the job can be resumed."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.disk_array import DiskArray
from silvapoint.jobs.cluster import Here
from silvapoint.jobs.resuming import load_step, save_step
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.scans import corrections
from silvapoint.scans.spill import BYTES_PER_POINT, Spill, cell_of, centres_of
from silvapoint.woodleaf import refinement, suitability
from silvapoint.woodleaf.segmentation import (
    BY_CLASS,
    CLASS_IGNORED,
    KNOWN,
    VOXEL_LABEL,
    Settings,
    label_points,
    label_voxels,
    marks_of,
)
from silvapoint.woodleaf.tiles import MOST_VOXELS, Tile, split_into_tiles
from silvapoint_models.geometry.pyramid import NEIGHBOURS
from silvapoint_models.geometry.voxels import GRAIN, Voxels, bounds, voxelise

VOXEL = np.dtype([("xyz", "f8", 3), ("marks", "u1")])
POINT_LABEL = np.dtype([("component", "i1"), ("wood_prob", "f4"), ("height", "f4")])
NO_POINT_LABEL = np.array((Component.UNUSABLE, 0, np.nan), POINT_LABEL)
# If every other point has a voxel of its own; dense scans need less.
DISK_PER_POINT = (
    BYTES_PER_POINT + 4 + 2 * POINT_LABEL.itemsize + (VOXEL.itemsize + VOXEL_LABEL.itemsize) / 2
)
_ALIGNED = GRAIN * 2**12  # metres; tiles that start on multiples of it share one pyramid


def _corner(xyz: np.ndarray) -> np.ndarray:
    return np.floor(bounds(xyz)[0] / _ALIGNED + 1e-9) * _ALIGNED


def _as_voxels(records: np.ndarray) -> tuple[Voxels, np.ndarray]:
    """Stored voxels in the order that the network needs, and the place of each among them."""
    xyz = np.ascontiguousarray(records["xyz"])
    corner = _corner(xyz)
    voxels, place = voxelise(xyz, corner)
    voxels.xyz[place] = xyz - corner
    return voxels, place


def label_tile(records: np.ndarray, core: np.ndarray, settings: Settings) -> np.ndarray:
    """The ``VOXEL_LABEL`` of the ``core`` (T,) of a tile's ``VOXEL`` records (T,)."""
    voxels, place = _as_voxels(records)
    marks = np.zeros(len(voxels), np.uint8)
    marks[place] = records["marks"]
    del records
    if "outliers" not in settings.refinement or len(voxels) < NEIGHBOURS:
        return label_voxels(voxels, marks, settings)[place[core]]
    kept, labels = ~refinement.outliers(voxels.xyz), np.zeros(len(voxels), VOXEL_LABEL)
    labels["height"] = np.nan
    labels[kept] = label_voxels(voxels[kept], marks[kept], settings)
    return labels[place[core]]


class StreamedLabels:
    """The labels of the points of a ``spill``, whose marks say in bit 0 what is known ground."""

    def __init__(self, folder: Path, files: ExitStack, spill: Spill) -> None:
        self.folder, self.spill = folder, spill
        kinds = {"voxels": VOXEL, "voxel": np.int32, "labels": VOXEL_LABEL, "labelled": POINT_LABEL}
        self._voxels, self._voxel, self._labels, self.shelf = (
            files.enter_context(DiskArray(kind, folder / name)) for name, kind in kinds.items()
        )

    def _pool(self, progress: Progress) -> np.ndarray:
        """Pool the points into voxels, cell by cell. Returns where each cell's voxels start."""
        if (done := load_step(self.folder, "pooled")) is not None:
            return done["starts"]
        counts = np.zeros(len(self.spill.cells), np.int64)
        for cells, runs in self.spill.groups():
            progress(cells.start / len(counts), "Sorting the points")
            points = self.spill.points.gather(runs)
            xyz = points["grain"] * GRAIN
            corner = _corner(xyz)
            voxels, voxel = voxelise(xyz, corner)
            del xyz
            cell = np.empty(len(voxels), np.int64)
            cell[voxel] = cell_of(points["grain"])
            ranked = np.sort(cell << 32 | np.arange(len(voxels)))
            order, place = ranked & 0xFFFFFFFF, np.empty(len(voxels), np.int32)
            place[order] = np.arange(len(voxels))
            records = np.empty(len(voxels), VOXEL)
            records["xyz"] = voxels.xyz.take(order, axis=0) + corner
            records["marks"] = marks_of(voxel, len(voxels), points["mark"] & 1 > 0)[order]
            self._voxels.append(records)
            self._voxel.scatter(runs, place[voxel])
            counts[cells] = np.diff(
                np.searchsorted(ranked >> 32, self.spill.cells[cells]), append=len(voxels)
            )
        self._voxels.sync()
        self._voxel.sync()
        starts = np.append(0, counts.cumsum())
        save_step(self.folder, "pooled", starts=starts)
        return starts

    def _label_tiles(self, starts: np.ndarray, settings: Settings, progress: Progress) -> None:
        predictor, counts = settings.predictor, np.diff(starts)
        side, most = (
            (predictor.tile_size, predictor.tile_voxels) if predictor else (np.inf, MOST_VOXELS)
        )
        tiles = list(split_into_tiles(centres_of(self.spill.cells), side, most, counts))
        workers = predictor.workers if predictor else Here()
        within = replace(
            settings, predictor=predictor and replace(predictor, tile_size=np.inf, workers=Here())
        )

        def runs_of(cells: np.ndarray) -> np.ndarray:
            return np.column_stack([starts[cells], starts[cells + 1]])

        def job(tile: Tile) -> tuple[np.ndarray, np.ndarray, Settings]:
            return (
                self._voxels.gather(runs_of(tile.rows)),
                tile.core.repeat(counts[tile.rows]),
                within,
            )

        loads = [int(counts[tile.rows[tile.core]].sum()) for tile in tiles]
        waiting = [n for n in range(len(tiles)) if load_step(self.folder, f"tile-{n}") is None]
        if settings.check_density and len(waiting) == len(tiles) and max(loads) >= NEIGHBOURS:
            suitability.check_density(*_as_voxels(job(tiles[int(np.argmax(loads))])[0]))
        done = sum(loads) - sum(loads[number] for number in waiting)
        progress(done / starts[-1], "Separating wood and leaves")
        jobs = (job(tiles[number]) for number in waiting)
        found = workers.map(label_tile, jobs, lambda why: progress(done / starts[-1], why))
        for number, labels in zip(waiting, found, strict=True):
            self._labels.scatter(runs_of(tiles[number].rows[tiles[number].core]), labels)
            self._labels.sync()
            save_step(self.folder, f"tile-{number}")
            done += loads[number]
            progress(done / starts[-1], "Separating wood and leaves")

    def find(
        self, settings: Settings, progress: Progress
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Label all tiles, then yield the runs, the points and the ``POINT_LABEL`` of each group.

        The caller may change the labels, and puts them on ``shelf``.
        """
        if self.spill.strays > suitability.MOST_STRAYS * self.spill.sizes.sum():
            raise SilvapointError(suitability.TOO_WIDE)
        if not len(self.spill.cells):
            return
        starts = self._pool(portion(progress, 0, 0.12))
        self._label_tiles(starts, settings, portion(progress, 0.12, 0.95))
        ignored = False
        corrected = 0
        for cells, runs in self.spill.groups():
            progress(0.95 + 0.05 * cells.start / len(starts), "Labelling the points")
            points, voxel = self.spill.points.gather(runs), self._voxel.gather(runs)
            labels = self._labels.gather([(starts[cells.start], starts[cells.stop])])
            known, found = points["mark"] & KNOWN > 0, np.empty(len(points), POINT_LABEL)
            found["component"], found["wood_prob"], found["height"] = label_points(
                labels, voxel, known
            )
            ignored |= known.any() and np.mean(labels["kind"][voxel[known]] == BY_CLASS) < 0.5
            marked = (points["mark"] >> corrections.SPILL_SHIFT & 3).astype(np.int8) - 1
            corrected += corrections.apply_corrections(marked, found["component"])
            yield runs, points, found
        corrections.note_corrections(corrected)
        if ignored:
            messages.warn(CLASS_IGNORED)
