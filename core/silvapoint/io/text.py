"""Read points from delimited text."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.text_layout import SPACES, TextLayout, is_comment, sniff, split
from silvapoint.io.units import Frame

_SNIFFED_LINES = 300


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        yield from iter(lambda: stream.readline(2**16), "")


def _rows_to_skip(path: Path, layout: TextLayout) -> tuple[set[int], int | None]:
    """Go through an irregular file line by line, and name the first line that is not a point.

    Returns the lines that may be skipped, and the number of points that the file declares.
    """
    skipped, declared, width = set(), layout.declared, len(layout.names)
    for number, line in islice(enumerate(_lines(path)), layout.first_row, None):
        cells = split(line, layout.separator)
        if is_comment(line) or not any(cells):
            skipped.add(number)
        elif declared is not None and len(cells) == 1 and cells[0].isdecimal():
            declared += int(cells[0])  # PTS begins each scan with its count
            skipped.add(number)
        elif len(cells) < width or any(cells[width:]):
            raise SilvapointError(
                f"It is cut short or damaged: line {number + 1:,} has {len(cells)} values, "
                f"not {width}: '{line.strip()[:80]}'."
            )
        else:
            for cell in (cells[axis] for axis in layout.axes):
                try:
                    float(cell.replace(layout.decimal, ".") if cell not in ("", "NA") else "nan")
                except ValueError:
                    raise SilvapointError(
                        f"Line {number + 1:,} has '{cell[:40]}' where a coordinate should be."
                    ) from None
    return skipped, declared


def _table(path: Path, layout: TextLayout, skipped: set[int]) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            path,
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            decimal=layout.decimal,
            header=None,
            names=range(len(layout.names)),
            index_col=False,
            skiprows={*range(layout.first_row), *skipped},
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "NA", "nan", "NaN", "NAN", "-nan"],
            dtype=dict.fromkeys(layout.axes, np.float64),
            encoding="utf-8-sig",
            encoding_errors="replace",
        )


def _field(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    if values.dtype.kind == "i" and holds_exactly(values, np.int32):
        return values.astype(np.int32)
    return values if values.dtype.kind in "biuf" else column.fillna("").to_numpy(str)


def read(path: Path) -> Cloud:
    layout = sniff(list(islice(_lines(path), _SNIFFED_LINES)), path.suffix.lower())
    declared = layout.declared
    try:
        table = _table(path, layout, set())
        regular = not table.iloc[:, -1].isna().any()  # pandas pads short rows silently
    except (ValueError, pd.errors.ParserWarning):
        regular = False
    if not regular:
        skipped, declared = _rows_to_skip(path, layout)
        table = _table(path, layout, skipped)
    if declared is not None and declared != len(table):
        raise SilvapointError(
            f"It is cut short or damaged: it says {declared:,} points, but holds {len(table):,}."
        )

    xyz = np.ascontiguousarray(table[layout.axes].to_numpy(np.float64))
    if layout.names[0] == "x" and len(layout.names) > 3 and _counts_rows(xyz[:, 0]):
        raise SilvapointError(
            "Its first column counts the rows, so it is not x. Add a header such as 'id x y z'."
        )
    stored: dict[str, np.ndarray] = {}
    for index, name in enumerate(layout.names):
        trailing = name == f"column_{index + 1}" and table[index].isna().all()
        if index not in layout.axes and not trailing:
            stored[f"{name}_{index + 1}" if name in stored else name] = _field(table[index])
    return Cloud(xyz, stored, frame=Frame(None, layout.units[0], layout.units[2]))


def _counts_rows(values: np.ndarray) -> bool:
    return len(values) >= 100 and bool((np.diff(values) == 1).all())
