"""Tell which files share a coordinate system."""

from functools import cache
from typing import Any

import numpy as np

from silvapoint.scans.deliveries.footprints import Header


def coordinate_systems(headers: dict[int, Header]) -> dict[int, tuple]:
    """By row, a value that is equal for files in the same CRS and units.

    Files that state no CRS are taken to share that of the others, if those have only one.
    """
    distinct: list[str] = []
    numbers: dict[int, int] = {}
    for row, header in headers.items():
        if wkt := header.frame.wkt:
            if not any(_same_crs(wkt, other) for other in distinct):
                distinct.append(wkt)
            numbers[row] = [_same_crs(wkt, other) for other in distinct].index(True)
    unstated = 0 if len(distinct) == 1 else None
    return {
        row: (numbers.get(row, unstated), *np.round(header.scale, 9))
        for row, header in headers.items()
    }


@cache
def _same_crs(first_wkt: str, second_wkt: str) -> bool:
    """Whether two systems give a place on the map the same coordinates, however they are spelt."""
    if first_wkt == second_wkt:
        return True
    import pyproj

    from silvapoint.io.crs import map_crs

    try:
        first, second = map_crs(first_wkt), map_crs(second_wkt)
    except pyproj.exceptions.CRSError:
        return False
    assert first is not None
    assert second is not None
    if first.is_engineering or second.is_engineering:
        return first.is_engineering and second.is_engineering
    return _definition(first) == _definition(second)


def _definition(crs: Any) -> tuple:
    """The ellipsoid and projection of a system, without any of their names."""
    crs = crs.source_crs if crs.is_bound else crs
    ellipsoid, projection = crs.ellipsoid, crs.coordinate_operation
    shape = [ellipsoid.semi_major_metre, ellipsoid.inverse_flattening]
    if projection is None:
        return None, *np.round(shape, 7)
    values = sorted(term.value * term.unit_conversion_factor for term in projection.params)
    return projection.method_code, *np.round([*shape, *values], 7)
