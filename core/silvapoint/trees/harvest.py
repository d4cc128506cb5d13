"""Compare trees with measurements from the field, such as those of felled trees.

Trees are matched one to one by position, greedily from the closest pair, or else by their numbers.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from silvapoint import messages
from silvapoint.io.table_headings import LENGTH, MASS, VOLUME, Column, X, Y, coordinates_in_metres
from silvapoint.io.tables import Table, read_table
from silvapoint.trees.tables import Columns

MAX_MATCH_DISTANCE = 1.0  # metres
TREE_ID = Column("tree_id", "tree id, tree, tree no, tree nr, tree num, tree number, id")
# Signs of a stem map in another form than x and y, beside those of the two axes.
_OTHER_POSITION = Column(
    "position",
    "",
    hints="az azi azimut azimuth bearing dist distance coordinates geometry gps utm wkt",
)


def _volume_over(name: str) -> Column:
    return Column(name, name.removesuffix("_m3"), VOLUME, needs_unit=True)


QUANTITIES = (
    Column(
        "volume_m3",
        "volume, vol, v, total volume, tree volume",
        VOLUME,
        needs_unit=True,
        hints="volume vol",
    ),
    Column("stem_volume_m3", "stem volume, stem vol, trunk volume", VOLUME, needs_unit=True),
    Column("branch_volume_m3", "branch volume, branch vol", VOLUME, needs_unit=True),
    _volume_over("volume_over_7cm_m3"),
    _volume_over("volume_over_10cm_m3"),
    Column(
        "dbh_m",
        "dbh, d b h, diameter, diam, dia, diameter at breast height, d1.3, d130, bhd, dap, dhp",
        LENGTH,
        needs_unit=True,
        hints="dbh diameter diam girth gbh circumference",
    ),
    Column(
        "height_m",
        "height, ht, h, tree height, total height",
        LENGTH,
        needs_unit=True,
        hints="height ht",
    ),
    Column(
        "crown_base_m",
        "crown base, crown base height, height to crown base, height to live crown",
        LENGTH,
        needs_unit=True,
        hints="cbh hcb",
    ),
    Column(
        "biomass_kg",
        "biomass, agb, aboveground biomass, total biomass, dry biomass, dry mass, dry weight",
        MASS,
        needs_unit=True,
        hints="biomass agb mass weight",
    ),
)


@dataclass(frozen=True)
class Errors:
    """Of the estimates against the field measurements, in the quantity's unit."""

    trees: int
    mae: float
    rmse: float
    bias: float
    relative_mae: float  # over the mean that was measured


def read_measured(path: Path, limit_column: str) -> Columns:
    """The R trees of a field sheet.

    Returns the quantities (R,) that can be compared, in our names and units, and what to match
    by: ``x`` and ``y`` (R,) with their ``metres_per_unit`` (2,), NaN for the cloud's unit, or if
    the sheet has no positions, ``tree_id`` (R,).
    """
    wanted = {column.name: column for column in (*QUANTITIES, _volume_over(limit_column))}
    needs = "a column such as 'DBH (cm)', 'Height (m)' or 'Volume (m3)'"
    table = read_table(path, [X, Y, TREE_ID, *wanted.values()], needs)
    present = [column for column in wanted.values() if table.has(column)]
    if not present:
        raise table.error(f"It needs {needs}.")
    if not len(table):
        raise table.error("It has no rows under its headings.")
    # Field tags are seldom our numbers, so they never stand in for positions that are unusable.
    position_heading = next(filter(_is_position_heading, table.headings), None)
    measured = _positions(table, position_heading) if position_heading else _tree_numbers(table)
    for column in present:
        values = table.numbers(column)
        if len(negative := np.flatnonzero(values < 0)):
            raise table.cell_error(column, negative[0], "is below 0. Leave a missing value empty")
        measured[column.name] = values * table.unit(column)
    table.report()
    return measured


