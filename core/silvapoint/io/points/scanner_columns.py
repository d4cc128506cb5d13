"""Scanner positions as columns of text files, which have no header that all programs skip.

Each point has its scanner's position and its distance from it. The distance no longer fits once
another program has moved the points.
"""

from pathlib import Path

import numpy as np

from silvapoint.io.cloud import Cloud, scanner_rows
from silvapoint.io.points.scanner_record import ROUNDING_ALLOWANCE, warn_of_moved_points
from silvapoint.messages import warn

# CloudCompare takes any three neighbouring columns within 1 of zero for normals. The distance comes
# first, so that a scanner at the origin cannot draw the labels before it into such a group.
SCANNER_COLUMNS = ("scanner_distance", "scanner_x", "scanner_y", "scanner_z")


def with_scanner_columns(cloud: Cloud) -> Cloud:
    """``cloud`` with ``SCANNER_COLUMNS``, if it has scanners. They are NaN for an unknown scan."""
    if cloud.scanners is None:
        return cloud
    rows = scanner_rows(cloud, len(cloud.scanners))
    if len(cloud) and (rows < 0).all():
        warn("No field 'scan_id' ties the points to their scanners, so text cannot hold those.")
    positions = np.vstack([cloud.scanners, np.full(3, np.nan)])[rows]
    distance = np.linalg.norm(cloud.xyz - positions, axis=1).round(2)
    return cloud.with_fields(dict(zip(SCANNER_COLUMNS, [distance, *positions.T], strict=True)))


class ScannerCollector:
    """Gathers the positions from the pieces of a file that has ``SCANNER_COLUMNS``."""

    def __init__(self) -> None:
        self._positions: dict[float, tuple[float, ...]] = {}  # by the number of the scan
        self._has_scan_id = self._have_points_moved = False
        # Columns of these names from elsewhere may follow a moving scanner.
        self._are_scanners_fixed = True

    def add(self, piece: Cloud) -> None:
        if not (self._are_scanners_fixed and set(SCANNER_COLUMNS) <= set(piece.stored)):
            return
        columns = [piece.stored[name] for name in SCANNER_COLUMNS]
        self._has_scan_id = piece.get("scan_id") is not None
        ids = piece.get("scan_id" if self._has_scan_id else "point_source_id")
        ids = np.ones(len(piece)) if ids is None else ids
        if any(values.dtype.kind not in "iuf" or values.ndim != 1 for values in [*columns, ids]):
            self._are_scanners_fixed = False
            return
        distance, *axes = columns
        known = np.isfinite(axes[0]) & np.isfinite(ids)
        positions = np.stack([values[known] for values in axes], axis=1, dtype=float)
        numbers, first_rows, scan = np.unique(ids[known], return_index=True, return_inverse=True)
        self._are_scanners_fixed = np.array_equal(positions, positions[first_rows][scan])
        for number, position in zip(numbers.tolist(), positions[first_rows].tolist(), strict=True):
            if self._positions.setdefault(number, tuple(position)) != tuple(position):
                self._are_scanners_fixed = False
        error = np.linalg.norm(piece.xyz[known] - positions, axis=1) - distance[known]
        self._have_points_moved |= bool((np.abs(error) > ROUNDING_ALLOWANCE).any())

    def scanners(self, path: Path) -> np.ndarray | None:
        """The positions (P, 3), or None if the columns are to stay ordinary fields."""
        if not (self._positions and self._are_scanners_fixed):
            return None
        if self._have_points_moved:
            warn_of_moved_points(path)
            return None
        distinct = set(self._positions.values())
        if len(distinct) == 1 and not self._has_scan_id:
            return np.array(list(distinct))
        numbers = range(1, len(self._positions) + 1)
        if missing := [number for number in numbers if number not in self._positions]:
            warn(
                f"{path.name} has no points of scan {missing[0]}, so its scanner positions are "
                "incomplete and not used. Use LAZ, PLY or NPY, or for fuels give 'scanners'."
            )
            return None
        return np.array([self._positions[number] for number in numbers])
