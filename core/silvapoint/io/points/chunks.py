"""What the writers take: a cloud's columns, in chunks that can be gone through several times.

A header depends on all points: their count, the scale of the coordinates, the depth of colours.
So a cloud that comes in several pieces is first spooled to a temporary file.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from silvapoint.io.cloud import Cloud, bounding_box, decimals_used, flat_columns, holds_exactly
from silvapoint.io.units import Frame


class WriteOptions(NamedTuple):
    suffix: str  # in lower case
    made_by: str = ""  # for a LAS file's header
    spool_folder: Path | None = None


@dataclass(frozen=True)
class Chunks:
    """An array as consecutive parts. Iterating loads one at a time."""

    dtype: np.dtype
    loaders: Sequence[Callable[[], np.ndarray]]

    @staticmethod
    def of(values: np.ndarray) -> Chunks:
        return Chunks(values.dtype, [lambda: values])

    def __iter__(self) -> Iterator[np.ndarray]:
        return (load().astype(self.dtype, copy=False) for load in self.loaders)

    def map(self, convert: Callable[[np.ndarray], np.ndarray], dtype: Any) -> Chunks:
        """The result of ``convert`` for each chunk, as ``dtype``."""

        def converted(load: Callable[[], np.ndarray]) -> np.ndarray:
            return convert(load().astype(self.dtype, copy=False))

        return Chunks(np.dtype(dtype), [partial(converted, load) for load in self.loaders])

    def astype(self, dtype: Any) -> Chunks:
        return self.map(np.asarray, dtype)

    def fit(self, dtype: Any) -> bool:
        """Whether converting to ``dtype`` changes no value."""
        return self.dtype == dtype or all(holds_exactly(values, dtype) for values in self)


Columns = Mapping[str, Chunks]


def chunked_columns(fields: Mapping[str, np.ndarray]) -> dict[str, Chunks]:
    """The ``flat_columns`` of ``fields``, each as one chunk."""
    return {name: Chunks.of(values) for name, values in flat_columns(fields).items()}


@dataclass(frozen=True)
class ChunkedCloud:
    xyz: Chunks  # each (N, 3)
    columns: Columns  # each (N,)
    sizes: list[int]  # the points in each chunk
    frame: Frame
    scanners: np.ndarray | None

    @staticmethod
    def of(cloud: Cloud) -> ChunkedCloud:
        columns = chunked_columns(cloud.fields)
        return ChunkedCloud(
            Chunks.of(cloud.xyz), columns, [len(cloud)], cloud.frame, cloud.scanners
        )

    def __len__(self) -> int:
        return sum(self.sizes)

    def bounding_box(self) -> np.ndarray:
        return bounding_box(np.concatenate([bounding_box(xyz) for xyz in self.xyz]))

    def decimals_used(self, most: int) -> int:
        return max(decimals_used(xyz, most) for xyz in self.xyz)

    def constant(self, value: float) -> Chunks:
        """A column that has ``value`` for every point."""
        loaders = [partial(np.full, size, value) for size in self.sizes]
        return Chunks(np.asarray(value).dtype, loaders)

    def chunks_of(self, columns: Iterable[Chunks]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Chunk by chunk, the coordinates and the values of each of ``columns``."""
        for xyz, *values in zip(self.xyz, *columns, strict=True):
            yield xyz, values


class _Spool:
    """The arrays of a cloud's pieces in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._xyz: list[Callable[[], np.ndarray]] = []
        self._columns: dict[str, list[Callable[[], np.ndarray]]] = {}
        self._dtypes: dict[str, np.dtype] = {}
        self._sizes: list[int] = []

    def append(self, piece: Cloud) -> None:
        self._sizes.append(len(piece))
        self._xyz.append(self._store(piece.xyz))
        for name, values in flat_columns(piece.fields).items():
            values = values.astype(str) if values.dtype == object else values
            self._dtypes[name] = np.result_type(self._dtypes.get(name, values.dtype), values.dtype)
            self._columns.setdefault(name, []).append(self._store(values))

    def as_cloud(self, frame: Frame, scanners: np.ndarray | None) -> ChunkedCloud:
        columns = {name: Chunks(dtype, self._columns[name]) for name, dtype in self._dtypes.items()}
        xyz = Chunks(np.dtype(np.float64), self._xyz)
        return ChunkedCloud(xyz, columns, self._sizes, frame, scanners)

    def _store(self, values: np.ndarray) -> Callable[[], np.ndarray]:
        start = self._file.tell()
        self._file.write(values.ravel().view(np.uint8).data)
        return partial(self._load, start, values.dtype, values.shape)

    def _load(self, start: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        values = np.empty(shape, dtype)
        self._file.seek(start)
        self._file.readinto(values.ravel().view(np.uint8).data)  # type: ignore[attr-defined]
        return values


@contextmanager
def chunked(pieces: Iterable[Cloud], spool_folder: Path | None) -> Iterator[ChunkedCloud]:
    """The cloud of ``pieces``, which have the same fields. A single one stays in memory."""
    remaining = iter(pieces)
    piece = next(remaining)
    following = next(remaining, None)
    if following is None:
        yield ChunkedCloud.of(piece)
        return
    frame, scanners = piece.frame, piece.scanners
    with tempfile.TemporaryFile(dir=spool_folder) as file:
        spool = _Spool(file)
        spool.append(piece)
        spool.append(following)
        del piece, following
        for later in remaining:
            spool.append(later)
            del later  # so that it is freed before the next is read
        yield spool.as_cloud(frame, scanners)
