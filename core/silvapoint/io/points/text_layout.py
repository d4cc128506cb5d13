"""Work out how a text file of points is laid out, from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from silvapoint.errors import SilvapointError
from silvapoint.io.units import METRES_PER
from silvapoint.messages import note

SPACES = " "
_STYLES = [(s, d) for d in ".," for s in (SPACES, "\t", ";", ",", "|")]
_NUMBER = {
    mark: re.compile(rf"[-+]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|nan|inf)|na", re.IGNORECASE)
    for mark in ".,"
}
_AXIS_NAMES = (
    ("x", "easting", "east", "e"),
    ("y", "northing", "north", "n"),
    ("z", "elevation", "elev", "altitude", "height", "h"),
)
_AXIS = re.compile(
    r"(?:(?:point|pos|position|coord)[ _.:]*)?([a-z]+?)(?:[ _.-]*coord\w*)?"
    r"(?:[ _(\[]+(m|cm|mm|ft|feet|us-ft)[)\]]?)?"
)
_UNNAMED = re.compile(r"(v|var|col|column|field|x)?[ _]?\d*", re.IGNORECASE)
_INDEX_HEADINGS = ("", "Unnamed: 0")  # of the row names that R and pandas write
PADDING = "_"  # the name of a column that only fills a place
PTS_FIELDS = {
    4: ["intensity"],
    6: ["red", "green", "blue"],
    7: ["intensity", "red", "green", "blue"],
}


@dataclass(frozen=True)
class TextLayout:
    separator: str
    decimal: str
    first_row: int  # lines before the first point
    names: list[str]
    axes: list[int]  # the columns of x, y and z
    units: list[float | None]  # metres per unit of x, y and z, where the header says
    declared: int | None  # a count of points on a line of its own
    has_names: bool = True  # or else the columns were told by their order


def split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == SPACES else line.rstrip("\r\n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    """Not a spreadsheet's error value, such as #N/A or #REF!, which stands for a broken point."""
    return bool(re.match(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))", line))


def is_number(cell: str, decimal: str) -> bool:
    return bool(_NUMBER[decimal].fullmatch(cell))


def _numbers(cells: list[str], decimal: str) -> int:
    return sum(is_number(cell, decimal) for cell in cells)


def _style(lines: list[str]) -> tuple[str, str] | None:
    """The separator and decimal mark under which the lines hold most numbers, if any do."""

    def fit(style: tuple[str, str]) -> tuple[float, bool]:
        rows = [split(line, style[0]) for line in lines if not is_comment(line)]
        counts = [(_numbers(row, style[1]), sum(map(bool, row))) for row in rows]
        # Tabs win a tie with spaces, because only they keep names with spaces and empty cells.
        return sum(n / filled for n, filled in counts if n >= 3), style[0] == "\t"

    best = max(_STYLES, key=fit)
    return best if fit(best)[0] else None


def _find_axes(names: list[str]) -> tuple[list[int], list[float | None]] | None:
    matches = [_AXIS.fullmatch(name.lower()) for name in names]
    words = [match[1] if match else None for match in matches]
    axes = [next((words.index(w) for w in known if w in words), -1) for known in _AXIS_NAMES]
    if -1 in axes:
        return None
    units = [(match[2] or "").replace("feet", "ft") for k in axes if (match := matches[k])]
    return axes, [METRES_PER.get(unit) for unit in units]


def _numbers_columns(names: list[str]) -> bool:
    """Whether a header says no more than V1, V2, V3 or the like."""
    return all(name in _INDEX_HEADINGS or _UNNAMED.fullmatch(name) for name in names)


def _is_pandas_header(row: list[str]) -> bool:
    """The columns of an array are headed 0, 1, 2, which reads like a point."""
    headings = row[1:] if row and row[0] in _INDEX_HEADINGS else row
    return len(headings) >= 3 and headings == [str(k) for k in range(len(headings))]


def _by_order(leading: list[str], width: int) -> list[str]:
    """Names for ``width`` columns in which x, y and z follow the ``leading`` ones."""
    names = [*leading, "x", "y", "z"]
    return names + [f"column_{k + 1}" for k in range(len(names), width)]


