"""A point cloud in memory."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.field_names import names_in_file
from silvapoint.io.units import Frame

CLOUDCOMPARE_PREFIX = "scalar_"
_WIDER_TYPES = {"bool": "uint8", "float16": "float32"}


def plain_name(name: str) -> str:
    """A field's name without case, spaces or the prefix that CloudCompare gives it in PLY."""
    return name.strip().lower().replace(" ", "_").removeprefix(CLOUDCOMPARE_PREFIX)


def find_name(names: Iterable[str], wanted: str) -> str | None:
    """``wanted`` itself if it is among ``names``, else another spelling of it, else None."""
    matches = [name for name in names if plain_name(name) == plain_name(wanted)]
    return wanted if wanted in matches else next(iter(matches), None)


@dataclass(frozen=True)
class Cloud:
    """N points as their file has them.

    Attributes
    ----------
    xyz
        (N, 3) float64 in the file's own units. NaN marks a point without a position.
    stored
        The file's other values by name, (N,) or (N, K). What it declares as no-data is NaN.
    added
        Results (N,) to write with them. One that shares a stored field's name replaces it.
    las
        For LAS and LAZ, the ``laspy.LasData``, from which every byte is written back.
    scanners
        (P, 3) scanner positions where known. The field ``scan_id`` counts them from 1. They are
        written with the points in every format.
    """

    xyz: np.ndarray
    stored: Mapping[str, np.ndarray] = field(default_factory=dict)
    added: Mapping[str, np.ndarray] = field(default_factory=dict)
    frame: Frame = field(default_factory=Frame)
    las: Any = None
    scanners: np.ndarray | None = None

    @staticmethod
    def from_columns(columns: Mapping[str, np.ndarray], frame: Frame | None = None) -> Cloud:
        """A cloud from named columns, three of which are x, y and z."""
        axes = [find_name(columns, axis) or "" for axis in "xyz"]
        if not all(axes):
            raise SilvapointError(f"There is no x, y and z among its fields: {', '.join(columns)}.")
        xyz = np.stack([columns[axis] for axis in axes], axis=1, dtype=np.float64)
        stored = {name: values for name, values in columns.items() if name not in axes}
        return Cloud(xyz, stored, frame=frame or Frame())

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def fields(self) -> Mapping[str, np.ndarray]:
        return ChainMap(self.added, self.stored)  # type: ignore[arg-type]

    def get(self, name: str) -> np.ndarray | None:
        """The field ``name`` in any spelling, if there is one."""
        found = find_name(self.fields, name)
        return None if found is None else self.fields[found]

    def require(self, name: str) -> np.ndarray:
        """The field ``name`` as one number per point."""
        values = self.get(name)
        if values is None:
            others = ", ".join(self.fields) or "none"
            raise SilvapointError(f"There is no field '{name}'. The fields are: {others}.")
        if values.ndim != 1 or values.dtype.kind not in "biuf":
            raise SilvapointError(f"The field '{name}' does not hold one number per point.")
        return values

    def with_fields(self, results: Mapping[str, np.ndarray]) -> Cloud:
        """The same points with ``results`` added, replacing fields of those names."""
        named = {find_name(self.fields, name) or name: values for name, values in results.items()}
        return replace(self, added={**self.added, **named})


def scanner_rows(cloud: Cloud, scanner_count: int) -> np.ndarray:
    """For each point, the row (N,) of its scanner among so many, or -1 if that is not known."""
    ids = cloud.get("scan_id")
    if ids is None and scanner_count == 1:
        return np.zeros(len(cloud), np.int64)
    if ids is None:
        ids = cloud.get("point_source_id")
    if ids is None or ids.ndim != 1 or ids.dtype.kind not in "iuf":
        return np.full(len(cloud), -1)
    is_known = (ids >= 1) & (ids <= scanner_count)
    return np.where(is_known, ids, 0).astype(np.int64) - 1


def bounding_box(xyz: np.ndarray) -> np.ndarray:
    """The lowest and highest coordinates (2, 3) of ``xyz`` (N, 3). NaN if there are none."""
    # Column by column is several times faster than along the first axis.
    return np.array(
        [[extreme.reduce(axis, initial=np.nan) for axis in xyz.T] for extreme in (np.fmin, np.fmax)]
    )


def flat_columns(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """``fields`` in types that files have, each (N, K) one split into ``name_0`` and so on."""
    columns = {}
    for name, values in fields.items():
        values = values.astype(_WIDER_TYPES.get(values.dtype.name, values.dtype), copy=False)
        if values.ndim == 1:
            columns[name] = values
        else:
            parts = {f"{name}_{k}": column for k, column in enumerate(values.T)}
            free = names_in_file(parts, reserved=fields)
            columns |= {free[part]: column for part, column in parts.items()}
    return columns


def holds_exactly(values: np.ndarray, dtype: Any) -> bool:
    """Whether converting numeric ``values`` to ``dtype`` changes none of them."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
        same_sign = np.array_equal(converted < 0, values < 0)
        return same_sign and np.array_equal(converted.astype(values.dtype), values, equal_nan=True)


def decimals_used(xyz: np.ndarray, most: int) -> int:
    """The fewest decimals, from 3 to ``most``, that write every coordinate as it is."""
    slack = 4 * np.spacing(np.abs(xyz))
    for decimals in range(3, most):
        if not (np.abs(np.round(xyz, decimals) - xyz) > slack).any():
            return decimals
    return most
