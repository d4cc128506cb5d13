"""A scan as voxels of 2 cm, which is what gets labelled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint.io.disk_array import LongArray, Runs
from silvapoint.progress import Progress
from silvapoint.scans.storage import PointStore
from silvapoint_models.geometry.voxels import Voxels, pool_grains


def first_of_each(ascending: np.ndarray) -> np.ndarray:
    """The row at which each distinct value of ``ascending`` (N,) begins."""
    is_first = np.ones(len(ascending), bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return np.flatnonzero(is_first)


@dataclass(frozen=True)
class ScanVoxels:
    """The voxels of all groups in turn. Those of group g are the rows from ``starts[g]`` on."""

    starts: np.ndarray
    code: LongArray
    xyz: LongArray  # float32 metres from the scan's origin
    point_count: LongArray
    marks: LongArray  # the flags that any of its points has

    def __len__(self) -> int:
        return int(self.starts[-1])

    def rows_of(self, group: int) -> Runs:
        return [(int(self.starts[group]), int(self.starts[group + 1]))]

    def groups(self) -> Iterator[Runs]:
        return map(self.rows_of, range(len(self.starts) - 1))

    def gather(self, runs: Runs) -> Voxels:
        return Voxels(self.code.gather(runs), self.xyz.gather(runs))


def pool_points(store: PointStore, progress: Progress) -> ScanVoxels:
    arrays = (
        store.array("voxel-code", np.int64),
        store.array("voxel-xyz", (np.float32, 3)),
        store.array("voxel-points", np.int32),
        store.array("voxel-marks", np.uint8),
    )
    if (earlier := store.finished_step("pooled")) is not None:
        return ScanVoxels(earlier["starts"], *arrays)
    starts = [0]
    for group in range(store.group_count):
        progress(group / store.group_count, "Sorting the points")
        codes, marks = store.group(group)
        voxels, voxel = pool_grains(codes)
        firsts = first_of_each(voxel)
        counts = np.diff(firsts, append=len(codes)).astype(np.int32)
        flags = np.zeros(len(voxels), np.uint8)
        if marks.any():
            flags = np.bitwise_or.reduceat(marks.astype(np.uint8), firsts)
        columns: list[np.ndarray] = [voxels.code, voxels.xyz, counts, flags]
        for array, values in zip(arrays, columns, strict=True):
            array.append(values)
        starts.append(starts[-1] + len(voxels))
    for array in arrays:
        array.sync()
    store.finish_step("pooled", starts=np.array(starts))
    return ScanVoxels(np.array(starts), *arrays)
