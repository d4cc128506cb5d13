"""Where the scanner stood, and which points it took from there."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.table_headings import Column, X, Y, Z, coordinates_in_metres
from silvapoint.io.tables import read_table

SCAN_FIELDS = ("scan_id", "point_source_id", "pointsourceid")
MOST_SCANNERS = 1000
SCAN_ID = Column(
    "scan_id",
    "scan id, scan, scan no, scan nr, scan number, scan position, scan pos, scanner, scanner id, "
    "position, position id, station, station id, setup, point source id, source id, id",
    hints="scan scanner station setup source id name no number",
)


class Scanners(NamedTuple):
    """P scanner positions."""

    numbers: np.ndarray  # (P,) as in the cloud's field
    positions: np.ndarray  # (P, 3)
    metres_per_unit: tuple[float, ...] = (np.nan,) * 3  # of each axis; NaN for the cloud's unit
    field: str = "scan_id"  # the one to prefer, if a cloud has several of SCAN_FIELDS

    def in_metres(self, cloud_scale: np.ndarray) -> np.ndarray:
        """The positions (P, 3), for a cloud whose units are ``cloud_scale`` (3,) metres."""
        return coordinates_in_metres(self.positions, np.array(self.metres_per_unit), cloud_scale)


def read_scanners(path: Path) -> Scanners:
    """A table of x, y, z and scan_id. A lone position needs no scan_id."""
    axes, needs = (X, Y, Z), "the columns scan_id, x, y and z, and a row for each scan"
    table = read_table(path, [SCAN_ID, *axes], needs)
    missing = [axis for axis in axes if not table.has(axis)]
    if missing or not len(table):
        raise table.error(f"It needs {needs}, in the cloud's coordinate system.")
    if len(table) > MOST_SCANNERS:
        raise table.error(f"It has {len(table):,} scans, and the limit is {MOST_SCANNERS:,}.")
    columns = {axis.name: table.numbers(axis) for axis in axes}
    if table.has(SCAN_ID):
        columns[SCAN_ID.name] = table.identifiers(SCAN_ID)
    elif len(table) > 1:
        raise table.error(
            f"It has {len(table)} positions, but does not say which scan each is. Add a column "
            "scan_id with the numbers in the cloud's field scan_id or point_source_id."
        )
    for column in (SCAN_ID, *axes):
        if len(empty := np.flatnonzero(np.isnan(columns.get(column.name, [])))):
            raise table.cell_error(column, empty[0], "is no value. Fill it in")
    names_source = table.has(SCAN_ID) and "source" in table.heading(SCAN_ID).lower()
    table.report()
    return Scanners(
        columns.get(SCAN_ID.name, np.ones(1)),
        np.column_stack([columns[axis.name] for axis in axes]),
        table.coordinate_units(axes),
        "point_source_id" if names_source else "scan_id",
    )


def scans_of(cloud: Cloud, scanners: Scanners) -> np.ndarray:
    """For each point, its place (N,) among the ``scanners``."""
    numbers = scanners.numbers
    fields = (cloud.get(name) for name in (scanners.field, *SCAN_FIELDS))
    scan = next((ids for ids in fields if ids is not None and (ids.any() or 0 in numbers)), None)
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
