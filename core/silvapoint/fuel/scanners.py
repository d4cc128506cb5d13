"""Where the scanner stood, and which points it took from there."""

from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.tables import as_identifier, read_numbers, read_table

SCAN_FIELDS = ("scan_id", "point_source_id", "pointsourceid")
MOST_SCANNERS = 1000


def read_scanners(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The numbers (P,) and positions (P, 3) in a table of x, y, z and perhaps scan_id."""
    rows = read_table(path, "x", spelled=as_identifier)
    if not rows or not {"y", "z"} <= rows[0].keys():
        raise SilvapointError(f"{path} needs the columns x, y and z, and a row for each scan.")
    if len(rows) > MOST_SCANNERS:
        raise SilvapointError(
            f"{path} has {len(rows):,} scans, and the limit is {MOST_SCANNERS:,}."
        )
    xyz = np.column_stack([read_numbers(path, rows, axis) for axis in "xyz"])
    numbers = (
        read_numbers(path, rows, "scan_id") if "scan_id" in rows[0] else np.arange(len(rows)) + 1
    )
    if np.isnan(xyz).any() or np.isnan(numbers).any():
        raise SilvapointError(f"{path} has an empty cell among its scan_id, x, y and z.")
    if len(set(numbers)) < len(numbers):
        raise SilvapointError(f"{path} has the same scan_id twice.")
    return numbers, xyz


def scans_of(cloud: Cloud, numbers: np.ndarray) -> np.ndarray:
    """For each point, its place (N,) among the scanners' ``numbers``."""
    fields = (cloud.get(name) for name in SCAN_FIELDS)
    scan = next((own for own in fields if own is not None and (own.any() or 0 in numbers)), None)
    if scan is None:
        if len(numbers) == 1:
            return np.zeros(len(cloud), np.int64)
        raise SilvapointError(
            f"There are {len(numbers)} scanner positions, but no field scan_id or point_source_id "
            "to say which took each point."
        )
    order = np.argsort(numbers)
    place = order[np.minimum(np.searchsorted(numbers[order], scan), len(order) - 1)]
    if len(unknown := scan[numbers[place] != scan]):
        raise SilvapointError(
            f"It has points of scan {unknown[0]:g}, which has no scanner position."
        )
    return place
