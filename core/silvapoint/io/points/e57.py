"""Read E57: all scans, each moved by its pose into the common frame."""

from pathlib import Path
from typing import Any

import numpy as np
import pye57
import pyproj
from pye57 import libe57

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.points.scan_positions import Scan, merge_scans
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


def _pose_part(header: Any, part: str, defaults: dict[str, float]) -> np.ndarray:
    """The numbers of a scan's rotation or translation. Writers list them in any order."""
    if not header.node.isDefined(f"pose/{part}"):
        return np.array(list(defaults.values()))
    return np.array([header.node["pose"][part][name].value() for name in defaults], float)


def _read_scan(file: pye57.E57, index: int) -> Scan:
    header = file.get_header(index)
    fields = _raw_fields(file, header)
    if _CARTESIAN[0] in fields:
        xyz = np.column_stack([fields.pop(name) for name in _CARTESIAN])
    else:
        xyz = pye57.utils.convert_spherical_to_cartesian(
            np.column_stack([fields.pop(name) for name in _SPHERICAL])
        )
    invalid = next((fields[name] != 0 for name in _STATES if name in fields), np.zeros(len(xyz)))
    scanner = _pose_part(header, "translation", dict.fromkeys("xyz", 0.0))
    if header.has_pose():
        rotation = _pose_part(header, "rotation", {"w": 1.0, "x": 0.0, "y": 0.0, "z": 0.0})
        xyz = file.to_global(xyz, rotation, scanner)
    # Beams without a return fill the scanner's grid, but they are not points.
    real = np.logical_not(invalid)
    fields = {_NAMES.get(n, n): values[real] for n, values in fields.items() if n not in _STATES}
    return Scan(xyz[real], fields, scanner)


def _frame(file: pye57.E57) -> Frame:
    """E57 coordinates are metres by the standard, whatever the CRS."""
    try:
        return Frame(Frame.of_crs(file.root["coordinateMetadata"].value()).wkt, 1.0, 1.0)
    except libe57.E57Exception, pyproj.exceptions.CRSError:
        return Frame(None, 1.0, 1.0)


def read(path: Path) -> Cloud:
    with pye57.E57(str(path)) as file:
        scans = [_read_scan(file, index) for index in range(file.scan_count)]
        return merge_scans(scans, _frame(file))
