"""Read points from delimited text."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.concatenation import Dtypes
from silvapoint.io.points.pieces import FilePiece, count_lines, points_per_piece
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
_MOST_LINES_IN_CELL = 1000
_FEWEST_COUNTED_ROWS = 100  # fewer rising whole numbers may be coordinates
_BYTES_PER_CHARACTER = 12  # as lines, as one string, in a StringIO and in the parser
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def _open(path: Path, skip: int = 0) -> TextIO:
    """The file as text with plain line ends, after its first ``skip`` lines."""
    stream = path.open(encoding="utf-8-sig", errors="replace")
    for _ in range(skip):
        stream.readline()
    return stream


def _point_rows(stream: TextIO, layout: TextLayout, skipped: int) -> tuple[TextIO, int]:
    """Go through irregular text line by line, and name the first line that is not a point.

    ``skipped`` lines of the file come before it. Returns the lines that are points, and the
    number of points that lines among them declare.
    """
    rows, declared, width = io.StringIO(), 0, len(layout.names)
    for number, line in enumerate(stream, skipped + 1):
        cells = split(line, layout.separator)
        if is_comment(line) or not any(cells):
            continue
        if layout.declared is not None and len(cells) == 1 and cells[0].isdecimal():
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


def _table(rows: TextIO, layout: TextLayout, text_columns: list[int]) -> pd.DataFrame:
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
            dtype=dict.fromkeys(layout.axes, np.float64) | dict.fromkeys(text_columns, str),
        )


def _field(column: pd.Series) -> np.ndarray:
    values = column.to_numpy() if len(column) else np.empty(0)
    if values.dtype.kind == "i" and holds_exactly(values, np.int32):
        return values.astype(np.int32)
    return values if values.dtype.kind in "biuf" else column.fillna("").to_numpy(str)


def _parse(
    stream: TextIO, layout: TextLayout, skipped: int, text_columns: list[int]
) -> tuple[pd.DataFrame, int]:
    """The points in the rest of ``stream``, and the number that lines among them declare."""
    start = stream.tell()
    with suppress(ValueError, pd.errors.ParserWarning):
        table = _table(stream, layout, text_columns)
        if not table.iloc[:, -1].isna().any():  # pandas pads short rows silently
            return table, 0
    stream.seek(start)
    rows, declared = _point_rows(stream, layout, skipped)
    return _table(rows, layout, text_columns), declared


def _blocks(stream: TextIO, skipped: int, step: int) -> Iterator[tuple[TextIO, int]]:
    """The rest of ``stream``, ``step`` lines at a time, each with the count of lines before it."""
    while True:
        lines = list(islice(stream, step))
        text, count = "".join(lines), len(lines)
        del lines
        # A quoted cell may span lines, and must stay in one block.
        quotes = text.count('"')
        while quotes % 2 and count < step + _MOST_LINES_IN_CELL and (line := stream.readline()):
            text, count, quotes = text + line, count + 1, quotes + line.count('"')
        yield io.StringIO(text), skipped
        skipped += count
        if count < step:
            return


def _field_names(layout: TextLayout) -> dict[int, str]:
    """By the index of each column that is a field."""
    names: dict[int, str] = {}
    for index, name in enumerate(layout.names):
        if index not in layout.axes and name != PADDING:
            names[index] = f"{name}_{index + 1}" if name in names.values() else name
    return names


def _as_cloud(table: pd.DataFrame, layout: TextLayout) -> Cloud:
    stored = {}
    for index, name in _field_names(layout).items():
        # A separator at the end of each line leaves a column without a name or values.
        is_blank = name == f"column_{index + 1}" and len(table) and table[index].isna().all()
        if not is_blank:
            stored[name] = _field(table[index])
    xyz = np.ascontiguousarray(table[layout.axes].to_numpy(np.float64))
    return Cloud(xyz, stored, frame=Frame(None, layout.units[0], layout.units[2]))


def count_at_most(path: Path) -> int:
    return count_lines(path)


def read_pieces(path: Path, size: int | None, dtypes: Dtypes | None = None) -> Iterator[FilePiece]:
    """``dtypes`` from an earlier pass keep text as it is in a piece where it looks like numbers."""
    with _open(path) as stream:
        start = list(islice(iter(lambda: stream.readline(_LONGEST_LINE), ""), _SNIFFED_LINES))
    layout = sniff(start, path.suffix.lower())
    texts = {name for name, dtype in (dtypes or {}).items() if dtype.kind == "U"}
    text_columns = [index for index, name in _field_names(layout).items() if name in texts]
    step = points_per_piece(size, _BYTES_PER_CHARACTER * max(map(len, start)))

    count, declared, last_x = 0, layout.declared or 0, np.empty(0)
    may_count_rows = not layout.has_names and len(layout.names) > 3
    with _open(path, layout.first_row) as stream:
        whole = [(stream, layout.first_row)]
        for block, skipped in whole if size is None else _blocks(stream, layout.first_row, step):
            table, more_declared = _parse(block, layout, skipped, text_columns)
            cloud = _as_cloud(table, layout)
            count, declared = count + len(cloud), declared + more_declared
            if may_count_rows:
                x = np.append(last_x, cloud.xyz[:, 0])
                may_count_rows, last_x = _counts_rows(x), x[-1:]
            _warn_of_undecodable(path, cloud.stored)
            yield FilePiece(cloud)
    if layout.declared is not None and declared != count:
        raise SilvapointError(
            f"It is cut short or damaged: it says {declared:,} points, but holds {count:,}."
        )
    if may_count_rows and count >= _FEWEST_COUNTED_ROWS:
        raise SilvapointError(
            "Its first column counts the rows, so it is not x. Add a header such as 'id x y z'."
        )


def _counts_rows(values: np.ndarray) -> bool:
    """Whether ``values`` (N,) may be row numbers, perhaps of rows that were filtered since."""
    steps = np.diff(values)
    return bool((steps >= 1).all() and (steps % 1 == 0).all())


def _warn_of_undecodable(path: Path, fields: Mapping[str, np.ndarray]) -> None:
    """Titles and comments may be in any encoding, since nothing of them is kept."""
    for name, values in fields.items():
        texts = np.append(values, name) if values.dtype.kind == "U" else np.array([name])
        if (np.char.find(texts, _REPLACEMENT) >= 0).any():
            warn(
                f"{path.name} is not UTF-8, so letters in its column '{name}' are replaced by "
                f"{_REPLACEMENT}. Save it as UTF-8 to keep them."
            )
