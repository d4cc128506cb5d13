"""Write tables as CSV that both spreadsheets and programs read."""

import codecs
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TEXT_KINDS = "OSTU"  # NumPy's objects, bytes and two kinds of string
_ROWS_AT_ONCE = 20_000


def _with_formula_guard(cell: object) -> object:
    """``cell`` in a form that a spreadsheet will not run as a formula."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def without_formula_guard(cell: str) -> str:
    """The text that ``write_csv`` wrote as ``cell``."""
    return cell[1:] if cell.startswith("'") and cell.startswith(_FORMULA_STARTS, 1) else cell


def _cells(values: np.ndarray) -> list[object]:
    if is_text(values.dtype):
        return [_with_formula_guard(cell) for cell in values.tolist()]
    # Python's floats are doubles, and would write a float32 of 0.1 as 0.10000000149011612.
    is_short_float = values.dtype.kind == "f" and values.itemsize < 8
    return (values.astype(str) if is_short_float else values).tolist()


def _write_rows(stream: BinaryIO, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    # Only the bytes of a file name that is not valid text need an escape.
    stream.write(text.getvalue().encode(errors="backslashreplace"))


def is_text(dtype: np.dtype) -> bool:
    return dtype.kind in _TEXT_KINDS


def write_csv_header(stream: BinaryIO, names: Sequence[str], texts: Iterable[np.ndarray]) -> None:
    """Begin a table whose columns of text hold the cells in ``texts``.

    Excel shows accents only after a byte-order mark, which some programs take for part of the
    first heading. It is therefore written only if there is more than ASCII.
    """
    cells = chain(names, chain.from_iterable(texts))
    if not all(cell.isascii() for cell in cells if isinstance(cell, str | bytes)):
        stream.write(codecs.BOM_UTF8)
    _write_rows(stream, [[_with_formula_guard(name) for name in names]])


def write_csv_rows(stream: BinaryIO, columns: Sequence[np.ndarray]) -> None:
    for start in range(0, max(map(len, columns), default=0), _ROWS_AT_ONCE):
        parts = (_cells(values[start : start + _ROWS_AT_ONCE]) for values in columns)
        _write_rows(stream, zip(*parts, strict=True))


def write_csv(stream: BinaryIO, columns: Mapping[str, np.ndarray]) -> None:
    """Write ``columns``, each (N,), with commas, in UTF-8. Text stays text."""
    arrays = [np.asarray(values) for values in columns.values()]
    write_csv_header(stream, list(columns), (values for values in arrays if is_text(values.dtype)))
    write_csv_rows(stream, arrays)


def write_table(path: Path, columns: Mapping[str, np.ndarray], decimals: int = 6) -> None:
    """As ``write_csv``, to a file and with numbers rounded to ``decimals``."""
    rounded = {
        name: values.round(decimals) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
    with path.open("wb") as stream:
        write_csv(stream, rounded)
