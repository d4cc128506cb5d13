"""Read LAS, LAZ and COPC."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.points.extra_bytes import attach_no_data, values_of
from silvapoint.io.points.las_counts import check_record_counts, count_points
from silvapoint.io.points.las_crs import frame_of
from silvapoint.io.points.las_scanners import read_scanners
from silvapoint.io.points.pieces import points_per_piece
from silvapoint.io.points.ray_clouds import with_non_returns_withheld
from silvapoint.io.units import Frame
from silvapoint.messages import warn

RECORD_ID = ("Silvapoint", [1])  # of the variable-length record that says what made a file
_SURVEYED_POINTS = 1_000_000  # at a time


class _Fields(Mapping[str, np.ndarray]):
    """The dimensions of LAS records, unpacked only when asked for."""

    def __init__(self, las: laspy.LasData) -> None:
        self._las = las
        self._names = list(las.point_format.dimension_names)[3:]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return values_of(self._las, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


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


def _correct_header(path: Path, header: laspy.LasHeader, count: int) -> None:
    """Give ``header`` the true ``count``, and the bounds too, which will be just as stale."""
    warn(
        f"The header of {path.name} counts {header.point_count:,} points, but the file holds "
        f"{count:,}. All are read. If its writer was interrupted, others may be missing."
    )
    with laspy.open(path) as reader:
        reader.header.point_count = count
        corners = [
            [(points[axis].min(), points[axis].max()) for axis in "xyz"]
            for points in reader.chunk_iterator(_SURVEYED_POINTS)
        ]
    header.point_count = count
    header.mins, header.maxs = np.min(corners, axis=(0, 2)), np.max(corners, axis=(0, 2))


@contextmanager
def open_las(path: Path, selection: Any = None) -> Iterator[laspy.LasReader]:
    """A reader whose header has been checked against the file. ``selection`` limits decoding."""
    check_record_counts(path)
    selection = laspy.DecompressionSelection.all() if selection is None else selection
    with laspy.open(path, decompression_selection=selection) as reader:
        header = reader.header
        if not (np.isfinite(header.scales) & (header.scales != 0)).all():
            raise SilvapointError(f"It is damaged: its scales are {header.scales}.")
        if (count := count_points(path, header)) > header.point_count:
            _correct_header(path, header, count)
        attach_no_data(header)
        yield reader


def coordinates(header: laspy.LasHeader, points: Any) -> np.ndarray:
    """The positions (N, 3) of point records, in the file's units."""
    xyz = np.empty((len(points), 3))
    for axis, name in enumerate("XYZ"):
        xyz[:, axis] = points[name] * header.scales[axis] + header.offsets[axis]
    if header.are_points_compressed:
        _check_decoded(header, xyz)
    return xyz


def _as_cloud(las: laspy.LasData, frame: Frame, scanners: np.ndarray | None) -> Cloud:
    xyz = coordinates(las.header, las.points)
    cloud = Cloud(xyz, _Fields(las), frame=frame, las=las, scanners=scanners)
    return with_non_returns_withheld(cloud, bool(las.vlrs.get_by_id("raycloudtools")))


def read(path: Path) -> Cloud:
    with open_las(path) as reader:
        las = reader.read()
    return _as_cloud(las, frame_of(las.header), read_scanners(path, las.header))


def read_pieces(path: Path, size: int) -> Iterator[Cloud]:
    """The points in order, at most ``size`` at a time."""
    with open_las(path) as reader:
        header, frame, held = reader.header, frame_of(reader.header), 0
        scanners = read_scanners(path, header)
        for points in reader.chunk_iterator(points_per_piece(size, header.point_format.size)):
            held += len(points)
            yield _as_cloud(laspy.LasData(header, points), frame, scanners)
        if held != header.point_count:
            raise SilvapointError(
                f"It is cut short: it holds {held:,} of {header.point_count:,} points."
            )


def with_records(like: Cloud, records: np.ndarray) -> Cloud:
    """The cloud of point ``records`` from the file that ``like`` is a piece of."""
    header = like.las.header
    points = laspy.PackedPointRecord(records, header.point_format)
    return _as_cloud(laspy.LasData(header, points), like.frame, like.scanners)


def read_record(path: Path) -> str:
    """What made the file, if that was Silvapoint."""
    with open_las(path) as reader:
        reader.read_points(1)  # which fails for a LAZ file that is cut short
        records = reader.header.vlrs.get_by_id(*RECORD_ID)
    return records[0].record_data.decode() if records else ""
