"""Coordinate systems and units. Files keep theirs; computing is done in metres."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}


@dataclass(frozen=True)
class Frame:
    """What a file says about its coordinates. Units are metres per unit, or None if unstated."""

    wkt: str | None = None
    horizontal: float | None = None
    vertical: float | None = None
    geographic: bool = False

    @staticmethod
    def of_crs(crs: Any) -> Frame:
        """The frame of a ``pyproj.CRS``, or of text that names one."""
        import pyproj

        crs = pyproj.CRS(crs)
        units = {axis.direction == "up": axis.unit_conversion_factor for axis in crs.axis_info}
        horizontal = None if crs.is_geographic else units.get(False)
        return Frame(_portable_wkt(crs), horizontal, units.get(True), crs.is_geographic)


def _portable_wkt(crs: Any) -> str:
    """WKT 1, which LAS prescribes and GeoPackage needs, unless only WKT 2 can express ``crs``."""
    import pyproj

    candidates = [crs]
    if len(crs.axis_info) == 3 and not crs.is_compound and not crs.is_geocentric:
        # WKT 1 has no third axis, so the heights become a vertical system with the same unit.
        up = crs.axis_info[2]
        heights = pyproj.CRS(
            f'VERT_CS["{up.name}",VERT_DATUM["unknown",2005],'
            f'UNIT["{up.unit_name}",{up.unit_conversion_factor!r}],AXIS["Up",UP]]'
        )
        with suppress(pyproj.exceptions.CRSError):
            candidates.insert(0, pyproj.crs.CompoundCRS(crs.name, [crs.to_2d(), heights]))
    for candidate in candidates:
        with suppress(pyproj.exceptions.CRSError):
            return candidate.to_wkt("WKT1_GDAL")
    return crs.to_wkt()


def metres_per_unit(
    xyz: np.ndarray, frame: Frame, units: str = "auto", z_units: str = "auto"
) -> np.ndarray:
    """The factors (3,) that bring ``xyz`` (N, 3) to metres.

    ``units`` and ``z_units`` are keys of ``METRES_PER``, or "auto" to follow the frame. Heights
    without a unit of their own share the horizontal one.
    """
    # Some files name only the geographic system that their projection is based on.
    if units == "auto" and frame.geographic and (np.abs(xyz[:, :2]) <= 360).all():
        raise SilvapointError(
            "The coordinates are degrees of longitude and latitude. Reproject the cloud to a "
            "system in metres or feet, or set 'units' if the file's coordinate system is wrong."
        )
    horizontal = METRES_PER.get(units) or frame.horizontal or 1.0
    vertical = METRES_PER.get(z_units) or METRES_PER.get(units) or frame.vertical or horizontal
    return np.array([horizontal, horizontal, vertical])


def in_metres(
    xyz: np.ndarray, frame: Frame, units: str = "auto", z_units: str = "auto"
) -> np.ndarray:
    """``xyz`` (N, 3) times ``metres_per_unit``."""
    scale = metres_per_unit(xyz, frame, units, z_units)
    return xyz if (scale == 1).all() else xyz * scale
