"""The coordinate system and units that a LAS header declares."""

import struct
import warnings
from dataclasses import replace

import laspy
import numpy as np
import pyproj

from silvapoint.io.units import METRES_PER, Frame
from silvapoint.messages import warn

_WKT_RECORD, _KEY_DIRECTORY, _KEY_DOUBLES, _KEY_TEXTS = 2112, 34735, 34736, 34737
_PROJECTED_CRS_KEY, _PROJECTION_KEY, _METHOD_KEY, _USER_DEFINED = 3072, 3074, 3075, 32767
_HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 3076, 4096, 4099
_UNIT_CODES = {9001: METRES_PER["m"], 9002: METRES_PER["ft"], 9003: METRES_PER["us-ft"]}


def _tiff_with(records: dict[int, bytes]) -> bytes:
    """A TIFF of one pixel, with the GeoTIFF tags that LAS keeps as ``records``."""
    text, short, double = (2, 1), (3, 2), (12, 8)  # each TIFF type, and its size in bytes
    # Width, height, bits per sample, colour model, and the strip's place and size.
    image = {256: 1, 257: 1, 258: 8, 262: 1, 273: 1, 279: 1}
    tags = [(tag, short, struct.pack("<H", value)) for tag, value in image.items()]
    kinds = {_KEY_DIRECTORY: short, _KEY_DOUBLES: double, _KEY_TEXTS: text}
    tags += [(tag, kind, records[tag]) for tag, kind in kinds.items() if records.get(tag)]
    head, values = struct.pack("<2sHIH", b"II", 42, 8, len(tags)), b""
    values_at = len(head) + 12 * len(tags) + 4
    for tag, (kind, size), content in tags:
        inline = content if len(content) <= 4 else struct.pack("<I", values_at + len(values))
        head += struct.pack("<HHI4s", tag, kind, len(content) // size, inline)
        values += content
    return head + bytes(4) + values


def _custom_projection(records: dict[int, bytes]) -> pyproj.CRS | None:
    """A projection that GeoTIFF keys spell out. laspy reads only codes, but GDAL reads all."""
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.MemoryFile(_tiff_with(records)) as memory, memory.open() as image:
            return pyproj.CRS(image.crs.to_wkt()) if image.crs else None


def frame_of(header: laspy.LasHeader) -> Frame:
    """The CRS and units. laspy overlooks the GeoTIFF keys for heights and for units."""
    records = {
        vlr.record_id: vlr.record_data_bytes()
        for vlr in [*header.vlrs, *(header.evlrs or [])]
        if vlr.user_id == "LASF_Projection"
    }
    directories = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for vlr in directories for key in vlr.geo_keys}
    is_custom = keys.get(_PROJECTED_CRS_KEY, _USER_DEFINED) == _USER_DEFINED and (
        _PROJECTION_KEY in keys or _METHOD_KEY in keys
    )
    # Only names can be in another encoding, and the system does not depend on them.
    wkt = records.get(_WKT_RECORD, b"").decode(errors="replace").strip("\0 ")
    try:
        if wkt:
            crs: pyproj.CRS | None = pyproj.CRS.from_wkt(wkt)
        else:
            crs = _custom_projection(records) if is_custom else header.parse_crs()
    except pyproj.exceptions.CRSError:
        # The record is written back as it is; all that computing needs from it is the unit.
        warn("The coordinate system in the LAS header cannot be read, so maps will have none.")
        crs = None
    frame = Frame.of_crs(crs) if crs else Frame()
    if crs is None and ("foot" in wkt.lower() or "feet" in wkt.lower()):
        frame = Frame(horizontal=METRES_PER["ft"])
    vertical = frame.vertical or _UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0))
    code = str(keys.get(_VERTICAL_CRS_KEY, ""))
    if code and not frame.vertical and code in pyproj.get_codes("EPSG", "VERTICAL_CRS"):
        heights = pyproj.CRS.from_epsg(code)
        unit = heights.axis_info[0].unit_conversion_factor
        vertical = vertical or unit
        if crs and crs.is_projected and np.isclose(unit, vertical):
            frame = Frame.of_crs(pyproj.crs.CompoundCRS(crs.name, [crs, heights]))
    horizontal = _UNIT_CODES.get(keys.get(_HORIZONTAL_UNIT_KEY, 0)) or frame.horizontal
    return replace(frame, horizontal=horizontal, vertical=vertical)
