"""NumPy files: an (N, 3) array, or records with the fields x, y, z and any others."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, flat_columns
from silvapoint.io.field_names import names_in_file
from silvapoint.io.points.records import columns_of, pack
from silvapoint.io.write_errors import reporting_write_errors
from silvapoint.messages import warn

_LONGEST_HEADER = 2**20  # bytes; NumPy's own limit is reached by a few hundred fields


def as_cloud(array: np.ndarray) -> Cloud:
    if array.dtype.names:
        return Cloud.from_columns(columns_of(array))
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iuf":
        raise SilvapointError(
            f"Points must be numbers in an array of shape (N, 3), not {array.dtype} {array.shape}."
        )
    return Cloud(np.ascontiguousarray(array, np.float64))


def read(path: Path) -> Cloud:
    # Mapping first checks the header's shape against the file's size.
    mapped = np.load(path, mmap_mode="r", allow_pickle=False, max_header_size=_LONGEST_HEADER)
    return as_cloud(np.array(mapped))


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
    if not cloud.frame.is_metric:
        warn("NPY cannot say that the coordinates are not metres. Set 'units' when you read it.")
    columns = flat_columns(cloud.fields)
    names = names_in_file(columns)
    columns = {
        names[name]: c.astype(str) if c.dtype == object else c for name, c in columns.items()
    }
    with reporting_write_errors(stream) as watched, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stored array in format")  # for non-Latin names
        np.save(watched, pack(cloud.xyz, columns), allow_pickle=False)
