"""Fixed-width point records, which PLY, PCD and NumPy files have in common."""

import os
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError

_MOST_HEADER_LINES = 10_000


def header_lines(stream: BinaryIO, last: str) -> list[str]:
    """The text lines up to the one that begins with the word ``last``."""
    lines: list[str] = []
    while len(lines) < _MOST_HEADER_LINES and (line := stream.readline(2**16)):
        lines.append(line.decode("utf-8-sig", "replace").strip())
        if lines[-1].split()[:1] == [last]:
            return [line for line in lines if line]
    raise SilvapointError(f"It is damaged or of another format: its header has no '{last}'.")


def read_records(stream: BinaryIO, dtype: np.dtype, count: int, as_text: bool) -> np.ndarray:
    """Exactly ``count`` records from where ``stream`` stands."""
    room = os.fstat(stream.fileno()).st_size - stream.tell()
    if count < 0:
        raise SilvapointError(f"It is damaged: its header says {count:,} points.")
    if not as_text:
        records = np.fromfile(stream, dtype, min(count, room // dtype.itemsize))
    elif count and room:
        # Text has all its digits, whatever precision the header declares.
        wide = [(n, np.float64 if n in ("x", "y", "z") else dtype[n]) for n in dtype.names or ()]
        records = np.loadtxt(stream, np.dtype(wide), max_rows=min(count, room // 2), ndmin=1)
    else:
        records = np.empty(0, dtype)
    if len(records) < count:
        raise SilvapointError(
            f"It is cut short: its header says {count:,} points, but it holds {len(records):,}."
        )
    return records


def columns_of(records: np.ndarray) -> dict[str, np.ndarray]:
    """Each field of ``records`` in the machine's byte order."""
    columns = {name: records[name] for name in records.dtype.names or ()}
    return {name: c.astype(c.dtype.newbyteorder("="), copy=False) for name, c in columns.items()}


def pack(xyz: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Little-endian records of float64 x, y and z, then ``columns``."""
    everything = dict(zip("xyz", xyz.T, strict=True)) | dict(columns)
    dtype = [(name, values.dtype.newbyteorder("<")) for name, values in everything.items()]
    return np.rec.fromarrays(list(everything.values()), dtype=dtype).view(np.ndarray)
