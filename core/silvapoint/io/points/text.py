"""Read points from delimited text."""

import io
import warnings
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.points.ray_clouds import with_non_returns_withheld
from silvapoint.io.points.text_layout import (
    PADDING,
    SPACES,
    TextLayout,
    is_comment,
    is_number,
    sniff,
    split,
)
from silvapoint.io.units import Frame
from silvapoint.messages import warn

_SNIFFED_LINES, _LONGEST_LINE = 300, 2**16
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def _open(path: Path, skip: int = 0) -> TextIO:
    """The file as text with plain line ends, after its first ``skip`` lines."""
    stream = path.open(encoding="utf-8-sig", errors="replace")
    for _ in range(skip):
        stream.readline()
    return stream


def _point_rows(stream: TextIO, layout: TextLayout) -> tuple[TextIO, int | None]:
    """Go through an irregular file line by line, and name the first line that is not a point.

    Returns the lines that are points, and the number of points that the file declares.
    """
    rows, declared, width = io.StringIO(), layout.declared, len(layout.names)
    for number, line in enumerate(stream, layout.first_row + 1):
        cells = split(line, layout.separator)
        if is_comment(line) or not any(cells):
            continue
        if declared is not None and len(cells) == 1 and cells[0].isdecimal():
            declared += int(cells[0])  # PTS begins each scan with its count
            continue
        if len(cells) < width or any(cells[width:]):
            raise SilvapointError(
                f"It is cut short or damaged: line {number:,} has {len(cells)} values, "
                f"not {width}: '{line.strip()[:80]}'."
            )
        for cell in (cells[axis] for axis in layout.axes):
            if cell and not is_number(cell, layout.decimal):
                raise SilvapointError(
                    f"Line {number:,} has '{cell[:40]}' where a coordinate should be."
                )
        rows.write(line)
    rows.seek(0)
    return rows, declared


def _table(rows: TextIO, layout: TextLayout) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            rows,
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            decimal=layout.decimal,
            header=None,
            names=range(len(layout.names)),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "NA", "nan", "NaN", "NAN", "-nan"],
            dtype=dict.fromkeys(layout.axes, np.float64),
        )


def _field(column: pd.Series) -> np.ndarray:
    values = column.to_numpy() if len(column) else np.empty(0)
    if values.dtype.kind == "i" and holds_exactly(values, np.int32):
        return values.astype(np.int32)
    return values if values.dtype.kind in "biuf" else column.fillna("").to_numpy(str)


def read(path: Path) -> Cloud:
    with _open(path) as stream:
        start = islice(iter(lambda: stream.readline(_LONGEST_LINE), ""), _SNIFFED_LINES)
        layout = sniff(list(start), path.suffix.lower())
    declared = layout.declared
    try:
        with _open(path, layout.first_row) as stream:
            table = _table(stream, layout)
        regular = not table.iloc[:, -1].isna().any()  # pandas pads short rows silently
    except ValueError, pd.errors.ParserWarning:
        regular = False
    if not regular:
        with _open(path, layout.first_row) as stream:
            rows, declared = _point_rows(stream, layout)
        table = _table(rows, layout)
    if declared is not None and declared != len(table):
        raise SilvapointError(
            f"It is cut short or damaged: it says {declared:,} points, but holds {len(table):,}."
        )

    xyz = np.ascontiguousarray(table[layout.axes].to_numpy(np.float64))
    if not layout.has_names and len(layout.names) > 3 and _counts_rows(xyz[:, 0]):
        raise SilvapointError(
            "Its first column counts the rows, so it is not x. Add a header such as 'id x y z'."
        )
    stored: dict[str, np.ndarray] = {}
    for index, name in enumerate(layout.names):
        trailing = name == f"column_{index + 1}" and len(table) and table[index].isna().all()
        if index not in layout.axes and not trailing and name != PADDING:
            stored[f"{name}_{index + 1}" if name in stored else name] = _field(table[index])
    _warn_of_undecodable(path, stored)
    cloud = Cloud(xyz, stored, frame=Frame(None, layout.units[0], layout.units[2]))
    return with_non_returns_withheld(cloud)


def _counts_rows(values: np.ndarray) -> bool:
    """Whether ``values`` (N,) are row numbers, perhaps of rows that were filtered since."""
    steps = np.diff(values)
    return len(values) >= 100 and bool((steps >= 1).all() and (steps % 1 == 0).all())


def _warn_of_undecodable(path: Path, fields: dict[str, np.ndarray]) -> None:
    """Titles and comments may be in any encoding, since nothing of them is kept."""
    for name, values in fields.items():
        texts = np.append(values, name) if values.dtype.kind == "U" else np.array([name])
        if (np.char.find(texts, _REPLACEMENT) >= 0).any():
            warn(
                f"{path.name} is not UTF-8, so letters in its column '{name}' are replaced by "
                f"{_REPLACEMENT}. Save it as UTF-8 to keep them."
            )