def _names_without_header(rows: list[list[str]], decimal: str, suffix: str) -> list[str]:
    """The names of as many columns as can be told from the ``rows``, which are equally wide."""
    whole = [all(cell.isdecimal() for cell in column) for column in zip(*rows, strict=True)]
    fractional = [any(decimal in cell for cell in column) for column in zip(*rows, strict=True)]
    if whole[:2] == [True, True] and fractional[2:5] == [True, True, True]:
        if whole[5:] != [True, True, True]:
            raise SilvapointError(
                "Its first two columns are whole numbers, so they may be a scan's row and column "
                "and not x and y. Add a header such as 'row column x y z' or 'x y z a b'."
            )
        note("The columns are read as FARO's: row, column, x, y, z, red, green and blue.")
        return ["row", "column", "x", "y", "z", *PTS_FIELDS[6]]
    return ["x", "y", "z", *(PTS_FIELDS.get(len(whole), []) if suffix == ".pts" else [])]


def _header(preamble: list[str], separator: str, width: int) -> list[str] | None:
    """The column names, from the lowest line above the points that has them."""
    unknown = None
    for line in reversed(preamble):
        bare = line.strip(" ").lstrip("#/ ")
        for mark in (separator, SPACES, ","):
            names = split(bare, mark)
            if mark == SPACES:  # "X (m)" is one name
                names = split(re.sub(r"\s+([(\[]\w{1,2}[)\]])", r"\1", bare), mark)
            if _find_axes(names[:width]) and (is_comment(line) or len(names) <= width + 1):
                if len(names) == width - 1 and line.startswith('"') and mark == SPACES:
                    return ["row", *names]  # R leaves its row names without a heading
                return names[:width] if is_comment(line) else names
        names = split(bare, separator)
        if unknown is None and not is_comment(line) and sum(map(bool, names)) >= max(3, width - 1):
            unknown = names
    if unknown and _numbers_columns(unknown):
        has_index = width > 3 and (unknown[0] in _INDEX_HEADINGS or len(unknown) == width - 1)
        return _by_order(["row"], width) if has_index else None
    if unknown and len(unknown) == width:
        raise SilvapointError(
            f"Its header does not say which columns are x, y and z: {', '.join(unknown)}. "
            "Name them x, y and z, or begin the line with # if it is a title."
        )
    return None


def _without_points(lines: list[str]) -> TextLayout:
    """The layout of an empty tile: a header, and perhaps a count of zero."""
    filled = [line.lstrip("#/ ") for line in lines if line.strip() not in ("", "0")]
    for separator in dict(_STYLES) if len(filled) == 1 else ():
        names = split(filled[0], separator)
        if found := _find_axes(names):
            return TextLayout(separator, ".", len(lines), names, *found, None)
    raise SilvapointError(
        "No row of x, y and z numbers was found in its first lines. Numbers must not have "
        "thousands separators."
    )


def sniff(lines: list[str], suffix: str) -> TextLayout:
    """The layout of a file that begins with ``lines``."""
    if any("\0" in line for line in lines):
        raise SilvapointError("It is not UTF-8 text. Save it as UTF-8 or plain text.")
    style = _style(lines)
    if style is None:
        return _without_points(lines)
    separator, decimal = style
    rows = [[] if is_comment(line) else split(line, separator) for line in lines]
    full = [row for row in rows if _numbers(row, decimal) >= 3]
    width = Counter(map(len, full)).most_common(1)[0][0]

    def is_point(row: list[str]) -> bool:
        # A damaged first row must count as a point, to be reported and not skipped.
        numbers = _numbers(row, decimal)
        starts_alike = _numbers(row[:1], decimal) == _numbers(full[-1][:1], decimal)
        return numbers >= 2 and (starts_alike or len(row) == width) and not _find_axes(row)

    first = next((k for k, row in enumerate(rows) if is_point(row)), None)
    if first is None:
        return _without_points(lines)
    counts = [row[0] for row in rows[:first] if sum(map(bool, row)) == 1 and row[0].isdecimal()]
    names = _header(lines[:first], separator, width)
    if names is None and not counts and len(full) > 1 and _is_pandas_header(rows[first]):
        note("The first row, which counts 0, 1, 2, is read as a header and not as a point.")
        first += 1
        names = _header(lines[:first], separator, width)
    if names and sum(map(bool, names)) < max(sum(map(bool, row)) for row in full) - 1:
        raise SilvapointError(
            f"Its header names {len(names)} columns, but its rows have {width}. If commas are "
            "both separator and decimal mark, save it with semicolons."
        )
    has_names = names is not None
    if names is None:
        points = [row for row in rows[first:] if len(row) == width and _numbers(row, decimal) >= 3]
        names = _names_without_header(points, decimal, suffix)
    names = [name or f"column_{k + 1}" for k, name in enumerate([*names, *[""] * width][:width])]
    axes, units = _find_axes(names) or ([0, 1, 2], [None, None, None])
    declared = int(counts[-1]) if counts else None
    return TextLayout(separator, decimal, first, names, axes, units, declared, has_names)
