"""Write tables as CSV."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np


def _as_text(cell: str) -> str:
    """``cell`` in a form that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _safe(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray | list[str]]:
    return {
        _as_text(name): [_as_text(cell) for cell in values] if values.dtype.kind == "U" else values
        for name, values in columns.items()
    }


def write_csv(stream: BinaryIO, columns: Mapping[str, np.ndarray]) -> None:
    """A comma-separated table in which text stays text."""
    import pandas as pd

    table = pd.DataFrame(_safe(columns), copy=False)
    table.to_csv(stream, index=False, na_rep="nan", lineterminator="\n")


def write_table(path: Path, columns: Mapping[str, np.ndarray], decimals: int = 6) -> None:
    """As ``write_csv``, for a small table with rounded numbers, not worth loading pandas for."""
    rounded = {n: c.round(decimals) if c.dtype.kind == "f" else c for n, c in columns.items()}
    safe = _safe(rounded)
    with path.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        rows = csv.writer(stream, lineterminator="\n")
        rows.writerows([list(safe), *zip(*safe.values(), strict=True)])
