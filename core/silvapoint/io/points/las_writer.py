"""Write LAS 1.4 and LAZ, with results as extra bytes."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import BinaryIO

import laspy
import numpy as np

from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import (
    Cloud,
    decimals_used,
    find_name,
    flat_columns,
    holds_exactly,
    plain_name,
)
from silvapoint.io.points.colours import colour_fields, with_16_bit_colours
from silvapoint.io.points.extra_bytes import (
    LONGEST_NAME,
    MOST_FIELDS,
    extra_names,
    freeze_descriptors,
)
from silvapoint.io.points.las import RECORD_ID
from silvapoint.io.write_errors import reporting_write_errors


class _Records(laspy.PackedPointRecord):
    def memoryview(self) -> memoryview:
        """As plain bytes: NumPy makes no buffer of records that have a colon in a name."""
        return self.array.view(np.uint8).data


def _check_field_count(count: int) -> None:
    if count > MOST_FIELDS:
        raise SilvapointError(
            f"LAS can describe {MOST_FIELDS} extra fields, and this cloud would have {count}. "
            "Write .ply, .npy or .txt."
        )


def check(cloud: Cloud) -> None:
    if cloud.las is None and (unplaced := int((~np.isfinite(cloud.xyz)).any(axis=1).sum())):
        raise SilvapointError(
            f"LAS cannot hold points without coordinates, and this cloud has {unplaced:,}. "
            "Write .ply or .txt, which keep them."
        )
    for name in cloud.added:
        if len(name.encode(errors="replace")) > LONGEST_NAME:
            raise SilvapointError(
                f"The field name '{name}' is longer than the {LONGEST_NAME} bytes that LAS "
                "allows. Shorten it, or write .ply or .txt."
            )
    columns = flat_columns(cloud.fields if cloud.las is None else cloud.added)
    for name, values in columns.items():
        if values.dtype.kind not in "biuf":
            raise SilvapointError(f"LAS cannot hold the text in '{name}'. Write .csv or .txt.")
    point_format = _point_format(columns) if cloud.las is None else cloud.las.point_format
    standard = set(point_format.standard_dimension_names)
    new = {name for name in columns if plain_name(name) not in standard}
    _check_field_count(len(new.union(point_format.extra_dimension_names)))


def _point_format(columns: Mapping[str, np.ndarray]) -> laspy.PointFormat:
    if find_name(columns, "nir"):
        return laspy.PointFormat(8)
    return laspy.PointFormat(7 if colour_fields(columns) else 6)


def _fits(values: np.ndarray, dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.BitField:
        return holds_exactly(values, np.uint8) and bool((values <= dimension.max).all())
    return holds_exactly(values, dimension.dtype)


def _new_records(cloud: Cloud) -> tuple[laspy.LasData, dict[str, np.ndarray]]:
    """Standard records for a cloud from another format, and the fields that they cannot hold."""
    columns = with_16_bit_colours(flat_columns(cloud.fields))
    standard = {name: plain_name(name) for name in columns}
    standard |= {name: channel for channel, name in colour_fields(columns).items()}
    header = laspy.LasHeader(version="1.4", point_format=_point_format(columns))
    header.global_encoding.wkt = True
    if wkt := cloud.frame.stated_wkt():
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    if len(cloud):
        header.offsets = np.round((cloud.xyz.min(axis=0) + cloud.xyz.max(axis=0)) / 2)
        reach = np.abs(cloud.xyz - header.offsets).max()
        room = int(np.floor(np.log10(2e9 / max(reach, 1))))
        header.scales = np.full(3, 10.0 ** -min(decimals_used(cloud.xyz, 6), room))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    if len(cloud):
        las.xyz = cloud.xyz
    las.return_number[:] = las.number_of_returns[:] = 1

    free = {dimension.name: dimension for dimension in header.point_format.dimensions[3:]}
    extra = {}
    for name, values in columns.items():
        if standard[name] in free and _fits(values, free[standard[name]]):
            las[standard[name]] = values.astype(free.pop(standard[name]).dtype or np.uint8)
        else:
            extra[name] = values
    names = extra_names(extra, header.point_format)
    return las, {names[name]: values for name, values in extra.items()}


def _added_fields(cloud: Cloud) -> dict[str, np.ndarray]:
    """The results for a cloud from LAS. Those that replace a field keep its name."""
    columns, point_format = flat_columns(cloud.added), cloud.las.point_format
    present = set(list(point_format.dimension_names)[3:])
    new = {name: values for name, values in columns.items() if name not in present}
    names = extra_names(new, point_format)
    return {names.get(name, name): values for name, values in columns.items()}


def _with_fields(
    las: laspy.LasData, fields: Mapping[str, np.ndarray], made_by: str
) -> laspy.LasData:
    """A LAS 1.4 copy of ``las`` that also has ``fields``; all other bytes stay as they are."""
    header = deepcopy(las.header)
    header.version = max(header.version, laspy.header.Version(1, 4))
    header.generating_software = f"Silvapoint {VERSION}"
    # A COPC index would be false for the new file.
    header.vlrs = [vlr for vlr in header.vlrs if vlr.user_id != "copc"]
    if made_by:
        header.vlrs = [vlr for vlr in header.vlrs if vlr.user_id != RECORD_ID[0]]
        header.vlrs.append(
            laspy.VLR(RECORD_ID[0], 1, "What made this file, JSON", made_by.encode())
        )
    header.evlrs = laspy.vlrs.vlrlist.VLRList(
        vlr for vlr in header.evlrs or [] if vlr.user_id != "copc"
    )
    standard = set(header.point_format.standard_dimension_names)
    # Bytes that the file leaves undescribed must be described before fields can follow them.
    blobs = {d.name: las[d.name] for d in las.point_format.extra_dimensions if d.num_elements > 3}
    replaced = {*blobs, *fields} - standard
    fields = flat_columns(blobs) | dict(fields)
    header.remove_extra_dims([n for n in las.point_format.extra_dimension_names if n in replaced])
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, values.dtype.newbyteorder("<"))
            for name, values in fields.items()
            if name not in standard
        ]
    )
    _check_field_count(len(list(header.point_format.extra_dimensions)))
    freeze_descriptors(header)
    copy = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(las.points), header=header))
    kept = [n for n in las.points.array.dtype.names if n not in replaced]
    copy.points.array[kept] = las.points.array[kept]
    for name, values in fields.items():
        copy[name] = values
    return copy


def as_las(cloud: Cloud, made_by: str = "") -> laspy.LasData:
    """``made_by`` is the record of what made the cloud, for the header."""
    las, fields = _new_records(cloud) if cloud.las is None else (cloud.las, _added_fields(cloud))
    return _with_fields(las, fields, made_by)


def write(stream: BinaryIO, cloud: Cloud, suffix: str) -> None:
    write_pieces(stream, [cloud], suffix)


def write_pieces(stream: BinaryIO, clouds: Iterable[Cloud], suffix: str, made_by: str = "") -> None:
    """``clouds`` are the pieces of one LAS file, with the same fields added."""
    pieces = (as_las(cloud, made_by) for cloud in clouds)
    las = next(pieces)
    # Descriptions in other encodings are kept as bytes.
    with (
        reporting_write_errors(stream) as watched,
        laspy.LasWriter(
            watched, las.header, suffix == ".laz", closefd=False, encoding_errors="ignore"
        ) as writer,
    ):
        writer.write_points(_Records(las.points.array, las.point_format))
        for las in pieces:
            writer.write_points(_Records(las.points.array, las.point_format))
        writer.write_evlrs(las.header.evlrs)
