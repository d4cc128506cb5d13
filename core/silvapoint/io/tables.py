"""Read the tables that people keep in spreadsheets.

A reader names the ``Column``s that it knows, takes those that it needs from the ``Table``, and ends
with ``report``, which tells the user how the table was understood.
"""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading
from silvapoint.io.names import tidy_name
from silvapoint.io.table_headings import Column
from silvapoint.io.table_numbers import decimal_marks, parse_number
from silvapoint.io.table_writer import without_formula_guard

if TYPE_CHECKING:
    import pandas as pd

LARGEST = 200_000_000  # bytes
MOST_CELLS = 50_000_000
MOST_COLUMNS = 2000
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 100
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_WINDOWS_CUBIC = "m\udcb3"  # m³ in Excel's plain CSV; in a unit it can mean nothing else
_SPARE_COLUMNS = 16  # rows may end in more separators than the headings do


class Table:
    """The R rows under a table's headings, as text.

    Attributes
    ----------
    headings
        One per column, "" where a column has none.
    cells
        (R, columns) text without outer spaces, indexed by each row's line in the file.
    """

    def __init__(
        self,
        path: Path,
        headings: list[str],
        cells: pd.DataFrame,
        separator: str,
        known: Sequence[Column],
        heading_line: int,
    ) -> None:
        self._heading_line = heading_line
        self.path, self.headings, self.cells = path, headings, cells
        self._separator, self._known = separator, known
        self._places: dict[str, int | None] = {}  # of the columns that were asked for, by name
        self._objections: dict[int, str] = {}  # to the columns at these places

    def __len__(self) -> int:
        return len(self.cells)

    def error(self, text: str) -> SilvapointError:
        """An error about the table, which also says why a likely column was not used."""
        return SilvapointError(" ".join([f"{self.path}: {text}", *self._doubts()]))

    def cell_error(self, column: Column, row: int, text: str) -> SilvapointError:
        return SilvapointError(
            f"{self.path}: Line {self.cells.index[row]:,}: '{self.text(column)[row][:40]}' in the "
            f"column '{self.heading(column)}' {text}."
        )

    def place(self, column: Column) -> int | None:
        """Where ``column`` is, counted from 0, or None. From then on it counts as used."""
        if column.name not in self._places:
            self._places[column.name] = self._find(column)
        return self._places[column.name]

    def _find(self, column: Column) -> int | None:
        places = []
        for place, heading in enumerate(self.headings):
            if (unit := column.unit_in(heading)) is None:
                continue
            if objection := column.objection_to(unit):
                self._objections[place] = objection
            else:
                places.append(place)
        if len(places) < 2:
            return places[0] if places else None
        documented = [p for p in places if self.headings[p].lower() == column.name.lower()]
        if len(documented) != 1:
            first, second = (self.headings[place] for place in places[:2])
            raise SilvapointError(
                f"{self.path}: The columns '{first}' and '{second}' both give {column.name}. "
                "Delete or rename one."
            )
        for place in set(places) - set(documented):
            self._objections[place] = f"gives {column.name} too. Delete or rename one of the two"
        return documented[0]

    def has(self, column: Column) -> bool:
        return self.place(column) is not None

    def _place_of_present(self, column: Column) -> int:
        place = self.place(column)
        if place is None:
            raise self.error(f"It has no column '{column.name}'.")
        return place

    def heading(self, column: Column) -> str:
        return self.headings[self._place_of_present(column)]

    def text_at(self, place: int) -> list[str]:
        cells = self.cells[place].tolist()
        lines = [self._heading_line, *self.cells.index]
        for line, cell in zip(lines, [self.headings[place], *cells], strict=True):
            if not cell.isascii() and (found := _NOT_UTF8.search(cell)):
                raise SilvapointError(f"{self.path}: {_not_utf8(line, cell[: found.start()])}")
        return [without_formula_guard(cell) for cell in cells]

    def text(self, column: Column) -> list[str]:
        return self.text_at(self._place_of_present(column))

    def unit(self, column: Column) -> float:
        """Metres, cubic metres or kilograms per unit of ``column``; NaN if it states none."""
        return column.units.get(column.unit_in(self.heading(column)) or "", np.nan)

    def coordinate_units(self, axes: Sequence[Column]) -> tuple[float, ...]:
        """The ``unit`` of x, y and any further ``axes``."""
        units = tuple(self.unit(axis) for axis in axes)
        if np.isnan(units[0]) != np.isnan(units[1]):
            raise self.error(
                f"Only one of '{self.heading(axes[0])}' and '{self.heading(axes[1])}' has a unit. "
                "Give both one."
            )
        return units

    def numbers(self, column: Column) -> np.ndarray:
        """The values (R,) in the table's unit, NaN where they are missing."""
        cells = self.text(column)
        marks = decimal_marks(cells) or self._decimal_marks()
        numbers = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                numbers[row] = parse_number(cell, marks)
            except ValueError as error:
                raise self.cell_error(column, row, str(error)) from None
        return numbers

    def _decimal_marks(self) -> set[str]:
        """Those of all measurements, or else the one that goes with the separator."""
        measurements = (
            cell
            for place, heading in enumerate(self.headings)
            if any(column.units and column.unit_in(heading) is not None for column in self._known)
            for cell in self.text_at(place)
        )
        return decimal_marks(measurements) or {"," if self._separator == ";" else "."}

    def identifiers(self, column: Column) -> np.ndarray:
        """As ``numbers``, for a column in which no number may come twice."""
        numbers = self.numbers(column)
        first_rows = np.unique(numbers, return_index=True, equal_nan=False)[1]
        if len(repeats := np.setdiff1d(np.arange(len(numbers)), first_rows)):
            raise self.cell_error(column, repeats[0], "is listed more than once. Keep one row")
        return numbers

    def _doubts(self) -> list[str]:
        """Why each column that looks like a wanted one was not used."""
        doubts = dict(self._objections)
        missing = [c for c in self._known if self._places.get(c.name, 0) is None]
        for place, heading in enumerate(self.headings):
            for column in missing:
                if place not in self._places.values() and column.resembles(heading):
                    doubts.setdefault(
                        place, f"is not understood. If it is {column.name}, call it so"
                    )
        return [
            f"The column '{self.headings[place]}' was ignored: it {doubt}."
            for place, doubt in sorted(doubts.items())
        ]

    def report(self, others: str = "Ignored") -> None:
        """Say which columns were used as what, and under the label ``others``, which remain."""
        used = {place: name for name, place in self._places.items() if place is not None}
        read = [
            name if self.headings[place] == name else f"'{self.headings[place]}' as {name}"
            for place, name in sorted(used.items())
        ]
        remaining = [
            f"'{heading}'"
            for place, heading in enumerate(self.headings)
            if heading and place not in used
        ]
        text = f"{self.path.name}: Read {', '.join(read)}."
        messages.note(f"{text} {others}: {', '.join(remaining)}." if remaining else text)
        for place, heading in enumerate(self.headings):
            # R and pandas number the rows in a first column without a heading.
            if place and not heading and any(self.cells[place]):
                messages.warn(
                    f"{self.path.name}: Column {place + 1} was ignored: it has no heading."
                )
        for doubt in self._doubts():
            messages.warn(f"{self.path.name}: {doubt}")


