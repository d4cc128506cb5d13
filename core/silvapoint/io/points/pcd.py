"""Read the Point Cloud Library's PCD files: text, binary and compressed."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.points.pieces import FilePiece, points_per_piece
from silvapoint.io.points.records import columns_of, header_lines, read_records
from silvapoint_models.parallel import kernel

_BEST_LZF_RATIO = 90  # three bytes can stand for 264


@kernel
def _unpack_lzf(packed: np.ndarray, out: np.ndarray) -> bool:
    """Whether ``packed`` was sound and filled ``out`` exactly."""
    read = written = 0
    while read < len(packed):
        control = int(np.int64(packed[read]))
        read += 1
        if control < 32:
            run = control + 1
            if read + run > len(packed) or written + run > len(out):
                return False
            out[written : written + run] = packed[read : read + run]
            read += run
        else:
            run = (control >> 5) + 2
            if read + (run == 9) >= len(packed):
                return False
            if run == 9:
                run += int(np.int64(packed[read]))
                read += 1
            back = ((control & 31) << 8) + int(np.int64(packed[read])) + 1
            read += 1
            if back > written or written + run > len(out):
                return False
            for place in range(written, written + run):
                out[place] = out[place - back]
        written += run
    return written == len(out)


def _compressed_columns(stream: BinaryIO, dtype: np.dtype, count: int) -> dict[str, np.ndarray]:
    packed_size, size = struct.unpack("<II", stream.read(8))
    packed = np.frombuffer(stream.read(), np.uint8)[:packed_size]
    unpacked = np.empty(min(size, _BEST_LZF_RATIO * len(packed)), np.uint8)
    if not (len(unpacked) == count * dtype.itemsize and _unpack_lzf(packed, unpacked)):
        raise SilvapointError(
            f"It is cut short or damaged: it does not unpack to {count:,} points."
        )
    # Compressed files hold one whole field after another.
    return {
        name: np.frombuffer(unpacked, kind, count, count * offset)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    }


def _read_header(stream: BinaryIO) -> dict[str, list[str]]:
    lines = [line.split() for line in header_lines(stream, "DATA")]
    return {keyword.upper(): words for keyword, *words in lines}


def count_at_most(path: Path) -> int:
    with path.open("rb") as stream:
        return int(_read_header(stream)["POINTS"][0])


def is_compressed(path: Path) -> bool:
    """Whether the file is unpacked whole, however small the pieces are."""
    with path.open("rb") as stream:
        return _read_header(stream)["DATA"][0] == "binary_compressed"


def _dtype(header: dict[str, list[str]]) -> np.dtype:
    names = header["FIELDS"]
    widths = header.get("COUNT", ["1"] * len(names))
    described = enumerate(zip(names, header["TYPE"], header["SIZE"], widths, strict=True))
    return np.dtype(
        [
            # Fields named "_" are padding.
            (f"_{k}" if name == "_" else name, f"<{kind.lower()}{size}", _shape(int(width)))
            for k, (name, kind, size, width) in described
        ]
    )


def _read_columns(
    stream: BinaryIO, header: dict[str, list[str]], size: int | None
) -> Iterator[dict[str, np.ndarray]]:
    dtype, count, encoding = _dtype(header), int(header["POINTS"][0]), header["DATA"][0]
    if encoding != "binary_compressed":
        yield from map(columns_of, read_records(stream, dtype, count, encoding == "ascii", size))
        return
    columns = _compressed_columns(stream, dtype, count)
    step = points_per_piece(size, dtype.itemsize)
    for start in range(0, max(count, 1), step):
        yield {name: values[start : start + step] for name, values in columns.items()}


def _as_piece(columns: dict[str, np.ndarray], header: dict[str, list[str]]) -> FilePiece:
    columns = {name: values for name, values in columns.items() if name in header["FIELDS"]}
    for packed in {"rgb", "rgba"} & set(columns):
        colours = np.ascontiguousarray(columns.pop(packed))
        channels = colours.view(np.uint8).reshape(len(colours), 4)
        columns |= {"red": channels[:, 2], "green": channels[:, 1], "blue": channels[:, 0]}
        if packed == "rgba":
            columns["alpha"] = channels[:, 3]
    viewpoint = np.array(header.get("VIEWPOINT", [])[:3], float)
    scanners = viewpoint[None] if viewpoint.any() else None
    return FilePiece(replace(Cloud.from_columns(columns), scanners=scanners))


def read_pieces(path: Path, size: int | None) -> Iterator[FilePiece]:
    with path.open("rb") as stream:
        header = _read_header(stream)
        for columns in _read_columns(stream, header, size):
            yield _as_piece(columns, header)


def _shape(width: int) -> tuple[int, ...]:
    return () if width == 1 else (width,)
