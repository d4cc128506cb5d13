"""Bring maps from different coordinate systems into one metric frame."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyproj
import shapely

from silvapoint.errors import SilvapointError

Reprojection = Callable[[np.ndarray], np.ndarray]


@cache
def _horizontal(text: str) -> pyproj.CRS:
    crs = pyproj.CRS(text)
    if crs.is_engineering and crs.name.upper().startswith("EPSG:"):
        crs = pyproj.CRS(crs.name)  # some writers keep nothing but the code, as a name
    return crs.to_2d()


class _Wkt2CRS(pyproj.CRS):
    """pyogrio asks for WKT 1, which cannot express some projections, though GDAL reads both."""

    def to_wkt(self, *arguments: Any, **options: Any) -> str:
        return super().to_wkt()


def map_crs(wkt: str | None) -> pyproj.CRS | None:
    """The horizontal part of a cloud's CRS, in a form that GeoPandas and rasterio can write."""
    return _Wkt2CRS(_horizontal(wkt).to_wkt()) if wkt else None


def stated_crs(declared: str | None, fallback: str | None) -> pyproj.CRS:
    """A file's ``declared`` horizontal CRS, or else the one that the user gave. Never a guess."""
    if not (declared or fallback):
        raise SilvapointError("It has no coordinate system. Set 'crs', for instance to EPSG:2154.")
    try:
        crs = _horizontal(declared or fallback)
    except pyproj.exceptions.CRSError:
        raise SilvapointError(
            f"'{(declared or fallback or '')[:60]}' is no coordinate system."
        ) from None
    if crs.is_engineering:
        return stated_crs(None, fallback if declared else None)
    return crs


def metric_crs(crs: pyproj.CRS, x: float, y: float) -> pyproj.CRS:
    """``crs`` if its units are true metres at (x, y), and otherwise the UTM zone there."""
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    longitude, latitude = to_degrees.transform(x, y)
    if not np.isfinite([longitude, latitude]).all() or abs(latitude) > 90:
        raise SilvapointError(f"The place {x:,.0f}, {y:,.0f} lies outside {crs.name}.")
    if crs.is_projected:
        step = pyproj.Geod(ellps="WGS84").inv(longitude, latitude, *to_degrees.transform(x + 1, y))
        if abs(step[2] - 1) < 0.02:
            return crs
    return pyproj.CRS.from_epsg(
        (32601 if latitude >= 0 else 32701) + int((longitude + 180) / 6) % 60
    )


@cache
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def reprojection(source: pyproj.CRS, target: pyproj.CRS, near: np.ndarray) -> Reprojection | None:
    """What moves (N, 2) coordinates to ``target``, or None if that leaves ``near`` (K, 2) alone.

    Systems are compared by their effect, since one system has many spellings.
    """
    if source is target:
        return None
    transformer = _transformer(source, target)

    def move(xy: np.ndarray) -> np.ndarray:
        return np.column_stack(transformer.transform(xy[:, 0], xy[:, 1]))

    return None if np.abs(move(near) - near).max(initial=0) < 0.002 else move


def reprojected(geometry: np.ndarray, source: pyproj.CRS, target: pyproj.CRS) -> np.ndarray:
    """Shapely geometries in ``target``."""
    move = reprojection(source, target, shapely.get_coordinates(geometry)[:50])
    return geometry if move is None else shapely.transform(geometry, move)


def no_overlap(layers: dict[str, np.ndarray]) -> SilvapointError:
    """The error for two named sets of geometries."""
    first, second = (f"{name} ({_describe_extent(shapes)})" for name, shapes in layers.items())
    return SilvapointError(
        f"The {first} and the {second} do not overlap. Check their coordinate systems."
    )


def _describe_extent(geometry: np.ndarray) -> str:
    west, south, east, north = shapely.total_bounds(geometry)
    return f"x {west:,.0f} to {east:,.0f}, y {south:,.0f} to {north:,.0f}"