def read_table(path: Path, known: Sequence[Column], needs: str) -> Table:
    """The table under the row that has most headings of the ``known`` columns.

    ``needs`` completes the sentence "It needs ...", for a file that has none of them.
    """
    with reading(path):
        text = _text_of(path)
        header = _find_header(text, known)
        if header is None:
            raise SilvapointError(
                f"It needs {needs}, under headings separated by commas, semicolons or tabs."
            )
        separator, title_lines, headings = header
        cells = _cells(text, separator, title_lines, len(headings))
    return Table(path, headings, cells, separator, known, title_lines + 1)


def _text_of(path: Path) -> str:
    if path.stat().st_size > LARGEST:
        raise SilvapointError(f"It is over the limit for a table of {LARGEST // 10**6} MB.")
    # Bytes that are not UTF-8 are kept as they are, and refused only where they matter.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise SilvapointError(_not_utf8(1, ""))
    return text


def _not_utf8(line: int, before: str) -> str:
    place = f"after '{before[-20:]}'" if before else "at the start of a value"
    return (
        f"It is not UTF-8 text (line {line:,}, {place}). In Excel, save it as 'CSV UTF-8'; in "
        "other programs, choose the encoding UTF-8."
    )


def _find_header(text: str, known: Sequence[Column]) -> tuple[str, int, list[str]] | None:
    """The separator, the number of lines above the headings, and the headings."""
    header, best = None, (1, 0)
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text[: 2**20]), delimiter=separator, skipinitialspace=True)
        lines_above = 0
        with suppress(csv.Error):  # a cell too long for the csv module lies under the headings
            for row in islice(rows, _MOST_TITLE_ROWS + 1):
                headings = [
                    tidy_name(cell.replace(_WINDOWS_CUBIC, "m³")) for cell in row[:MOST_COLUMNS]
                ]
                named = [h for h in headings if len(h) < 100 and any(map(str.isalpha, h))]
                found = sum(any(c.unit_in(h) is not None for h in named) for c in known)
                if (found, len(named)) > best:
                    header, best = (separator, lines_above, headings), (found, len(named))
                lines_above = rows.line_num
    return header


