"""Read and write the vertices of PLY files."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, flat_columns, holds_exactly
from silvapoint.io.records import columns_of, header_lines, pack, read_records
from silvapoint.io.units import Frame

_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_TYPE_NAMES = {numpy_name: name for name, numpy_name in _TYPES.items()}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CRS_COMMENT = "comment crs "


@dataclass
class _Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)

    def dtype(self, byte_order: str) -> np.dtype:
        if any(kind == "list" for kind, *_ in self.properties):
            raise SilvapointError(f"Its '{self.name}' element has lists, which cannot be read.")
        kinds = [(" ".join(name), _TYPES.get(kind, kind)) for kind, *name in self.properties]
        return np.dtype(kinds).newbyteorder(byte_order)  # type: ignore[arg-type]


def read(path: Path) -> Cloud:
    with path.open("rb") as stream:
        elements: list[_Element] = []
        encoding, frame = "", Frame()
        for line in header_lines(stream, "end_header"):
            keyword, *words = line.split()
            if keyword == "format":
                encoding = words[0]
            elif keyword == "element":
                elements.append(_Element(words[0], int(words[1])))
            elif keyword == "property":
                elements[-1].properties.append(words)
            elif line.startswith(_CRS_COMMENT) and "[" in line:
                frame = Frame.of_crs(line.removeprefix(_CRS_COMMENT))
        for element in elements:
            dtype = element.dtype(_BYTE_ORDERS[encoding])
            records = read_records(stream, dtype, element.count, encoding == "ascii")
            if element.name == "vertex":
                return Cloud.from_columns(columns_of(records), frame)
    raise SilvapointError("It has no 'vertex' element.")


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.name in _TYPE_NAMES:
        return values
    for dtype in (np.int32, np.float64):
        if values.dtype.kind in "iuf" and holds_exactly(values, dtype):
            return values.astype(dtype)
    raise SilvapointError(f"PLY cannot hold the values of '{name}'. Write .csv or .txt.")


def _columns(cloud: Cloud) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for name, values in flat_columns(cloud.fields).items():
        word = re.sub(r"\s", "_", name)
        while word in columns:
            word += "_"
        columns[word] = _storable(name, values)
    return columns


def check(cloud: Cloud) -> None:
    _columns(cloud)


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
    records = pack(cloud.xyz, _columns(cloud))
    names = records.dtype.names or ()
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *([_CRS_COMMENT + " ".join(cloud.frame.wkt.split())] if cloud.frame.wkt else []),
        f"element vertex {len(records)}",
        *(f"property {_TYPE_NAMES[records.dtype[name].name]} {name}" for name in names),
        "end_header\n",
    ]
    stream.write("\n".join(header).encode(errors="replace"))
    records.tofile(stream)
