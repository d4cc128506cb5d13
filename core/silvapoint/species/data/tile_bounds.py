"""Where a tile's points lie. Some programs leave the box in a LAS header at zero, or stale."""

from pathlib import Path

import laspy
import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading
from silvapoint.io.points.las import coordinates, open_las

_XY = laspy.DecompressionSelection.base()
_LAZ_CHUNK = 50_000  # points; in most LAZ files, decoding can begin at any multiple of this
_PLACES, _POINTS_PER_PLACE = 8, 200  # the sample by which a header is checked
_POINTS_AT_ONCE = 2_000_000


def tile_bounds(path: Path, header: laspy.LasHeader) -> tuple[np.ndarray, bool]:
    """West, south, east and north (4,) in the file's units, and whether the header's are wrong.

    All points are read only if the header's box is implausible or misses a sample of them.
    """
    stated = np.r_[header.mins[:2], header.maxs[:2]]
    # A side at exactly 0 was most likely never set.
    plausible = np.isfinite(stated).all() and stated.all() and (stated[:2] <= stated[2:]).all()
    try:
        with reading(path):
            if plausible and _within(_sample_bounds(path), with_rounding(stated, header)):
                return stated, False
            measured = _measured_bounds(path)
    except SilvapointError:
        if not plausible:
            raise
        return stated, False  # the damage is reported when its patches are read
    tight = _within(stated, with_rounding(measured, header))
    complete = _within(measured, with_rounding(stated, header))
    return measured, not (tight and complete)


def with_rounding(bounds: np.ndarray, header: laspy.LasHeader) -> np.ndarray:
    """``bounds`` (4,) widened by as much as a writer may have rounded them."""
    margin = np.maximum(2 * np.abs(header.scales[:2]), 1e-3 * (bounds[2:] - bounds[:2]))
    return bounds + np.r_[-margin, margin]


def _within(inner: np.ndarray, outer: np.ndarray) -> bool:
    return bool((outer[:2] <= inner[:2]).all() and (inner[2:] <= outer[2:]).all())


def _bounds_of(xy: np.ndarray) -> np.ndarray:
    return np.array([xy[:, 0].min(), xy[:, 1].min(), xy[:, 0].max(), xy[:, 1].max()])


def _sample_bounds(path: Path) -> np.ndarray:
    """The bounds of a few points from throughout the file, at places that are cheap to reach."""
    # The parallel decoder would unpack a whole chunk at each place.
    with laspy.open(
        path, laz_backend=laspy.LazBackend.Lazrs, decompression_selection=_XY
    ) as reader:
        step = _LAZ_CHUNK if reader.header.are_points_compressed else 1
        places = np.linspace(0, reader.header.point_count - 1, _PLACES).astype(int) // step * step
        parts = []
        for place in np.unique(places).tolist():
            if place:
                reader.seek(place)
            records = reader.read_points(_POINTS_PER_PLACE)
            parts.append(np.column_stack([records.x, records.y]))
    return _bounds_of(np.vstack(parts))


def _measured_bounds(path: Path) -> np.ndarray:
    with open_las(path) as reader:
        chunks = reader.chunk_iterator(_POINTS_AT_ONCE)
        corners = [_bounds_of(coordinates(reader.header, records)) for records in chunks]
    return _bounds_of(np.reshape(corners, (-1, 2)))
