"""Read numbers as they are typed in any country."""

import math
import re
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014", "."}
# 1,250 and 1.250 are 1250 in one country and 1.25 in the next.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_NUMBER = re.compile(
    r"""(?P<sign>[+-]?)
    (?P<whole>\d* | [1-9]\d{0,2} (?P<grouping>[.,'\u2019\s]) \d{3} (?:(?P=grouping)\d{3})*)
    (?: (?!(?P=grouping)) (?P<mark>[.,]) (?P<fraction>\d*) )?
    (?P<exponent>[eE][+-]?\d+)?""",
    re.VERBOSE,
)


def _plain(cell: str) -> str:
    return cell.replace("\u2212", "-")  # the typographic minus


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Which of "." and "," the ``cells`` use where it can only be the decimal mark."""
    numbers = (
        _NUMBER.fullmatch(cell) for cell in map(_plain, cells) if not _AMBIGUOUS.fullmatch(cell)
    )
    return {number["mark"] for number in numbers if number and number["fraction"]}


def parse_number(cell: str, marks: set[str]) -> float:
    """The number in ``cell``, or NaN if that is missing. ``marks`` are the decimal marks near it.

    Raises a ``ValueError`` whose text goes on from the cell's, as in "is not a number".
    """
    if cell.casefold() in _MISSING:
        return math.nan
    cell = _plain(cell)
    if (ambiguous := _AMBIGUOUS.fullmatch(cell)) and marks != {ambiguous[1]}:
        thousands = cell.replace(ambiguous[1], "")
        raise ValueError(
            f"could be {thousands} or {float(cell.replace(',', '.')):g}. Write {thousands} without "
            f"a thousands separator, or {cell}0 if it has decimals"
        )
    number = _NUMBER.fullmatch(cell)
    if number and (number["whole"] or number["fraction"]):
        whole = re.sub(r"\D", "", number["whole"])
        value = float(
            f"{number['sign']}{whole}.{number['fraction'] or 0}{number['exponent'] or ''}"
        )
        if math.isfinite(value):
            return value
    raise ValueError("is not a number. Correct it, or leave the cell empty")
