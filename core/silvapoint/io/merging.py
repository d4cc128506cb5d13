"""Join the files of one plot, such as its scan positions or tiles, into one cloud."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, find_name, flat_columns, plain_name, scanner_rows
from silvapoint.io.concatenation import Dtypes, common_dtypes, converted_fields, dtypes_of
from silvapoint.io.field_names import names_in_file
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.points.chunks import chunked_columns
from silvapoint.io.points.colours import CHANNELS, colour_fields, depth_factor, in_16_bits
from silvapoint.io.source import Source
from silvapoint.io.units import Frame
from silvapoint.messages import note, warn
from silvapoint.progress import Progress, silent


def merge_sources(sources: Sequence[Source], progress: Progress = silent) -> Iterator[Cloud]:
    """The pieces of ``sources`` in turn, as pieces of one cloud that any format can hold.

    Each has the fields of all files. Where a file lacks one, it is NaN or empty text, except that
    the integers that LAS defines, such as ``classification``, get the value that LAS has for
    "not set". The new field ``file_id`` counts the files from 1.

    ``scan_id`` counts the rows of ``merged_scanners``. If nothing tells scans apart, it counts the
    files, so that a table of scanner positions can refer to them.
    """
    frame, scanners = _common_frame(sources), merged_scanners(sources)
    if scanners is None and any(source.sample.scanners is not None for source in sources):
        warn("Only some of the files give their scanner positions, so none are used.")
    spellings = _common_spellings(sources)
    layouts = [
        {names[name]: dtype for name, dtype in dtypes_of(_columns(source.sample)).items()}
        for source, names in zip(sources, spellings, strict=True)
    ]
    colour_factors = _colour_factors(sources, layouts)
    for index in colour_factors:
        layouts[index] |= dict.fromkeys(CHANNELS, np.dtype(np.uint16))
    dtypes = _merged_dtypes(layouts)
    scan_ids = _new_scan_ids(sources)
    scan_field, file_field = find_name(dtypes, "scan_id") or "scan_id", _file_field(dtypes)
    file_dtype = np.min_scalar_type(len(sources))

    done, total = 0, max(sum(source.count for source in sources), 1)
    for index, source in enumerate(sources):
        for piece in _pieces(source):
            progress(done / total, f"Reading {source.name}")
            done += len(piece)
            fields = {spellings[index][name]: values for name, values in _columns(piece).items()}
            if factor := colour_factors.get(index):
                fields |= {name: in_16_bits(fields[name], factor) for name in CHANNELS}
            for name, dtype in dtypes.items():
                if name not in fields and dtype.kind in "iu":
                    fields[name] = np.full(len(piece), _las_defaults()[plain_name(name)], dtype)
            fields = converted_fields(fields, dtypes, len(piece))
            if scan_ids:
                # The last place is for points of no known scan.
                rows = scanner_rows(piece, len(scan_ids[index]) - 1)
                fields[scan_field] = scan_ids[index][rows]
            fields[file_field] = np.full(len(piece), index + 1, file_dtype)
            yield Cloud(piece.xyz, fields, frame=frame, scanners=scanners)


def merged_scanners(sources: Sequence[Source]) -> np.ndarray | None:
    """The scanner positions (P, 3) of all ``sources``, or None unless each of them has some.

    A position that several tiles of a plot repeat is listed once.
    """
    tables = [source.sample.scanners for source in sources]
    known = [table for table in tables if table is not None]
    if not known or len(known) < len(tables):
        return None
    return _number_scanners(known)[0]


def _number_scanners(tables: Sequence[np.ndarray | int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct positions (P, 3), and for each row of each table its number, from 1.

    A table may be a mere count of scans.
    """
    positions: list[np.ndarray] = []
    seen: dict[tuple[float, ...], int] = {}
    numbers = []
    for table in tables:
        rows = np.zeros((table, 3)) if isinstance(table, int) else table
        numbers.append(np.zeros(len(rows), np.int64))
        for row in range(len(rows)):
            key = (row, *rows[row])
            # Files that have lost their poses all give the origin, whichever scan they hold.
            if key not in seen or not rows[row].any():
                positions.append(rows[row])
                seen[key] = len(positions)
            numbers[-1][row] = seen[key]
    return np.reshape(positions, (-1, 3)), numbers


