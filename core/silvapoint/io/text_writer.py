"""Write points as delimited text."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.io.cloud import Cloud, decimals_used, flat_columns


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


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
    import pandas as pd

    xyz = np.round(cloud.xyz, decimals_used(cloud.xyz, 9))
    fields = flat_columns(cloud.fields)
    if suffix == ".csv":
        write_csv(stream, dict(zip("xyz", xyz.T, strict=True)) | fields)
        return
    # CloudCompare's header, which it reads back as field names.
    names = ["_".join(name.split()) for name in fields]
    stream.write(" ".join(["//X Y Z", *names]).encode() + b"\n")
    if suffix == ".pts":
        stream.write(b"%d\n" % len(cloud))
    table = pd.DataFrame(dict(enumerate([*xyz.T, *fields.values()])), copy=False).replace(
        "", np.nan
    )
    table.to_csv(stream, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n")
