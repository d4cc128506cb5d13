"""Where a scan's points are kept while it is labelled. ``spill`` is the other place.

Points are rounded to grains of 2.5 mm from the scan's lowest corner, and handed out in groups. A
group is all points of some vertical columns, in Morton order. No later step depends on how the
columns are grouped, so memory and disk give the same result.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from silvapoint import jobs
from silvapoint.io.disk_array import LongArray, MemoryArray
from silvapoint.scans.chunks import PointChunk, find_extent
from silvapoint_models.geometry.voxels import grain_codes

COLUMN_BITS = 9  # a column is 2**9 grains wide: 1.28 m
type Arrays = dict[str, np.ndarray]


class PointStore(Protocol):
    origin: np.ndarray  # (3,) metres on the map
    group_count: int
    all_placed: bool  # whether every point has coordinates

    def group(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The ascending grain codes (N,) of a group's points, and their marks (N,)."""

    def array(self, name: str, dtype: Any, length: int = 0) -> LongArray:
        """A place for a step's results. It holds what an earlier try of the job put there."""

    def finished_step(self, name: str) -> Arrays | None:
        """What an earlier try of the job gave to ``finish_step``."""

    def finish_step(self, name: str, **found: np.ndarray) -> None:
        """Note that a step is done, so that a later try can skip it."""

    def remembered(self, name: str, compute: Callable[[], LongArray]) -> LongArray:
        """A costly result, which is not lost if the job's outputs cannot be written."""

    def in_file_order(
        self, groups: Iterable[Arrays], otherwise: Mapping[str, np.generic]
    ) -> dict[str, LongArray]:
        """Values for the points of all ``groups``, in the order in which the points were read.

        Points that are in no group get the value ``otherwise``, which also sets the type.
        """


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class PointsInMemory:
    """A ``PointStore`` of one group."""

    group_count = 1

    def __init__(self, chunks: Iterable[PointChunk], job: jobs.Job) -> None:
        listed = list(chunks)
        extent = find_extent(lambda: listed)
        listed = [chunk.within(extent.box) for chunk in listed]
        usable = _joined([chunk.usable for chunk in listed])
        codes = _joined([grain_codes(chunk.usable_xyz(), extent.origin) for chunk in listed])
        order = np.argsort(codes)
        self.origin, self._job, self._count = extent.origin, job, len(usable)
        self.all_placed = extent.all_placed
        self._codes = codes[order]
        self._rows = order if usable.all() else np.flatnonzero(usable)[order]
        marks = _joined([chunk.marks for chunk in listed])
        self._marks = marks[self._rows] if marks.any() else marks[: len(order)]

    def group(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        return self._codes, self._marks

    def array(self, name: str, dtype: Any, length: int = 0) -> LongArray:
        return MemoryArray(np.zeros(length, dtype))

    def finished_step(self, name: str) -> Arrays | None:
        return None

    def finish_step(self, name: str, **found: np.ndarray) -> None:
        """A scan that fits in memory is labelled too quickly to be worth resuming."""

    def remembered(self, name: str, compute: Callable[[], LongArray]) -> LongArray:
        return self._job.remembered(name, compute)

    def in_file_order(
        self, groups: Iterable[Arrays], otherwise: Mapping[str, np.generic]
    ) -> dict[str, LongArray]:
        [group] = groups
        columns = {name: np.full(self._count, value) for name, value in otherwise.items()}
        for name, column in columns.items():
            column[self._rows] = group[name]
        return {name: MemoryArray(column) for name, column in columns.items()}
