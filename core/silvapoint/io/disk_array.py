"""Long arrays that are read and written in runs of rows, in memory or in a file."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from silvapoint.errors import SilvapointError

# (R, 2): the first row of each run, and the row after its last.
type Runs = np.ndarray | list[tuple[int, int]]


class DiskArray:
    """Values of one ``dtype`` in a file, which is temporary unless it has a ``path``.

    The file is read and written, not mapped, so it never counts as memory.
    """

    def __init__(self, dtype: Any, path: Path | None = None, near: Path | None = None) -> None:
        self.dtype, self.length = np.dtype(dtype), 0
        if path:
            path.touch()
        self._file = path.open("r+b") if path else tempfile.TemporaryFile(dir=near)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _put(self, start: int, values: np.ndarray) -> None:
        self._file.seek(int(start) * self.dtype.itemsize)
        self._file.write(np.ascontiguousarray(values, self.dtype.base).ravel().view(np.uint8).data)

    def append(self, values: np.ndarray) -> None:
        self._put(self.length, values)
        self.length += len(values)

    def scatter(self, runs: Runs, values: np.ndarray) -> None:
        """Fill the ``runs`` with ``values`` in turn."""
        done = 0
        for start, stop in np.reshape(runs, (-1, 2)).tolist():
            self._put(start, values[done : done + stop - start])
            done += stop - start

    def gather(self, runs: Runs) -> np.ndarray:
        runs = np.reshape(runs, (-1, 2))
        values, done = np.empty(int(np.diff(runs).sum()), self.dtype), 0
        for start, stop in runs.tolist():
            self._file.seek(start * self.dtype.itemsize)
            wanted = values[done : done + stop - start].ravel().view(np.uint8)
            if self._file.readinto(wanted.data) != wanted.size:
                raise SilvapointError(f"{self._file.name} was cut short. Delete its folder.")
            done += stop - start
        return values

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def as_array(self) -> np.ndarray:
        """All that was appended, as an array that takes memory only where it is looked at."""
        self._file.flush()
        return np.memmap(self._file, self.dtype, "c", shape=(self.length,))


@dataclass
class MemoryArray:
    """The methods of ``DiskArray``, for ``values`` that fit in memory."""

    values: np.ndarray

    @property
    def length(self) -> int:
        return len(self.values)

    def append(self, values: np.ndarray) -> None:
        self.values = np.concatenate([self.values, values]) if self.length else values

    def scatter(self, runs: Runs, values: np.ndarray) -> None:
        done = 0
        for start, stop in np.reshape(runs, (-1, 2)).tolist():
            self.values[start:stop] = values[done : done + stop - start]
            done += stop - start

    def gather(self, runs: Runs) -> np.ndarray:
        """A single run is a view."""
        parts = [self.values[start:stop] for start, stop in np.reshape(runs, (-1, 2)).tolist()]
        return parts[0] if len(parts) == 1 else np.concatenate([self.values[:0], *parts])

    def sync(self) -> None:
        """Nothing in memory outlives a crash."""

    def as_array(self) -> np.ndarray:
        return self.values


type LongArray = DiskArray | MemoryArray
