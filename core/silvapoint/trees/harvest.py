"""Compare trees with measurements from the field, such as those of felled trees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from silvapoint.errors import SilvapointError
from silvapoint.io.tables import as_identifier, read_numbers, read_table
from silvapoint.trees.tables import Columns

FARTHEST_MATCH = 1.0  # metres
QUANTITIES = (
    "volume_m3",
    "stem_volume_m3",
    "branch_volume_m3",
    "volume_over_7cm_m3",
    "volume_over_10cm_m3",
    "dbh_m",
    "height_m",
    "crown_base_m",
    "biomass_kg",
)


@dataclass(frozen=True)
class Errors:
    """Of ours against the measured, in the quantity's unit."""

    trees: int
    mae: float
    rmse: float
    bias: float
    mae_share: float  # of the mean that was measured


def read_measured(path: Path, limit_column: str) -> Columns:
    """The columns that can be compared, and ``x`` and ``y`` or else ``tree_id``."""
    wanted = list(dict.fromkeys([*QUANTITIES, limit_column]))
    rows = read_table(path, *wanted, spelled=as_identifier)
    if not rows:
        raise SilvapointError(f"{path} has no rows under its headings.")
    keys = ["x", "y"] if {"x", "y"} <= rows[0].keys() else ["tree_id"]
    if keys[0] not in rows[0]:
        raise SilvapointError(f"{path} needs the columns x and y, or tree_id, to match the trees.")
    table = {name: read_numbers(path, rows, name) for name in keys + wanted if name in rows[0]}
    if "tree_id" in table:
        ids, counts = np.unique(table["tree_id"], return_counts=True, equal_nan=False)
        if counts.max() > 1:
            raise SilvapointError(f"{path} lists tree {ids[counts.argmax()]:g} more than once.")
    return table


def match(trees: Columns, measured: Columns, scale: np.ndarray) -> np.ndarray:
    """For each tree, its row of ``measured`` or -1. Each row goes to one tree at most."""
    if "tree_id" in measured:
        rows = {number: row for row, number in enumerate(measured["tree_id"])}
        return np.array([rows.get(number, -1) for number in trees["tree_id"]])
    ours, theirs = (np.column_stack([own["x"], own["y"]]) * scale[:2] for own in (trees, measured))
    placed = np.flatnonzero(np.isfinite(theirs).all(axis=1))
    pairs = KDTree(ours).sparse_distance_matrix(
        KDTree(theirs[placed]), FARTHEST_MATCH, output_type="ndarray"
    )
    matched, taken = np.full(len(ours), -1), set()
    for tree, row, _ in np.sort(pairs, order="v"):
        if matched[tree] < 0 and row not in taken and trees["status"][tree] == "ok":
            matched[tree] = placed[row]
            taken.add(row)
    return matched


def beside(trees: Columns, measured: Columns, scale: np.ndarray) -> Columns:
    """The measured quantities in the order of ``trees``, as ``measured_...``; NaN if unmatched."""
    rows = match(trees, measured, scale)
    return {
        f"measured_{name}": np.append(values, np.nan)[rows]
        for name, values in measured.items()
        if name not in ("x", "y", "tree_id")
    }


def errors_of(trees: Columns) -> dict[str, Errors]:
    """For each quantity that has a ``measured_`` column and at least one pair."""
    errors = {}
    for name, ours in trees.items():
        if (truth := trees.get(f"measured_{name}")) is not None:
            both = np.isfinite(ours - truth)
            if len(miss := (ours - truth)[both]):
                mae, rmse = float(np.abs(miss).mean()), float(np.sqrt(np.mean(miss**2)))
                share = mae / max(float(truth[both].mean()), 1e-9)
                errors[name] = Errors(len(miss), mae, rmse, float(miss.mean()), share)
    return errors
