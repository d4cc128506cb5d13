"""Read small tables that people keep in spreadsheets."""

import csv
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.io.files import concerning


def read_table(path: Path, key: str) -> list[dict[str, str]]:
    """The rows under the header that has the column ``key``, with column names in lower case."""
    with concerning(path):
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            for separator in ",;\t|":
                rows = [[c.strip() for c in row] for row in csv.reader(lines, delimiter=separator)]
                for number, row in enumerate(rows):
                    names = [cell.lower() for cell in row]
                    if key in names:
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


def unify_spelling(labels: Iterable[str]) -> list[str]:
    """``labels`` without outer spaces, and in their commonest spelling where only case differs."""
    stripped = [label.strip() for label in labels]
    spelling: dict[str, str] = {}
    for label, _ in Counter(stripped).most_common():
        spelling.setdefault(label.casefold(), label)
    return [spelling[label.casefold()] for label in stripped]
