"""Write points as delimited text."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from silvapoint.io.cloud import Cloud, find_name
from silvapoint.io.field_names import names_in_file, printable
from silvapoint.io.points.chunks import ChunkedCloud, Chunks, Columns, WriteOptions, chunked
from silvapoint.io.points.colours import CHANNELS, colour_fields, with_8_bit_colours
from silvapoint.io.points.scanner_columns import with_scanner_columns
from silvapoint.io.points.text_layout import PADDING
from silvapoint.io.table_writer import is_text, write_csv_header, write_csv_rows
from silvapoint.io.units import Frame, unit_name
from silvapoint.messages import note, warn

_NamedColumns = list[tuple[str, Chunks]]  # padding columns share a name
# For PTS columns that the cloud has no values for: the middle of each range.
_PTS_FILLERS = {"intensity": 0.0, **dict.fromkeys(CHANNELS, 128)}


def _word(name: str) -> str:
    return re.sub(r'[\s"]', "_", printable(name))


def _pts_columns(cloud: ChunkedCloud, fields: Columns) -> tuple[_NamedColumns, bool]:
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
            columns.append((PADDING, cloud.constant(filler)))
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


def _rounded_rows(cloud: ChunkedCloud, columns: Iterable[Chunks]) -> Iterator[list[np.ndarray]]:
    """For each chunk x, y and z without surplus digits, and then ``columns``."""
    decimals = cloud.decimals_used(9)
    for xyz, values in cloud.chunks_of(columns):
        yield [*np.round(xyz, decimals).T, *values]


def _write_commas(stream: BinaryIO, cloud: ChunkedCloud, axes: list[str], fields: Columns) -> None:
    texts = (values for chunks in fields.values() if is_text(chunks.dtype) for values in chunks)
    write_csv_header(stream, [*axes, *fields], texts)
    for columns in _rounded_rows(cloud, fields.values()):
        write_csv_rows(stream, columns)


def _write_spaces(
    stream: BinaryIO, cloud: ChunkedCloud, axes: list[str], fields: Columns, is_pts: bool
) -> None:
    import pandas as pd

    fields = with_8_bit_colours(fields)
    columns, is_standard = list(fields.items()), False
    if is_pts:
        stream.write(b"%d\n" % len(cloud))
        columns, is_standard = _pts_columns(cloud, fields)
        if not is_standard:
            note(
                "PTS has no place for labels, so they follow its seven columns. CloudCompare reads "
                "them, but some programs refuse such a file. LAZ and PLY have no such limit."
            )
    if not (is_standard and len(cloud) and cloud.frame.is_metric):
        # CloudCompare's header, which it reads back as field names.
        headings = [*map(str.capitalize, axes), *(name for name, _ in columns)]
        stream.write(f"//{' '.join(headings)}\n".encode())
    for values in _rounded_rows(cloud, [chunks for _, chunks in columns]):
        table = pd.DataFrame(dict(enumerate(values)), copy=False)
        table.replace("", np.nan).to_csv(
            stream, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n"
        )


def write(stream: BinaryIO, pieces: Iterable[Cloud], options: WriteOptions) -> None:
    with chunked(map(with_scanner_columns, pieces), options.spool_folder) as cloud:
        axes = [axis + unit for axis, unit in zip("xyz", _unit_suffixes(cloud.frame), strict=True)]
        spell = printable if options.suffix == ".csv" else _word
        names = names_in_file(cloud.columns, spell, [*"xyz", *axes, PADDING])
        fields = {names[name]: chunks for name, chunks in cloud.columns.items()}
        if options.suffix == ".csv":
            _write_commas(stream, cloud, axes, fields)
        else:
            _write_spaces(stream, cloud, axes, fields, is_pts=options.suffix == ".pts")
