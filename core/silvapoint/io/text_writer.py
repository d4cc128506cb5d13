"""Write points as delimited text."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from silvapoint.io.cloud import Cloud, decimals_used, flat_columns


def _as_text(cell: str) -> str:
    """``cell`` in a form that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_csv(stream: BinaryIO, columns: Mapping[str, np.ndarray]) -> None:
    """A comma-separated table in which text stays text."""
    safe = {
        _as_text(name): [_as_text(cell) for cell in values] if values.dtype.kind == "U" else values
        for name, values in columns.items()
    }
    pd.DataFrame(safe, copy=False).to_csv(stream, index=False, na_rep="nan", lineterminator="\n")


def write_table(path: Path, columns: Mapping[str, np.ndarray], decimals: int = 6) -> None:
    """``write_csv`` to a new file, with numbers rounded."""
    rounded = {n: c.round(decimals) if c.dtype.kind == "f" else c for n, c in columns.items()}
    with path.open("wb") as stream:
        write_csv(stream, rounded)


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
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
