"""Write points as delimited text."""

import re
from typing import BinaryIO

import numpy as np

from silvapoint.io.cloud import Cloud, decimals_used, find_name, flat_columns
from silvapoint.io.field_names import names_in_file, printable
from silvapoint.io.points.colours import CHANNELS, colour_fields, with_8_bit_colours
from silvapoint.io.points.text_layout import PADDING
from silvapoint.io.table_writer import write_csv
from silvapoint.io.units import Frame, unit_name
from silvapoint.messages import note, warn

Columns = list[tuple[str, np.ndarray]]
# For PTS columns that the cloud has no values for: the middle of each range.
_PTS_FILLERS = {"intensity": 0.0, **dict.fromkeys(CHANNELS, 128)}


def _word(name: str) -> str:
    return re.sub(r'[\s"]', "_", printable(name))


def _pts_columns(fields: dict[str, np.ndarray], count: int) -> tuple[Columns, bool]:
    """The columns after x, y and z, and whether they are only those that PTS defines.

    Programs tell PTS columns by their place, so no other field may stand in the first seven.
    """
    names = {"intensity": find_name(fields, "intensity"), **colour_fields(fields)}
    others = [(name, values) for name, values in fields.items() if name not in names.values()]
    columns = []
    for standard, filler in _PTS_FILLERS.items():
        if name := names.get(standard):
            columns.append((name, fields[name]))
        elif others or (standard == "intensity" and fields):
            columns.append((PADDING, np.full(count, filler)))
    if others and columns[0][1].dtype.kind in "iu":
        # CloudCompare would take whole numbers that begin below 256 for the red.
        columns[0] = (columns[0][0], columns[0][1].astype(np.float64))
    return columns + others, not others


def _unit_suffixes(frame: Frame) -> list[str]:
    """For the headings of x, y and z. Without them, the next reader would assume metres."""
    names = [unit_name(unit) for unit in frame.axis_units]
    if not all(names):
        warn(f"Text cannot name the unit of {frame.axis_units[0]:g} m. Write .laz or .ply.")
    return ["", "", ""] if frame.is_metric or not all(names) else [f"_{name}" for name in names]


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
    import pandas as pd

    xyz = np.round(cloud.xyz, decimals_used(cloud.xyz, 9))
    fields = flat_columns(cloud.fields)
    names = names_in_file(fields, printable if suffix == ".csv" else _word, [*"xyz", PADDING])
    fields = {names[name]: values for name, values in fields.items()}
    axes = [axis + unit for axis, unit in zip("xyz", _unit_suffixes(cloud.frame), strict=True)]
    if suffix == ".csv":
        write_csv(stream, dict(zip(axes, xyz.T, strict=True)) | fields)
        return
    fields = with_8_bit_colours(fields)
    columns, is_standard = list(fields.items()), False
    if suffix == ".pts":
        stream.write(b"%d\n" % len(cloud))
        columns, is_standard = _pts_columns(fields, len(cloud))
        if not is_standard:
            note(
                "PTS has no place for labels, so they follow its seven columns. CloudCompare reads "
                "them, but some programs refuse such a file. LAZ and PLY have no such limit."
            )
    if not (is_standard and len(cloud) and cloud.frame.is_metric):
        # CloudCompare's header, which it reads back as field names.
        headings = [*map(str.capitalize, axes), *(name for name, _ in columns)]
        stream.write(f"//{' '.join(headings)}\n".encode())
    table = pd.DataFrame(dict(enumerate([*xyz.T, *(values for _, values in columns)])), copy=False)
    table.replace("", np.nan).to_csv(
        stream, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n"
    )
