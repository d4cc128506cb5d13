"""Keep the points of a scan of any size on disk, sorted by place: an external sort.

Each batch of points is sorted by its column and appended. The points of consecutive columns are
then one run in each batch, so they can be fetched, and their results put back, in few reads.
Columns are numbered along a Z-order curve, so that consecutive ones cover a compact area.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from silvapoint import jobs
from silvapoint.io.disk_array import DiskArray, LongArray
from silvapoint.jobs.resuming import load_step, save_step
from silvapoint.progress import Progress
from silvapoint.scans.chunks import PointChunk, find_extent
from silvapoint.scans.storage import COLUMN_BITS, Arrays
from silvapoint_models.geometry.voxels import grain_codes

BATCH = 2_000_000  # points
DISK_PER_POINT = 75  # bytes at the peak, if every other point has a voxel of its own
_X_AND_Y = 0o333333333333  # their bits in the Morton code of a cube
_COLUMN_KEY_BITS = 36  # of such a code
_ROW_BITS = 24  # enough for the rows of a batch


def _column_of(codes: np.ndarray) -> np.ndarray:
    return codes >> 3 * COLUMN_BITS & _X_AND_Y


class PointsOnDisk:
    """A ``PointStore`` in the steps of a ``job``, with about ``group_size`` points to a group.

    The ``chunks`` are read only if an earlier try of the job has not left their points there.
    ``files`` closes all that is opened.
    """

    def __init__(
        self,
        chunks: Iterable[PointChunk],
        job: jobs.Job,
        files: ExitStack,
        group_size: int,
        progress: Progress,
    ) -> None:
        self._job, self._files = job, files
        self._codes, self._marks = self.array("codes", np.int64), self.array("marks", np.uint32)
        self._rows = self.array("rows", np.int32)  # of each point within its batch
        if (index := self.finished_step("batched")) is None:
            index = self._fill(chunks, progress)
            for array in (self._codes, self._marks, self._rows):
                array.sync()
            self.finish_step("batched", **index)
        self.origin, self._batch_sizes = index["origin"], index["batch_sizes"]
        self.all_placed = bool(index["all_placed"])
        # One run for each column of each batch.
        self._run_keys, self._run_starts = index["run_keys"], index["run_starts"]
        columns, column = np.unique(self._run_keys % 2**_COLUMN_KEY_BITS, return_inverse=True)
        counts = np.bincount(column, np.diff(self._run_starts), len(columns)).astype(np.int64)
        firsts = np.flatnonzero(np.diff((counts.cumsum() - counts) // group_size, prepend=-1))
        self._group_bounds = np.r_[0, columns[firsts[1:]], 2**_COLUMN_KEY_BITS]
        self.group_count = len(self._group_bounds) - 1
        self._order = self.array("order", np.int32)  # that sorts the points of each group
        self._ordered: set[int] = set()

    def _fill(self, chunks: Iterable[PointChunk], progress: Progress) -> Arrays:
        """The lowest corner is known only after the last point, so all are put aside first."""
        near = self._job.steps
        with (
            DiskArray((np.float64, 3), near=near) as xyz,
            DiskArray(np.uint32, near=near) as marks,
            DiskArray(bool, near=near) as usable,
        ):
            for chunk in chunks:
                xyz.append(chunk.xyz)
                marks.append(chunk.marks)
                usable.append(chunk.usable)

            def batches() -> Iterator[PointChunk]:
                for start in range(0, xyz.length, BATCH):
                    progress(1, "Sorting the points")
                    rows = [(start, min(start + BATCH, xyz.length))]
                    yield PointChunk(xyz.gather(rows), marks.gather(rows), usable.gather(rows))

            extent = find_extent(batches)
            keys, starts, sizes = [], [], []
            for number, batch in enumerate(batches()):
                first_row = self._codes.length
                columns, begins = self._append_sorted(batch.within(extent.box), extent.origin)
                keys.append(number << _COLUMN_KEY_BITS | columns)
                starts.append(first_row + begins)
                sizes.append(len(batch.xyz))
        return {
            "origin": extent.origin,
            "all_placed": np.array(extent.all_placed),
            "batch_sizes": np.array(sizes),
            "run_keys": np.concatenate(keys),
            "run_starts": np.concatenate([*starts, [self._codes.length]]),
        }

    def _append_sorted(self, batch: PointChunk, origin: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the batch's columns, and where the points of each begin."""
        codes, rows = grain_codes(batch.usable_xyz(), origin), np.flatnonzero(batch.usable)
        # One sort of plain numbers is several times faster than an argsort.
        ranked = np.sort(_column_of(codes) << _ROW_BITS | np.arange(len(codes)))
        order, column = ranked % 2**_ROW_BITS, ranked >> _ROW_BITS
        rows = rows[order]
        self._codes.append(codes[order])
        self._marks.append(batch.marks[rows])
        self._rows.append(rows)
        begins = np.flatnonzero(np.diff(column, prepend=-1))
        return column[begins], begins

    def _runs(self, batches: np.ndarray, column_range: np.ndarray) -> np.ndarray:
        ends = (batches << _COLUMN_KEY_BITS)[:, None] + column_range
        return self._run_starts[np.searchsorted(self._run_keys, ends)]

    def _runs_of_group(self, number: int) -> np.ndarray:
        runs = self._runs(np.arange(len(self._batch_sizes)), self._group_bounds[number:][:2])
        return runs[runs[:, 1] > runs[:, 0]]

    def group(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        runs = self._runs_of_group(number)
        codes = self._codes.gather(runs)
        if number in self._ordered:
            order = self._order.gather(runs)
        else:
            order = np.argsort(codes)
            self._order.scatter(runs, order)
            self._ordered.add(number)
        return codes[order], self._marks.gather(runs)[order]

    def array(self, name: str, dtype: Any, length: int = 0) -> LongArray:
        return self._files.enter_context(DiskArray(dtype, self._job.steps / name))

    def finished_step(self, name: str) -> Arrays | None:
        return load_step(self._job.steps, name)

    def finish_step(self, name: str, **found: np.ndarray) -> None:
        save_step(self._job.steps, name, **found)

    def remembered(self, name: str, compute: Callable[[], LongArray]) -> LongArray:
        return compute()  # whose steps are on the disk anyway

    def in_file_order(
        self, groups: Iterable[Arrays], otherwise: Mapping[str, np.generic]
    ) -> dict[str, LongArray]:
        with ExitStack() as scratch:
            by_place = {
                name: scratch.enter_context(DiskArray(value.dtype, near=self._job.steps))
                for name, value in otherwise.items()
            }
            for number, group in enumerate(groups):
                runs = self._runs_of_group(number)
                order = self._order.gather(runs)
                for name, array in by_place.items():
                    unsorted = np.empty(len(order), array.dtype)
                    unsorted[order] = group[name]
                    array.scatter(runs, unsorted)
            return {name: self._by_batch(by_place[name], otherwise[name]) for name in by_place}

    def _by_batch(self, by_place: DiskArray, otherwise: np.generic) -> DiskArray:
        in_order = self._files.enter_context(DiskArray(by_place.dtype, near=self._job.spare_disk))
        for batch, size in enumerate(self._batch_sizes):
            runs = self._runs(np.array([batch]), self._group_bounds[[0, -1]])
            values = np.full(size, otherwise)
            values[self._rows.gather(runs)] = by_place.gather(runs)
            in_order.append(values)
        return in_order
