"""Read E57: all scans, each moved by its pose into the common frame."""

from pathlib import Path
from typing import Any

import numpy as np
import pye57
import pyproj
from pye57 import libe57

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.units import Frame

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STATES = ("cartesianInvalidState", "sphericalInvalidState")
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}


def _raw_fields(file: pye57.E57, header: Any) -> dict[str, np.ndarray]:
    """Every field as float64. pye57's own readers drop invalid points and unknown fields."""
    count = header.point_count
    fields = {name: np.empty(count) for name in header.point_fields}
    if count:
        buffers = libe57.VectorSourceDestBuffer()
        for name, values in fields.items():
            buffers.append(
                libe57.SourceDestBuffer(file.image_file, name, values, count, True, True)
            )
        reader = header.points.reader(buffers)
        held = reader.read()
        reader.close()
        if held != count:
            raise SilvapointError(f"It is cut short: a scan of {count:,} points holds {held:,}.")
    return fields


def _read_scan(file: pye57.E57, index: int) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Positions (N, 3), other fields, and the scanner's position (3,)."""
    header = file.get_header(index)
    fields = _raw_fields(file, header)
    if _CARTESIAN[0] in fields:
        xyz = np.column_stack([fields.pop(name) for name in _CARTESIAN])
    else:
        xyz = pye57.utils.convert_spherical_to_cartesian(
            np.column_stack([fields.pop(name) for name in _SPHERICAL])
        )
    invalid = next((fields[name] != 0 for name in _STATES if name in fields), np.zeros(len(xyz)))
    scanner = np.zeros(3)
    if header.has_pose():
        xyz, scanner = file.to_global(xyz, header.rotation, header.translation), header.translation
    # Beams without a return fill the scanner's grid, but they are not points.
    real = np.logical_not(invalid)
    fields = {_NAMES.get(n, n): values[real] for n, values in fields.items() if n not in _STATES}
    return xyz[real], fields | {"scan_id": np.full(real.sum(), index + 1)}, scanner


def _narrowest(values: np.ndarray) -> np.ndarray:
    kinds = (np.uint8, np.uint16, np.int32, np.float32)
    return values.astype(next((kind for kind in kinds if holds_exactly(values, kind)), np.float64))


def _frame(file: pye57.E57) -> Frame:
    """E57 coordinates are metres by the standard, whatever the CRS."""
    try:
        return Frame(Frame.of_crs(file.root["coordinateMetadata"].value()).wkt, 1.0, 1.0)
    except (libe57.E57Exception, pyproj.exceptions.CRSError):
        return Frame(None, 1.0, 1.0)


def read(path: Path) -> Cloud:
    with pye57.E57(str(path)) as file:
        scans = [_read_scan(file, index) for index in range(file.scan_count)]
        frame = _frame(file)
    if not scans:
        return Cloud(np.empty((0, 3)))
    stored = {
        name: _narrowest(
            np.concatenate([f.get(name, np.full(len(p), np.nan)) for p, f, _ in scans])
        )
        for name in dict.fromkeys(name for _, fields, _ in scans for name in fields)
    }
    xyz = np.concatenate([points for points, _, _ in scans])
    return Cloud(xyz, stored, frame=frame, scanners=np.array([at for _, _, at in scans]))
