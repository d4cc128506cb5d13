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

    @property
    def is_metric(self) -> bool:
        """Whether a file that says nothing would be read in the same units."""
        return {self.horizontal, self.vertical} <= {None, 1.0}

    @property
    def axis_units(self) -> tuple[float, float, float]:
        """Metres per unit of x, y and z."""
        horizontal = self.horizontal or 1.0
        return horizontal, horizontal, self.vertical or horizontal

    def stated_wkt(self) -> str | None:
        """The CRS to write. Units that came without one become a local system."""
        if self.wkt or self.is_metric:
            return self.wkt
        _, across, up = (f'UNIT["{unit_name(unit)}",{unit!r}]' for unit in self.axis_units)
        return (
            f'COMPD_CS["Local",LOCAL_CS["Local",LOCAL_DATUM["Local",0],{across},AXIS["X",EAST],'
            f'AXIS["Y",NORTH]],VERT_CS["Local",VERT_DATUM["Local",2005],{up},AXIS["Up",UP]]]'
        )


def unit_name(metres: float) -> str | None:
    """The key of ``METRES_PER`` for a unit that is so many ``metres`` long, if it has one."""
    return next((name for name, size in METRES_PER.items() if abs(size / metres - 1) < 1e-9), None)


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
    horizontal = METRES_PER.get(units) or frame.horizontal
    vertical = METRES_PER.get(z_units) or METRES_PER.get(units) or frame.vertical
    return np.array(Frame(None, horizontal, vertical).axis_units)


def in_metres(
    xyz: np.ndarray, frame: Frame, units: str = "auto", z_units: str = "auto"
) -> np.ndarray:
    """``xyz`` (N, 3) times ``metres_per_unit``."""
    scale = metres_per_unit(xyz, frame, units, z_units)
    return xyz if (scale == 1).all() else xyz * scale
