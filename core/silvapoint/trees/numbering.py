"""Take the trees from a field in which the user has numbered them."""

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.scans.cells import LoadedCells
from silvapoint.scans.labelled import LabelledScan
from silvapoint.terrain.boxes import box_of, intersection, sides
from silvapoint.trees.windows import CROWN_REACH
from silvapoint_models.geometry.grouping import rows_by_key

WIDEST_SEAM = 0.5  # metres between the parts of one tree in two tiles


def _numbers_in(scan: LabelledScan, cells: LoadedCells, field: str) -> np.ndarray:
    """The number (M,) of each cell, or 0; where its points disagree, the highest."""
    given = np.zeros(len(cells.thinned) + 1, np.int32)  # the last is for points without a cell
    for cloud, rows in scan.pieces():
        numbers = np.nan_to_num(cloud.require(field))
        if len(odd := numbers[(numbers % 1 != 0) | (numbers >= 2**31)]):
            raise SilvapointError(f"The field '{field}' holds {odd[0]:g}, which is no tree number.")
        np.maximum.at(given, scan.rows_in(cells, rows), np.maximum(numbers, 0).astype(np.int32))
    return given[:-1]


def given_trees(scan: LabelledScan, cells: LoadedCells, field: str) -> np.ndarray:
    """The user's tree number (M,) of each of the ``cells``, or 0.

    Tiles may each count from 1, so a tree goes on in the next tile only where the same number
    lies right beside it.
    """
    given, xyz = _numbers_in(scan, cells, field), cells.thinned.xyz
    if scan.core is None or scan.cores is None:
        if not given.any():
            raise SilvapointError(f"The field '{field}' has no tree number above 0.")
        return given
    boxes = {number: box_of(xyz[rows]) for number, rows in rows_by_key(given).items() if number}
    for index, core in enumerate(scan.cores):
        if index == scan.chosen or sides(intersection(core, scan.core)).min() < -CROWN_REACH:
            continue
        for number, rows in rows_by_key(_numbers_in(scan.part(index), cells, field)).items():
            if number not in boxes:
                continue
            if sides(intersection(boxes[number], box_of(xyz[rows]))).min() > -WIDEST_SEAM:
                given[rows[given[rows] == 0]] = number
    return given
