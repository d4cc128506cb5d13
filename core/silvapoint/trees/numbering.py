"""Take the trees from a field in which the user has numbered them."""

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.scans.cells import LoadedCells
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.thinning import Thinned
from silvapoint.terrain.boxes import intersection, sides
from silvapoint.trees.windows import CROWN_REACH
from silvapoint_models.geometry.grouping import rows_by_key

FOOT_HEIGHT = 2.0  # metres above the ground
WIDEST_FOOT = 1.5  # metres between two files' parts of one foot, which may have low branches


def _numbers_in(scan: LabelledScan, cells: LoadedCells, field: str) -> np.ndarray:
    """The number (M,) of each cell, or 0; where its points disagree, the highest."""
    given = np.zeros(len(cells.thinned) + 1, np.int32)  # the last is for points without a cell
    for cloud, rows in scan.pieces():
        numbers = np.nan_to_num(cloud.require(field))
        if len(odd := numbers[(numbers % 1 != 0) | (numbers >= 2**31)]):
            raise SilvapointError(f"The field '{field}' holds {odd[0]:g}, which is no tree number.")
        np.maximum.at(given, scan.rows_in(cells, rows), np.maximum(numbers, 0).astype(np.int32))
    return given[:-1]


def _feet(scan: Thinned, given: np.ndarray) -> dict[int, np.ndarray]:
    """Where (2,) each numbered tree stands, if ``given`` (M,) has any of it near the ground."""
    height = scan.xyz[:, 2] if scan.height is None else scan.height
    low = np.flatnonzero((given > 0) & (height < FOOT_HEIGHT))
    return {
        number: np.median(scan.xyz[low[rows], :2], axis=0)
        for number, rows in rows_by_key(given[low]).items()
    }


def _files_around(scan: LabelledScan) -> list[int]:
    if scan.core is None or scan.cores is None:
        return list(range(len(scan.all_sources)))
    gaps = [-sides(intersection(core, scan.core)).min() for core in scan.cores]
    return [index for index, gap in enumerate(gaps) if gap <= CROWN_REACH]


def given_trees(scan: LabelledScan, cells: LoadedCells, field: str) -> np.ndarray:
    """The user's tree number (M,) of each of the ``cells``, or 0.

    A number means the same tree in all files, unless one stands in two places. That shows that
    each file has its own numbering, and a tile then keeps to that.
    """
    given = np.zeros(len(cells.thinned), np.int32)
    feet: dict[int, np.ndarray] = {}
    files = _files_around(scan)
    for index in files:
        numbers = _numbers_in(scan.part(index), cells, field)
        np.maximum(given, numbers, out=given)
        for number, foot in _feet(cells.thinned, numbers).items() if len(files) > 1 else ():
            if np.linalg.norm(feet.setdefault(number, foot) - foot) <= WIDEST_FOOT:
                continue
            if scan.core is not None:
                return _numbers_in(scan, cells, field)
            raise SilvapointError(
                f"Tree {number} of the field '{field}' stands in different places in different "
                "files. Number the trees once for the whole plot, or measure the files one by one."
            )
    if scan.core is None and not given.any():
        raise SilvapointError(f"The field '{field}' has no tree number above 0.")
    return given
