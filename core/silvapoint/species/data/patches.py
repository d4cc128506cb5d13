"""Cut an area, or labelled polygons, into patches."""

import numpy as np
import shapely

from silvapoint.errors import SilvapointError

MAX_PATCHES = 5_000_000
MAX_ELONGATION = 4  # a polygon longer than this many patch sides is never one patch
_EDGE_TOLERANCE = 0.011  # metres; a tile's last point often lies on its edge, or 1 cm beyond


def _cells(bounds: np.ndarray, side: float) -> np.ndarray:
    """Column and row (C, 2) of the grid cells that any of ``bounds`` (B, 4) reaches into."""
    low = np.floor(bounds[:, :2] / side + 1e-6).astype(np.int64)
    high = np.maximum(np.ceil(bounds[:, 2:] / side - 1e-6).astype(np.int64), low + 1)
    if (count := (high - low).astype(float).prod(axis=1).sum()) > MAX_PATCHES:
        raise SilvapointError(
            f"The area holds {count:,.0f} patches of {side:g} m, and the limit is "
            f"{MAX_PATCHES:,}. Work in parts, or look for a file with stray coordinates."
        )
    blocks = [
        np.mgrid[start[0] : stop[0], start[1] : stop[1]].reshape(2, -1).T
        for start, stop in zip(low, high, strict=True)
    ]
    return np.unique(np.concatenate([np.empty((0, 2), np.int64), *blocks]), axis=0)


def _squares(cells: np.ndarray, side: float) -> np.ndarray:
    return shapely.box(*(cells * side).T, *((cells + 1) * side).T)


def grid_over(extents: np.ndarray, side: float) -> np.ndarray:
    """Squares, on multiples of ``side``, that cover the bounds of the geometries ``extents``."""
    bounds = shapely.bounds(extents)
    return _squares(_cells(bounds[~np.isnan(bounds[:, 0])], side), side)


def grid_within(footprints: np.ndarray, area: np.ndarray | None, side: float) -> np.ndarray:
    """The squares that reach into ``footprints``, and into ``area`` if there is one."""
    if area is not None:
        footprint, part = shapely.STRtree(area).query(footprints, "intersects")
        footprints = shapely.intersection(footprints[footprint], shapely.envelope(area[part]))
    squares = grid_over(shapely.buffer(footprints, -_EDGE_TOLERANCE, join_style="mitre"), side)
    squares = squares if area is None else squares[overlapping(squares, area)]
    if not len(squares):
        raise SilvapointError("The data cover no area, so there are no patches.")
    return squares


def cut_into_patches(polygons: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Patches, and the index of each one's polygon.

    A polygon gives the grid squares that lie wholly inside it. If there are none it is one patch
    itself, unless it is so long that only its larger pieces along the grid will do.
    """
    patches, polygon_ids = [], []
    for number, polygon in enumerate(polygons):
        parts = polygons[number : number + 1]
        if polygon.is_empty:
            continue
        west, south, east, north = polygon.bounds
        elongated = max(east - west, north - south) > MAX_ELONGATION * side
        if elongated or polygon.area >= 0.999 * side**2:
            squares = grid_over(shapely.get_parts(polygon), side)
            padded = polygon.buffer(0.01)  # a centimetre, for the rounding errors of reprojection
            shapely.prepare(padded)
            inside = squares[shapely.covers(padded, squares)]
            if len(inside):
                parts = inside
            elif elongated:
                pieces = shapely.intersection(squares, polygon)
                parts = pieces[shapely.area(pieces) >= shapely.area(pieces).max() / 2]
        patches += list(parts)
        polygon_ids += [number] * len(parts)
    return np.array(patches, object), np.array(polygon_ids, int)


def typical_side(patches: np.ndarray) -> float:
    """The side of a square as large as the median patch, to two digits."""
    return float(f"{np.sqrt(np.median(shapely.area(patches))):.2g}")


def is_box(patch: shapely.Geometry) -> bool:
    west, south, east, north = patch.bounds
    return bool(patch.area > 0.9999 * (east - west) * (north - south))


def overlapping(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of ``shapes`` share more than an edge with any of ``others``."""
    shape, other = shapely.STRtree(others).query(shapes, "intersects")
    return np.bincount(shape, ~shapely.touches(shapes[shape], others[other]), len(shapes)) > 0


def overlaps(shapes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair that shares an area: the index in ``shapes``, that in ``others``, and the area."""
    shape, other = shapely.STRtree(others).query(shapes, "intersects")
    shapely.prepare(others)
    area = shapely.area(shapes[shape])
    crossed = np.flatnonzero(~shapely.covers(others[other], shapes[shape]))
    area[crossed] = shapely.area(
        shapely.intersection(shapes[shape[crossed]], others[other[crossed]])
    )
    return shape[area > 1e-6], other[area > 1e-6], area[area > 1e-6]
