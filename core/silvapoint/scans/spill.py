"""Sort the points of a cloud of any size and order by place, on disk.

Each batch of points is sorted by its square cell and appended. The points of some consecutive cells
are then one run in each batch, so they can be fetched, and their results put back, in few reads.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint.io.disk_array import DiskArray
from silvapoint.jobs.resuming import load_step, save_step
from silvapoint_models.geometry.voxels import GRAIN, grains_of

CELL_BITS = 9  # a cell is 2**9 grains wide: 1.28 m
CELL = GRAIN * 2**CELL_BITS
REACH = 2**20  # grains from the anchor, in each direction
BATCH = 2_000_000  # points
GROUP = 4_000_000  # points of consecutive cells that are handled at once
POINT = np.dtype([("grain", "i4", 3), ("mark", "u1")])
BYTES_PER_POINT = POINT.itemsize + 4


@dataclass(frozen=True)
class Portion:
    """``xyz`` (N, 3) in metres, and a ``mark`` (N,) to keep with each point that is ``usable``."""

    xyz: np.ndarray
    mark: np.ndarray
    usable: np.ndarray


def cell_of(grain: np.ndarray) -> np.ndarray:
    return grain[:, 0] >> CELL_BITS << 12 | grain[:, 1] >> CELL_BITS


def centres_of(cells: np.ndarray) -> np.ndarray:
    """(C, 3) metres from the origin, at height 0."""
    return np.column_stack([(cells >> 12) + 0.5, (cells & 4095) + 0.5, 0 * cells]) * CELL


class Spill:
    """The points in ``folder``. The ``portions`` are read only if they are not there yet."""

    def __init__(
        self, folder: Path, files: ExitStack, anchor: np.ndarray, portions: Iterable[Portion]
    ) -> None:
        self.origin = anchor - REACH * GRAIN
        self.points = files.enter_context(DiskArray(POINT, folder / "points"))
        self._rows = files.enter_context(DiskArray(np.int32, folder / "rows"))
        if (index := load_step(folder, "sorted")) is None:
            index = self._fill(portions)
            self.points.sync()
            self._rows.sync()
            save_step(folder, "sorted", **index)
        self.sizes, self.strays = index["sizes"], int(index["strays"])  # points given, per batch
        self._keys, self._starts = index["keys"], index["starts"]
        self.cells, cell = np.unique(self._keys & 0xFFFFFF, return_inverse=True)
        self.counts = np.bincount(cell, np.diff(self._starts), len(self.cells)).astype(np.int64)

    def _fill(self, portions: Iterable[Portion]) -> dict[str, np.ndarray]:
        keys, starts, sizes, strays = [np.empty(0, np.int64)], [], list[int](), 0
        for portion in portions:
            for first in range(0, len(portion.xyz), BATCH):
                batch = slice(first, first + BATCH)
                grain, usable = grains_of(portion.xyz[batch], self.origin), portion.usable[batch]
                near = usable.copy()
                for along in grain.T:
                    near &= (along >= 0) & (along < 2 * REACH)
                strays += int(np.isfinite(grain[usable & ~near]).all(axis=1).sum())
                rows = np.flatnonzero(near)
                whole = grain.take(rows, axis=0).astype(np.int32)
                # One sort of plain numbers is several times faster than a stable one of keys.
                ranked = np.sort(cell_of(whole).astype(np.int64) << 32 | np.arange(len(rows)))
                order, cell = ranked & 0xFFFFFFFF, ranked >> 32
                records = np.empty(len(rows), POINT)
                records["grain"], records["mark"] = (
                    whole.take(order, axis=0),
                    portion.mark[batch][rows[order]],
                )
                begins = np.flatnonzero(np.diff(cell, prepend=-1))
                keys.append(len(sizes) << 24 | cell[begins])
                starts.append(self.points.length + begins)
                self.points.append(records)
                self._rows.append(rows[order])
                sizes.append(len(usable))
        return {
            "keys": np.concatenate(keys),
            "starts": np.concatenate([*starts, [self.points.length]]),
            "sizes": np.array(sizes, np.int64),
            "strays": np.array(strays),
        }

    def _runs(self, batches: np.ndarray, first: int, last: int) -> np.ndarray:
        ends = (batches << 24)[:, None] + np.array([first, last + 1])
        return self._starts[np.searchsorted(self._keys, ends)]

    def groups(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive places in ``cells``, and the runs (R, 2) that hold their points."""
        before = np.cumsum(self.counts) - self.counts
        firsts = np.flatnonzero(np.diff(before // GROUP, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(self.cells)], strict=False):
            runs = self._runs(np.arange(len(self.sizes)), self.cells[first], self.cells[stop - 1])
            yield slice(first, stop), runs

    def in_order(self, shelf: DiskArray, otherwise: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """What a ``shelf`` that is laid out like the points holds for the first ``count`` given.

        The values come batch by batch. Unusable points get the value ``otherwise``.
        """
        plain = f"V{shelf.dtype.itemsize}"  # as bytes, records move many times faster
        for batch, size in enumerate(self.sizes[self.sizes.cumsum() <= count]):
            values = np.full(size, otherwise, shelf.dtype)
            runs = self._runs(np.array([batch]), 0, 0xFFFFFF)
            values.view(plain)[self._rows.gather(runs)] = shelf.gather(runs).view(plain)
            yield values