def _new_scan_ids(sources: Sequence[Source]) -> list[np.ndarray]:
    """For each file, the new ``scan_id`` of each of its scans, and then 0. Empty to change none."""
    if all(source.sample.scanners is None for source in sources) and _tell_scans_apart(sources):
        return []
    tables = [
        _count_scans(source) if source.sample.scanners is None else source.sample.scanners
        for source in sources
    ]
    positions, numbers = _number_scanners(tables)
    dtype = np.min_scalar_type(len(positions))
    return [np.append(of_file, 0).astype(dtype) for of_file in numbers]


def _count_scans(source: Source) -> int:
    if source.sample.get("scan_id") is None:
        return 1
    highest = (np.nanmax(piece.require("scan_id"), initial=1) for piece in _pieces(source))
    return int(max(highest))


def _tell_scans_apart(sources: Sequence[Source]) -> bool:
    """Whether there is a ``scan_id``, or a ``point_source_id`` with more than one value."""
    if any(source.sample.get("scan_id") is not None for source in sources):
        return True
    ids: set[float] = set()
    for source in sources:
        if source.sample.get("point_source_id") is not None:
            for piece in _pieces(source):
                if len(values := piece.require("point_source_id")):
                    ids |= {values.min(), values.max()}
                if len(ids) > 1:
                    return True
    return False


def _common_frame(sources: Sequence[Source]) -> Frame:
    """The frame that says most. Files that state different units are refused."""
    stated = [source for source in sources if source.sample.frame.horizontal]
    for source in stated[1:]:
        units = source.sample.frame.axis_units, stated[0].sample.frame.axis_units
        if not np.allclose(*units, rtol=1e-9, atol=0):
            raise SilvapointError(
                f"{stated[0].name} and {source.name} are in different units, so they cannot be "
                "one plot. Bring them into one coordinate system."
            )
    frames = [source.sample.frame for source in sources]
    return max(frames, key=lambda frame: (bool(frame.wkt), bool(frame.horizontal)))


def _pieces(source: Source) -> Iterator[Cloud]:
    with errors_prefixed_with(source.path):
        yield from source.pieces()


def _columns(cloud: Cloud) -> dict[str, np.ndarray]:
    return flat_columns(cloud.fields)


def _colours(source: Source) -> dict[str, str]:
    return colour_fields(chunked_columns(source.sample.fields))


def _common_spellings(sources: Sequence[Source]) -> list[dict[str, str]]:
    """For each file, the name that each of its fields has in the merged cloud."""
    merged: dict[str, None] = {}
    spellings = []
    for source in sources:
        columns = _columns(source.sample)
        names = {name: channel for channel, name in _colours(source).items()}
        for name in columns:
            if name not in names:
                free = [
                    other
                    for other in merged
                    if other == name or (other not in columns and other not in names.values())
                ]
                names[name] = find_name(free, name) or name
        merged |= dict.fromkeys(names.values())
        spellings.append(names)
    return spellings


def _colour_factors(sources: Sequence[Source], layouts: list[Dtypes]) -> dict[int, int]:
    """If colours differ in type, what brings those of each file to 16 bits, by its index."""
    coloured = [k for k, source in enumerate(sources) if _colours(source)]
    if len({layouts[index]["red"] for index in coloured}) < 2:
        return {}
    factors = {}
    for index in coloured:
        names = _colours(sources[index]).values()
        pieces = map(_columns, _pieces(sources[index]))
        factors[index] = depth_factor(piece[name] for piece in pieces for name in names)
    return factors


@cache
def _las_defaults() -> dict[str, int]:
    """What the integer fields of LAS hold if they are not set."""
    import laspy

    names = [name for number in (3, 8) for name in laspy.PointFormat(number).dimension_names]
    return dict.fromkeys(names, 0) | {"return_number": 1, "number_of_returns": 1}


def _merged_dtypes(layouts: list[Dtypes]) -> Dtypes:
    dtypes = common_dtypes(layouts)
    for name in dtypes:
        present = np.result_type(*{layout[name] for layout in layouts if name in layout})
        # With NaN among its values, such a field would lose its place in a LAS record.
        if plain_name(name) in _las_defaults() and present.kind in "iu":
            dtypes[name] = present
    return dtypes


def _file_field(dtypes: Dtypes) -> str:
    name = names_in_file(["file_id"], reserved=map(plain_name, dtypes))["file_id"]
    if name != "file_id":
        note(f"There is a field 'file_id' already, so the files are numbered in '{name}'.")
    return name
