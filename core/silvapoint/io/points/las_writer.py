"""Write LAS 1.4 and LAZ, with results as extra bytes."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import chain
from typing import BinaryIO

import laspy
import numpy as np

from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import (
    Cloud,
    find_name,
    flat_columns,
    plain_name,
)
from silvapoint.io.points.chunks import (
    ChunkedCloud,
    Chunks,
    Columns,
    WriteOptions,
    chunked,
    chunked_columns,
)
from silvapoint.io.points.colours import colour_fields, with_16_bit_colours
from silvapoint.io.points.extra_bytes import (
    LONGEST_NAME,
    MOST_FIELDS,
    extra_names,
    freeze_descriptors,
)
from silvapoint.io.points.las import RECORD_ID
from silvapoint.io.points.las_scanners import record_scanners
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


def _check_placed(coordinates: Iterable[np.ndarray]) -> None:
    unplaced = sum(
        int((~np.isfinite(xyz)).any(axis=1).sum())
        for xyz in coordinates
        if not np.isfinite(xyz).all()
    )
    if unplaced:
        raise SilvapointError(
            f"LAS cannot hold points without coordinates, and this cloud has {unplaced:,}. "
            "Write .ply or .txt, which keep them."
        )


def check(cloud: Cloud) -> None:
    if cloud.las is None:
        _check_placed([cloud.xyz])
    for name in cloud.added:
        if len(name.encode(errors="replace")) > LONGEST_NAME:
            raise SilvapointError(
                f"The field name '{name}' is longer than the {LONGEST_NAME} bytes that LAS "
                "allows. Shorten it, or write .ply or .txt."
            )
    columns = chunked_columns(cloud.fields if cloud.las is None else cloud.added)
    for name, values in columns.items():
        if values.dtype.kind not in "biuf":
            raise SilvapointError(f"LAS cannot hold the text in '{name}'. Write .csv or .txt.")
    point_format = _point_format(columns) if cloud.las is None else cloud.las.point_format
    standard = set(point_format.standard_dimension_names)
    new = {name for name in columns if plain_name(name) not in standard}
    _check_field_count(len(new.union(point_format.extra_dimension_names)))


def _point_format(columns: Columns) -> laspy.PointFormat:
    if find_name(columns, "nir"):
        return laspy.PointFormat(8)
    return laspy.PointFormat(7 if colour_fields(columns) else 6)


def _fits(chunks: Chunks, dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.BitField:
        return chunks.fit(np.uint8) and all((values <= dimension.max).all() for values in chunks)
    return chunks.fit(dimension.dtype)


def _new_header(cloud: ChunkedCloud, point_format: laspy.PointFormat) -> laspy.LasHeader:
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.global_encoding.wkt = True
    if wkt := cloud.frame.stated_wkt():
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    if len(cloud):
        box = cloud.bounding_box()
        header.offsets = np.round(box.sum(axis=0) / 2)
        reach = np.abs(box - header.offsets).max()
        room = int(np.floor(np.log10(2e9 / max(reach, 1))))
        header.scales = np.full(3, 10.0 ** -min(cloud.decimals_used(6), room))
    return header


def _sort_columns(columns: Columns, point_format: laspy.PointFormat) -> tuple[Columns, Columns]:
    """The columns that standard dimensions can hold and the others, both by their names in LAS."""
    wanted = {name: plain_name(name) for name in columns}
    wanted |= {name: channel for channel, name in colour_fields(columns).items()}
    free = {dimension.name: dimension for dimension in point_format.dimensions[3:]}
    standard, extra = {}, {}
    for name, chunks in columns.items():
        if wanted[name] in free and _fits(chunks, free[wanted[name]]):
            standard[wanted[name]] = chunks.astype(free.pop(wanted[name]).dtype or np.uint8)
        else:
            extra[name] = chunks
    names = extra_names(extra, point_format)
    return standard, {names[name]: chunks for name, chunks in extra.items()}


def new_records(cloud: ChunkedCloud, made_by: str) -> Iterator[laspy.LasData]:
    """Each chunk of a cloud from another format. ``made_by`` is for the header."""
    _check_placed(cloud.xyz)
    columns = with_16_bit_colours(cloud.columns)
    header = _new_header(cloud, _point_format(columns))
    standard, extra = _sort_columns(columns, header.point_format)
    columns = {**standard, **extra}
    for xyz, values in cloud.chunks_of(columns.values()):
        fields = dict(zip(columns, values, strict=True))
        las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
        if len(xyz):
            las.xyz = xyz
        las.return_number[:] = las.number_of_returns[:] = 1
        for name in standard:
            las[name] = fields.pop(name)
        yield _with_fields(las, fields, made_by)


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


def _write_records(
    stream: BinaryIO, pieces: Iterator[laspy.LasData], scanners: np.ndarray | None, suffix: str
) -> None:
    las = next(pieces)
    record_scanners(las.header, scanners)  # to keep room until the bounds are known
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
        record_scanners(writer.header, scanners)
        writer.write_evlrs(las.header.evlrs)


def write(stream: BinaryIO, pieces: Iterable[Cloud], options: WriteOptions) -> None:
    """Pieces of a LAS file keep their records and header. Others get new ones."""
    remaining = iter(pieces)
    first = next(remaining)
    is_from_las, scanners = first.las is not None, first.scanners
    pieces = chain(iter([first]), remaining)
    del first  # so that it is freed once it is written
    if is_from_las:
        records = (_with_fields(p.las, _added_fields(p), options.made_by) for p in pieces)
        _write_records(stream, records, scanners, options.suffix)
    else:
        with chunked(pieces, options.spool_folder) as cloud:
            _write_records(stream, new_records(cloud, options.made_by), scanners, options.suffix)
