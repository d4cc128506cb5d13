"""Read small tables that people keep in spreadsheets."""

import csv
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.files import concerning


def read_table(path: Path, key: str, *others: str) -> list[dict[str, str]]:
    """The rows under the header that has the column ``key``, or one of the ``others``.

    Column names are in lower case.
    """
    with concerning(path):
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            for separator in ",;\t|":
                rows = [[c.strip() for c in row] for row in csv.reader(lines, delimiter=separator)]
                for number, row in enumerate(rows):
                    names = [cell.lower() for cell in row]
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
    numbers = np.full(len(rows), np.nan)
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
