"""The descriptors of LAS extra bytes, where laspy gets them wrong or leaves them out."""

from collections.abc import Iterable

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES
from laspy.vlrs.known import ExtraBytesStruct

from silvapoint.io.field_names import names_in_file, printable
from silvapoint.messages import note

LONGEST_NAME = 32  # bytes
MOST_FIELDS = 65_535 // ExtraBytesStruct.size()  # that fit one variable-length record
_NUMBER_ROOM = len("_999")  # for telling shortened names apart
# laspy would take an extra field with one of these names for a standard one, or an attribute.
_RESERVED = {
    *("x", "y", "z", "bit_fields", "classification_flags", "raw_classification", *OLD_LASPY_NAMES),
    *("header", "points", "array", "point_format", "scales", "offsets", "vlrs", "evlrs", "xyz"),
}
_UNTYPED = 0  # the data type of plain bytes, whose options hold their count and no flags
_WIDE_TYPES = {"u": "<u8", "i": "<i8", "f": "<f8"}  # in which a descriptor holds values


def _typed_descriptors(header: laspy.LasHeader) -> list[ExtraBytesStruct]:
    records = header.vlrs.get("ExtraBytesVlr")[:1]
    return [d for vlr in records for d in vlr.extra_bytes_structs if d.data_type != _UNTYPED]


def attach_no_data(header: laspy.LasHeader) -> None:
    """Give each dimension the no-data value of its descriptor, which laspy does not read."""
    declared = {}
    for descriptor in _typed_descriptors(header):
        if descriptor.options & descriptor.NO_DATA_BIT_MASK:
            # Not ``descriptor.no_data``, which wraps a value outside the type onto a real one.
            wide = _WIDE_TYPES[descriptor.dtype().base.kind]
            values = np.frombuffer(bytes(descriptor._no_data), wide, descriptor.num_elements())
            declared[descriptor.format_name()] = values
    header.point_format.dimensions[:] = [
        dimension._replace(no_data=declared[dimension.name])
        if dimension.name in declared and not dimension.is_standard
        else dimension
        for dimension in header.point_format.dimensions
    ]


def values_of(las: laspy.LasData, name: str) -> np.ndarray:
    """A dimension (N,) or (N, K), scaled. One that declares no-data is float, with NaN there."""
    values, no_data = np.asarray(las[name]), las.point_format.dimension_by_name(name).no_data
    if no_data is None:
        return values
    raw = las.points.array[name]
    if raw.dtype.kind == "f":
        with np.errstate(over="ignore"):
            no_data = np.asarray(no_data, raw.dtype)
    values = values.astype(np.promote_types(values.dtype, np.float32))
    values[raw == no_data] = np.nan
    return values


def freeze_descriptors(header: laspy.LasHeader) -> None:
    """Make the descriptors plain bytes that declare no range, so that laspy leaves them alone.

    It would declare the first point's value as both minimum and maximum.
    """
    for descriptor in _typed_descriptors(header):
        descriptor.options &= ~(descriptor.MIN_BIT_MASK | descriptor.MAX_BIT_MASK)
        descriptor._min = descriptor._max = type(descriptor._min)()
    for vlr in header.vlrs.extract("ExtraBytesVlr"):
        record = vlr.record_data_bytes()
        header.vlrs.append(laspy.VLR(vlr.user_id, vlr.record_id, vlr.description, record))


def extra_names(names: Iterable[str], point_format: laspy.PointFormat) -> dict[str, str]:
    """The name under which each of ``names`` can be added to ``point_format``."""
    standard = _RESERVED.union(point_format.standard_dimension_names)

    def spell(name: str) -> str:
        word = f"{name}_source" if name.lower() in standard else printable(name)
        if len(word.encode()) > LONGEST_NAME:
            word = word.encode()[: LONGEST_NAME - _NUMBER_ROOM].decode(errors="ignore")
            note(f"The field name '{name}' is too long for LAS, and is cut to '{word}'.")
        return word

    return names_in_file(names, spell, point_format.dimension_names)
