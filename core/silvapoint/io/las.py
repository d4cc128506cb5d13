"""Read LAS, LAZ and COPC."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pyproj

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.units import METRES_PER, Frame

_HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 3076, 4096, 4099
_UNIT_CODES = {9001: METRES_PER["m"], 9002: METRES_PER["ft"], 9003: METRES_PER["us-ft"]}
RECORD_ID = ("Silvapoint", [1])  # of the variable-length record that says what made a file
_MOST_POINTS_PER_BYTE = 200  # real scans compress to about 0.3


class _Fields(Mapping[str, np.ndarray]):
    """The dimensions of LAS records, unpacked only when asked for."""

    def __init__(self, las: laspy.LasData) -> None:
        self._las = las
        self._names = list(las.point_format.dimension_names)[3:]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return np.asarray(self._las[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def frame_of(header: laspy.LasHeader) -> Frame:
    """The CRS and units. laspy overlooks the GeoTIFF keys for heights and for units."""
    try:
        crs = header.parse_crs()
    except pyproj.exceptions.CRSError:
        # The record is written back as it is; all that computing needs from it is the unit.
        wkt = "".join(vlr.string for vlr in header.vlrs.get("WktCoordinateSystemVlr")).lower()
        return Frame(horizontal=METRES_PER["ft"] if "foot" in wkt or "feet" in wkt else None)
    frame = Frame.of_crs(crs) if crs else Frame()
    directories = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for vlr in directories for key in vlr.geo_keys}
    vertical = frame.vertical or _UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0))
    code = str(keys.get(_VERTICAL_CRS_KEY, ""))
    if code and not frame.vertical and code in pyproj.get_codes("EPSG", "VERTICAL_CRS"):
        heights = pyproj.CRS.from_epsg(code)
        unit = heights.axis_info[0].unit_conversion_factor
        vertical = vertical or unit
        if crs and crs.is_projected and np.isclose(unit, vertical):
            frame = Frame.of_crs(pyproj.crs.CompoundCRS(crs.name, [crs, heights]))
    horizontal = _UNIT_CODES.get(keys.get(_HORIZONTAL_UNIT_KEY, 0)) or frame.horizontal
    return replace(frame, horizontal=horizontal, vertical=vertical)


def _check_record_counts(path: Path) -> None:
    """laspy would try to read as many variable-length records as a damaged header claims."""
    with path.open("rb") as stream:
        head = stream.read(247)
    if not head.startswith(b"LASF"):
        raise SilvapointError("It is not a LAS or LAZ file: it does not begin with 'LASF'.")
    size = path.stat().st_size
    points_at, records = struct.unpack_from("<II", head, 96)
    extended_at, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    if max(points_at, 54 * records, extended and extended_at + 60 * extended) > size:
        raise SilvapointError(f"It is cut short or damaged: its header needs over {size:,} bytes.")


def _check_point_count(header: laspy.LasHeader, size: int) -> None:
    """laspy returns what there is of a truncated file, without complaint."""
    end = header.start_of_first_evlr if header.number_of_evlrs else size
    room, claimed = end - header.offset_to_point_data, header.point_count
    if header.are_points_compressed:
        if claimed > _MOST_POINTS_PER_BYTE * room:
            raise SilvapointError(f"It is damaged: {claimed:,} points cannot fit {size:,} bytes.")
        return
    held = room // header.point_format.size
    unfinished = not claimed and held  # the writer never came back to count its points
    if claimed > held or unfinished:
        raise SilvapointError(
            f"It is cut short or damaged: its header says {claimed:,} points, "
            f"but it holds {held:,}."
        )


def _check_decoded(header: laspy.LasHeader, xyz: np.ndarray) -> None:
    """LAZ has no checksum, but a damaged block decodes to points far outside the stated box."""
    margin = (header.maxs - header.mins).max()
    if not margin > 0:
        return
    lost = np.zeros(len(xyz), bool)
    for axis, (low, high) in enumerate(zip(header.mins, header.maxs, strict=True)):
        lost |= (xyz[:, axis] < low - margin - 10) | (xyz[:, axis] > high + margin + 10)
    if lost.any() and not lost.all():  # if all are outside, the box is merely stale
        raise SilvapointError(
            f"It is damaged: {lost.sum():,} of its {len(xyz):,} points decode to positions far "
            "outside the bounds in its header."
        )


@contextmanager
def open_las(path: Path, selection: Any = None) -> Iterator[laspy.LasReader]:
    """A reader whose header has been checked against the file. ``selection`` limits decoding."""
    _check_record_counts(path)
    selection = laspy.DecompressionSelection.all() if selection is None else selection
    with laspy.open(path, decompression_selection=selection) as reader:
        _check_point_count(reader.header, path.stat().st_size)
        if not (np.isfinite(reader.header.scales) & (reader.header.scales != 0)).all():
            raise SilvapointError(f"It is damaged: its scales are {reader.header.scales}.")
        yield reader


def coordinates(header: laspy.LasHeader, points: Any) -> np.ndarray:
    """The positions (N, 3) of point records, in the file's units."""
    xyz = np.empty((len(points), 3))
    for axis, name in enumerate("XYZ"):
        xyz[:, axis] = points[name] * header.scales[axis] + header.offsets[axis]
    if header.are_points_compressed:
        _check_decoded(header, xyz)
    return xyz


def _as_cloud(las: laspy.LasData, frame: Frame) -> Cloud:
    return Cloud(coordinates(las.header, las.points), _Fields(las), frame=frame, las=las)


def read(path: Path) -> Cloud:
    with open_las(path) as reader:
        las = reader.read()
    return _as_cloud(las, frame_of(las.header))


def read_pieces(path: Path, size: int) -> Iterator[Cloud]:
    """The points in order, ``size`` at a time."""
    with open_las(path) as reader:
        header, frame, held = reader.header, frame_of(reader.header), 0
        for points in reader.chunk_iterator(size):
            held += len(points)
            yield _as_cloud(laspy.LasData(header, points), frame)
        if held != header.point_count:
            raise SilvapointError(
                f"It is cut short: it holds {held:,} of {header.point_count:,} points."
            )


def joined(like: Cloud, records: list[np.ndarray]) -> Cloud:
    """One cloud of point ``records`` from the file that ``like`` is a piece of."""
    header = like.las.header
    points = laspy.PackedPointRecord(np.concatenate(records), header.point_format)
    return _as_cloud(laspy.LasData(header, points), like.frame)


def read_record(path: Path) -> str:
    """What made the file, if that was Silvapoint."""
    with open_las(path) as reader:
        own = reader.header.vlrs.get_by_id(*RECORD_ID)
    return own[0].record_data.decode() if own else ""
