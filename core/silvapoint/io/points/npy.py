"""NumPy files: an (N, 3) array, or records with the fields x, y, z and any others.

Scanner positions follow the array, where ``np.load`` does not look.
"""

import io
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.field_names import names_in_file
from silvapoint.io.points.chunks import Chunks, WriteOptions, chunked
from silvapoint.io.points.pieces import FilePiece, points_per_piece
from silvapoint.io.points.records import columns_of, packed_dtype, write_records
from silvapoint.io.points.scanner_record import ScannerRecord
from silvapoint.messages import warn

_LONGEST_HEADER = 2**20  # bytes; NumPy's own limit is reached by a few hundred fields
_SCANNER_MARK = b"\nSilvapoint scanners\n"


def _check_shape(array: np.ndarray) -> None:
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iuf":
        raise SilvapointError(
            f"Points must be numbers in an array of shape (N, 3), not {array.dtype} {array.shape}."
        )


def as_cloud(array: np.ndarray) -> Cloud:
    if array.dtype.names:
        return Cloud.from_columns(columns_of(array))
    _check_shape(array)
    return Cloud(np.ascontiguousarray(array, np.float64))


def _mapped(path: Path) -> np.memmap:
    # Mapping checks the header's shape against the file's size.
    return np.load(path, mmap_mode="r", allow_pickle=False, max_header_size=_LONGEST_HEADER)


def _scanner_record(path: Path, array_end: int) -> ScannerRecord | None:
    with path.open("rb") as stream:
        stream.seek(array_end)
        mark = stream.read(len(_SCANNER_MARK))
        if mark and _SCANNER_MARK.startswith(mark):
            return ScannerRecord.from_bytes(stream.read())
    return None


def count_at_most(path: Path) -> int:
    return len(np.atleast_1d(_mapped(path)))


def read_pieces(path: Path, size: int | None) -> Iterator[FilePiece]:
    mapped = _mapped(path)
    if not (mapped.dtype.names and mapped.ndim == 1):
        _check_shape(mapped)
    box, scanners = _scanner_record(path, mapped.offset + mapped.nbytes) or (None, None)
    step = points_per_piece(size, mapped[:1].nbytes)
    for start in range(0, max(len(mapped), 1), step):
        # Pages that were read count as memory for as long as their mapping lasts.
        rows = np.array(_mapped(path)[start : start + step] if step < len(mapped) else mapped)
        yield FilePiece(replace(as_cloud(rows), scanners=scanners), recorded_box=box)


def _header(dtype: np.dtype, count: int) -> bytes:
    """What ``np.save`` would begin with. It leaves spaces in which the count can grow."""
    empty = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stored array in format")  # for non-Latin names
        np.save(empty, np.empty(0, dtype), allow_pickle=False)
    shape = b"(%d,), }" % count
    before, _, after = empty.getvalue().rpartition(b"(0,), }".ljust(len(shape)))
    return before + shape + after


def _storable(chunks: Chunks) -> Chunks:
    if chunks.dtype != object:
        return chunks
    return chunks.astype(np.result_type(*(values.astype(str).dtype for values in chunks)))


def write(stream: BinaryIO, pieces: Iterable[Cloud], options: WriteOptions) -> None:
    with chunked(pieces, options.spool_folder) as cloud:
        if not cloud.frame.is_metric:
            warn(
                "NPY cannot say that the coordinates are not metres. Set 'units' when you read it."
            )
        names = names_in_file(cloud.columns)
        columns = {names[name]: _storable(chunks) for name, chunks in cloud.columns.items()}
        stream.write(_header(packed_dtype(columns), len(cloud)))
        write_records(stream, cloud, columns)
        if cloud.scanners is not None:
            record = ScannerRecord(cloud.bounding_box(), cloud.scanners)
            stream.write(_SCANNER_MARK + record.to_bytes())
