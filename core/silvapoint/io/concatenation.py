"""Give pieces of a cloud the same fields, and join them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from silvapoint.io.cloud import Cloud

Dtypes = dict[str, np.dtype]


def dtypes_of(fields: Mapping[str, np.ndarray]) -> Dtypes:
    return {name: values.dtype for name, values in fields.items()}


def common_dtypes(pieces: Iterable[Dtypes]) -> Dtypes:
    """A type for every field of any of the ``pieces``. If one lacks it, the type has no-data."""
    pieces = list(pieces)
    common = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece):
        dtypes = {piece[name] for piece in pieces if name in piece}
        is_number = all(dtype.kind in "biuf" for dtype in dtypes)
        if is_number and any(name not in piece for piece in pieces):
            dtypes.add(np.dtype(np.float32))
        common[name] = np.result_type(*dtypes)
    return common


def converted_fields(
    fields: Mapping[str, np.ndarray], dtypes: Dtypes, count: int
) -> dict[str, np.ndarray]:
    """``fields`` of ``count`` points as ``dtypes``. One that is missing is NaN, or empty text."""
    converted = {}
    for name, dtype in dtypes.items():
        if name in fields:
            # Promoting keeps text whole, even if it is longer than was foreseen.
            values = fields[name]
            converted[name] = values.astype(np.promote_types(values.dtype, dtype), copy=False)
        else:
            converted[name] = np.full(count, np.nan if dtype.kind == "f" else "", dtype)
    return converted


def concatenate(pieces: Sequence[Cloud]) -> Cloud:
    """One cloud of ``pieces`` that have the same fields, frame and scanners."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    added = {name: np.concatenate([piece.added[name] for piece in pieces]) for name in first.added}
    if first.las is not None:
        from silvapoint.io.points.las import with_records

        records = np.concatenate([piece.las.points.array for piece in pieces])
        return replace(with_records(first, records), added=added)
    stored = {
        name: np.concatenate([piece.stored[name] for piece in pieces]) for name in first.stored
    }
    xyz = np.concatenate([piece.xyz for piece in pieces])
    return replace(first, xyz=xyz, stored=stored, added=added)


def copy_rows(cloud: Cloud, rows: slice) -> Cloud:
    """Some points of ``cloud``. They share no memory with it, so that it can be freed."""
    added = {name: values[rows].copy() for name, values in cloud.added.items()}
    if cloud.las is not None:
        from silvapoint.io.points.las import with_records

        return replace(with_records(cloud, cloud.las.points.array[rows].copy()), added=added)
    stored = {name: values[rows].copy() for name, values in cloud.stored.items()}
    return replace(cloud, xyz=cloud.xyz[rows].copy(), stored=stored, added=added)
