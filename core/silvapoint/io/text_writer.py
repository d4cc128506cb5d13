"""Write points as delimited text."""

from typing import BinaryIO

import numpy as np

from silvapoint.io.cloud import Cloud, decimals_used, flat_columns
from silvapoint.io.table_writer import write_csv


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