def _positions(table: Table, position_heading: str) -> Columns:
    if not (table.has(X) and table.has(Y)):
        raise table.error(
            f"It has the column '{position_heading}', but not both x and y in the cloud's "
            "coordinate system. Add those, or to match by tree_id, delete the columns of positions."
        )
    x, y = table.numbers(X), table.numbers(Y)
    if len(lines := table.cells.index[np.isnan(x + y)]):
        messages.warn(
            f"{table.path.name}: Rows without a position match no tree: {len(lines):,} of "
            f"{len(table):,}, the first on line {lines[0]:,}."
        )
    return {"x": x, "y": y, "metres_per_unit": np.array(table.coordinate_units([X, Y]))}


def _is_position_heading(heading: str) -> bool:
    if re.search("crown|dbh|diam", heading.lower()):  # these are measured towards the east too
        return False
    columns = (X, Y, _OTHER_POSITION)
    return any(
        column.resembles(heading) or column.unit_in(heading) is not None for column in columns
    )


def _tree_numbers(table: Table) -> Columns:
    if not table.has(TREE_ID):
        raise table.error(
            "It needs the columns x and y, or a tree_id with the numbers of trees.csv, to match "
            "the trees."
        )
    numbers = table.identifiers(TREE_ID)
    heading = table.heading(TREE_ID)
    report = messages.note if re.fullmatch(r"tree[ _]?id", heading.lower()) else messages.warn
    report(
        f"{table.path.name}: Without x and y, '{heading}' is taken to be the tree_id of trees.csv. "
        "Numbers from the field match only if the cloud has them as its 'tree_field'."
    )
    return {"tree_id": numbers}


def match(trees: Columns, measured: Columns, scale: np.ndarray) -> np.ndarray:
    """For each tree, its row of ``measured`` or -1. Each row goes to one tree at most.

    The cloud's units are ``scale`` (3,) metres.
    """
    if "x" not in measured:
        rows = {number: row for row, number in enumerate(measured["tree_id"])}
        return np.array([rows.get(number, -1) for number in trees["tree_id"]])
    tree_xy = np.column_stack([trees["x"], trees["y"]]) * scale[:2]
    field_xy = coordinates_in_metres(
        np.column_stack([measured["x"], measured["y"]]), measured["metres_per_unit"], scale[:2]
    )
    placed = np.flatnonzero(np.isfinite(field_xy).all(axis=1))
    pairs = KDTree(tree_xy).sparse_distance_matrix(
        KDTree(field_xy[placed]), MAX_MATCH_DISTANCE, output_type="ndarray"
    )
    matched = np.full(len(tree_xy), -1)
    used_rows = set()
    for tree, row, _ in np.sort(pairs, order="v"):  # by distance
        if matched[tree] < 0 and row not in used_rows and trees["status"][tree] == "ok":
            matched[tree] = placed[row]
            used_rows.add(row)
    return matched


def beside(trees: Columns, measured: Columns, scale: np.ndarray) -> Columns:
    """The measured quantities in the order of ``trees``, as ``measured_...``; NaN if unmatched."""
    rows = match(trees, measured, scale)
    return {
        f"measured_{name}": np.append(values, np.nan)[rows]
        for name, values in measured.items()
        if name not in ("x", "y", "metres_per_unit", "tree_id")
    }


def _errors(estimated: np.ndarray, measured: np.ndarray) -> Errors:
    residual = estimated - measured
    mae = float(np.abs(residual).mean())
    return Errors(
        trees=len(residual),
        mae=mae,
        rmse=float(np.sqrt(np.mean(residual**2))),
        bias=float(residual.mean()),
        relative_mae=mae / max(float(measured.mean()), 1e-9),
    )


def errors_of(trees: Columns) -> dict[str, Errors]:
    """For each quantity that has a ``measured_`` column and at least one pair."""
    errors = {}
    for name, estimated in trees.items():
        measured = trees.get(f"measured_{name}")
        if measured is None:
            continue
        paired = np.isfinite(estimated - measured)
        if paired.any():
            errors[name] = _errors(estimated[paired], measured[paired])
    return errors
