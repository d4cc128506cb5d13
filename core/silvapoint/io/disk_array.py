"""Arrays too long for memory. They are read and written, not mapped, so they never count as it."""

import os
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError


class DiskArray:
    """Values of one ``dtype`` in a file, which is temporary unless it has a ``path``."""

    def __init__(self, dtype: Any, path: Path | None = None, near: Path | None = None) -> None:
        self.dtype, self.length = np.dtype(dtype), 0
        if path:
            path.touch()
        self._file = path.open("r+b") if path else tempfile.TemporaryFile(dir=near)  # noqa: SIM115

    def __enter__(self) -> DiskArray:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._file.close()

    def put(self, start: int, values: np.ndarray) -> None:
        self._file.seek(int(start) * self.dtype.itemsize)
        self._file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)

    def append(self, values: np.ndarray) -> None:
        self.put(self.length, values)
        self.length += len(values)

    def scatter(self, runs: np.ndarray, values: np.ndarray) -> None:
        """Fill ``runs`` (R, 2), each from a start to a stop, with ``values`` in turn."""
        done = 0
        for start, stop in runs.tolist():
            self.put(start, values[done : done + stop - start])
            done += stop - start

    def gather(self, runs: np.ndarray | list[tuple[int, int]]) -> np.ndarray:
        runs = np.reshape(runs, (-1, 2))
        values, done = np.empty(np.diff(runs).sum(), self.dtype), 0
        for start, stop in runs.tolist():
            self._file.seek(start * self.dtype.itemsize)
            wanted = values[done : done + stop - start].view(np.uint8)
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