def _require_whole_rows(
    text: str, first_lines: np.ndarray, spans: np.ndarray, separator: str, width: int
) -> None:
    """Refuse a row over several lines that each look like a row, as between two ditto marks."""
    lines = text.split("\n") if len(first_lines) and width > 1 else []
    for first, span in zip(first_lines, spans, strict=True):
        spanned = lines[first - 1 : first - 1 + span]
        is_wkt = "((" in "".join(spanned)
        if spanned and not is_wkt and all(line.count(separator) >= width - 1 for line in spanned):
            raise SilvapointError(
                f"A quotation mark on line {first:,} joins it to line {first + span - 1:,}. Write "
                "out ditto marks, and delete a quotation mark that is not closed."
            )


def _cells(text: str, separator: str, title_lines: int, width: int) -> pd.DataFrame:
    """The rows under the headings that are not empty, indexed by their first line."""
    import pandas as pd

    if text.count("\n") * (width + _SPARE_COLUMNS) > MOST_CELLS or width == MOST_COLUMNS:
        raise SilvapointError(
            f"It is over the limit for a table of {MOST_CELLS // 10**6} million cells or "
            f"{MOST_COLUMNS:,} columns."
        )
    # Titles are blanked and not cut off, so that pandas counts lines as the file does.
    text = "\n" * title_lines + text.split("\n", title_lines)[-1]
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width + _SPARE_COLUMNS),
            dtype=object,
            encoding_errors="surrogatepass",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise SilvapointError(
            f"Its rows do not fit its headings ({cause}). Look for a quotation mark that is not "
            f"closed, or for text that has a {separator!r} and is not in quotation marks."
        ) from None
    values = cells.to_numpy()
    lines = np.array([1 + "".join(row).count("\n") for row in values.tolist()])
    filled = values != ""
    values = values.copy()
    values[filled] = [cell.strip() for cell in values[filled]]
    first_lines = np.cumsum(lines) - lines + 1
    _require_whole_rows(text, first_lines[lines > 1], lines[lines > 1], separator, width)
    filled = values != ""
    # Files that were joined end to end repeat their headings.
    kept = filled.any(axis=1) & (values != values[title_lines]).any(axis=1)
    if len(overlong := first_lines[filled[:, width:].any(axis=1)]):
        raise SilvapointError(
            f"Line {overlong[0]:,} has more values than there are headings. Add the heading, or "
            f"put quotation marks round a value that has a {separator!r} in it."
        )
    return pd.DataFrame(values[kept, :width], first_lines[kept], dtype=object)
