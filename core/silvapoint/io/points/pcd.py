"""Read the Point Cloud Library's PCD files: text, binary and compressed."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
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


def read(path: Path) -> Cloud:
    with path.open("rb") as stream:
        lines = [line.split() for line in header_lines(stream, "DATA")]
        header = {keyword.upper(): words for keyword, *words in lines}
        names, encoding = header["FIELDS"], header["DATA"][0]
        widths = header.get("COUNT", ["1"] * len(names))
        described = enumerate(zip(names, header["TYPE"], header["SIZE"], widths, strict=True))
        dtype = np.dtype(
            [
                # Fields named "_" are padding.
                (f"_{k}" if name == "_" else name, f"<{kind.lower()}{size}", _shape(int(width)))
                for k, (name, kind, size, width) in described
            ]
        )
        count = int(header["POINTS"][0])
        if encoding == "binary_compressed":
            columns = _compressed_columns(stream, dtype, count)
        else:
            columns = columns_of(read_records(stream, dtype, count, encoding == "ascii"))

    columns = {name: values for name, values in columns.items() if name in names}
    for packed in {"rgb", "rgba"} & set(columns):
        channels = np.ascontiguousarray(columns.pop(packed)).view(np.uint8).reshape(count, 4)
        columns |= {"red": channels[:, 2], "green": channels[:, 1], "blue": channels[:, 0]}
        if packed == "rgba":
            columns["alpha"] = channels[:, 3]
    viewpoint = np.array(header.get("VIEWPOINT", [])[:3], float)
    return replace(
        Cloud.from_columns(columns), scanners=viewpoint[None] if viewpoint.any() else None
    )


def _shape(width: int) -> tuple[int, ...]:
    return () if width == 1 else (width,)
