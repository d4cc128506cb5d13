"""Read E57: all scans, each moved by its pose into the common frame."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pye57
import pyproj
from pye57 import libe57

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.points.pieces import FilePiece, points_per_piece
from silvapoint.io.points.scan_positions import ScanPosition
from silvapoint.io.units import Frame

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STATES = ("cartesianInvalidState", "sphericalInvalidState")
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}


def _raw_fields(file: pye57.E57, header: Any, size: int | None) -> Generator[dict[str, np.ndarray]]:
    """Every field as float64, in buffers that the next step overwrites.

    pye57's readers take a whole scan, and drop invalid points and unknown fields.
    """
    count, names = header.point_count, header.point_fields
    # The buffers are copied once to drop invalid points, and once to narrow their types.
    step = min(count, points_per_piece(size, 3 * 8 * len(names)))
    fields = {name: np.empty(step) for name in names}
    if not count:
        yield fields
        return
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, step, True, True))
    with closing(header.points.reader(buffers)) as reader:
        held = 0
        while held < count and (filled := reader.read()):
            held += filled
            yield {name: values[:filled] for name, values in fields.items()}
    if held != count:
        raise SilvapointError(f"It is cut short: a scan of {count:,} points holds {held:,}.")


def _pose_part(header: Any, part: str, defaults: dict[str, float]) -> np.ndarray:
    """The numbers of a scan's rotation or translation. Writers list them in any order."""
    if not header.node.isDefined(f"pose/{part}"):
        return np.array(list(defaults.values()))
    return np.array([header.node["pose"][part][name].value() for name in defaults], float)


def _scanner(header: Any) -> np.ndarray:
    return _pose_part(header, "translation", dict.fromkeys("xyz", 0.0))


def _placed(header: Any, number: int, raw_fields: dict[str, np.ndarray]) -> ScanPosition:
    fields = dict(raw_fields)
    if _CARTESIAN[0] in fields:
        xyz = np.column_stack([fields.pop(name) for name in _CARTESIAN])
    else:
        xyz = pye57.utils.convert_spherical_to_cartesian(
            np.column_stack([fields.pop(name) for name in _SPHERICAL])
        )
    invalid = next((fields[name] != 0 for name in _STATES if name in fields), np.zeros(len(xyz)))
    if header.has_pose():
        rotation = _pose_part(header, "rotation", {"w": 1.0, "x": 0.0, "y": 0.0, "z": 0.0})
        xyz = pye57.E57.to_global(xyz, rotation, _scanner(header))
    # Beams without a return fill the scanner's grid, but they are not points.
    real = np.logical_not(invalid)
    fields = {_NAMES.get(n, n): values[real] for n, values in fields.items() if n not in _STATES}
    return ScanPosition(number, xyz[real], fields)


def _frame(file: pye57.E57) -> Frame:
    """E57 coordinates are metres by the standard, whatever the CRS."""
    try:
        return Frame(Frame.of_crs(file.root["coordinateMetadata"].value()).wkt, 1.0, 1.0)
    except libe57.E57Exception, pyproj.exceptions.CRSError:
        return Frame(None, 1.0, 1.0)


def count_at_most(path: Path) -> int:
    with pye57.E57(str(path)) as file:
        return sum(file.get_header(index).point_count for index in range(file.scan_count))


def read_pieces(path: Path, size: int | None) -> Iterator[FilePiece]:
    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        frame, scanners = _frame(file), [_scanner(header) for header in headers]
        if not headers:
            yield FilePiece(Cloud(np.empty((0, 3))))
        for number, header in enumerate(headers, 1):
            # The scan's reader must be closed before the file, even if the caller stops early.
            with closing(_raw_fields(file, header, size)) as steps:
                for fields in steps:
                    yield _placed(header, number, fields).as_piece(frame, scanners)
