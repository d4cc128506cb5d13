"""Fixed-width point records, which PLY, PCD and NumPy files have in common."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.points.chunks import ChunkedCloud, Columns
from silvapoint.io.points.pieces import points_per_piece

_MOST_HEADER_LINES = 10_000


def header_lines(stream: BinaryIO, last: str) -> list[str]:
    """The text lines up to the one that begins with the word ``last``."""
    lines: list[str] = []
    while len(lines) < _MOST_HEADER_LINES and (line := stream.readline(2**16)):
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].split()[:1] == [last]:
            return [line for line in lines if line]
    raise SilvapointError(f"It is damaged or of another format: its header has no '{last}'.")


def _next_records(stream: BinaryIO, dtype: np.dtype, count: int, as_text: bool) -> np.ndarray:
    """``count`` records from where ``stream`` stands, or as many as are left."""
    room = os.fstat(stream.fileno()).st_size - stream.tell()
    if not as_text:
        return np.fromfile(stream, dtype, min(count, room // dtype.itemsize))
    if not (count and room):
        return np.empty(0, dtype)
    # Text has all its digits, whatever precision the header declares.
    wide = [(n, np.float64 if n in ("x", "y", "z") else dtype[n]) for n in dtype.names or ()]
    return np.loadtxt(stream, np.dtype(wide), max_rows=min(count, room // 2), ndmin=1)


def read_records(
    stream: BinaryIO, dtype: np.dtype, count: int, as_text: bool, size: int | None
) -> Iterator[np.ndarray]:
    """Exactly ``count`` records from where ``stream`` stands, at most ``size`` at a time."""
    if count < 0:
        raise SilvapointError(f"It is damaged: its header says {count:,} points.")
    step = points_per_piece(size, dtype.itemsize)
    for done in range(0, max(count, 1), step):
        wanted = min(step, count - done)
        records = _next_records(stream, dtype, wanted, as_text)
        if len(records) < wanted:
            raise SilvapointError(
                f"It is cut short: its header says {count:,} points, but it holds "
                f"{done + len(records):,}."
            )
        yield records


def columns_of(records: np.ndarray) -> dict[str, np.ndarray]:
    """Each field of ``records`` in the machine's byte order."""
    columns = {name: records[name] for name in records.dtype.names or ()}
    return {name: c.astype(c.dtype.newbyteorder("="), copy=False) for name, c in columns.items()}


def packed_dtype(columns: Columns) -> np.dtype:
    """Little-endian records of float64 x, y and z, then ``columns``."""
    fields = [(name, chunks.dtype.newbyteorder("<")) for name, chunks in columns.items()]
    return np.dtype([(axis, "<f8") for axis in "xyz"] + fields)


def write_records(stream: BinaryIO, cloud: ChunkedCloud, columns: Columns) -> None:
    """Write the coordinates of ``cloud`` and ``columns`` as their ``packed_dtype``."""
    dtype = packed_dtype(columns)
    for xyz, values in cloud.chunks_of(columns.values()):
        records = np.rec.fromarrays([*xyz.T, *values], dtype=dtype)
        stream.write(records.view(np.ndarray).view(np.uint8).data)
