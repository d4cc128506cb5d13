"""Read small tables that people keep in spreadsheets."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.files import errors_prefixed_with

LARGEST = 200_000_000  # bytes


def as_identifier(heading: str) -> str:
    """A heading such as "Volume (m³)" or "X [m]" as ``volume_m3`` or ``x``."""
    words = "_".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKC", heading).lower()))
    return re.sub(r"^([xyz])_m$", r"\1", re.sub(r"^(scan|tree)(id)?$", r"\1_id", words))


def read_table(
    path: Path, key: str, *others: str, spelled: Callable[[str], str] = str.lower
) -> list[dict[str, str]]:
    """The rows under the header that has the column ``key``, or one of the ``others``.

    Column names are ``spelled`` in one way.
    """
    with errors_prefixed_with(path):
        try:
            if path.stat().st_size > LARGEST:
                raise SilvapointError(f"It is over the limit for a table of {LARGEST // 10**6} MB.")
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            for separator in ",;\t|":
                rows = [[c.strip() for c in row] for row in csv.reader(lines, delimiter=separator)]
                for number, row in enumerate(rows):
                    names = [spelled(cell) for cell in row]
                    if {key, *others} & set(names):
                        body = [
                            cells + [""] * len(names) for cells in rows[number + 1 :] if any(cells)
                        ]
                        return [
                            {n: c for n, c in zip(names, cells, strict=False) if n}
                            for cells in body
                        ]
        except (OSError, csv.Error) as error:
            raise SilvapointError(f"Cannot read it as a table ({error}).") from error
        raise SilvapointError(f"It has no column '{key}'. Save it as UTF-8 CSV with that heading.")


def read_numbers(path: Path, rows: list[dict[str, str]], column: str) -> np.ndarray:
    """A column of the ``rows`` of ``path``, with decimal points or commas; NaN where empty."""
    numbers, cells = np.full(len(rows), np.nan), [row[column] for row in rows]
    if any("." in cell for cell in cells) and (odd := [cell for cell in cells if "," in cell]):
        raise SilvapointError(
            f"{path}: the column '{column}' has both points and commas, as in '{odd[0][:40]}'. "
            "Write its numbers without thousands separators."
        )
    for number, row in enumerate(rows):
        try:
            if row[column].lower() not in ("", "na", "n/a", "#n/a", "-", "null"):
                numbers[number] = float(row[column].replace(",", "."))
        except ValueError:
            raise SilvapointError(
                f"{path}: '{row[column][:40]}' in the column '{column}' is not a number."
            ) from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def unify_spelling(labels: Iterable[str]) -> list[str]:
    """``labels`` without outer spaces, and in their commonest spelling where only case differs."""
    stripped = [label.strip() for label in labels]
    spelling: dict[str, str] = {}
    for label, _ in Counter(stripped).most_common():
        spelling.setdefault(label.casefold(), label)
    return [spelling[label.casefold()] for label in stripped]
