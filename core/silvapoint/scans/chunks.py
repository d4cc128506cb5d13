"""The points of a scan as they are read, and the box that holds the usable ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint_models.geometry.voxels import WIDEST, bounds

MOST_STRAYS = 0.01  # share of the points
SAMPLED_PER_CHUNK = 10_000  # points, for the median


@dataclass(frozen=True)
class PointChunk:
    """N consecutive points: ``xyz`` (N, 3) in metres, ``marks`` (N,), and which are ``usable``."""

    xyz: np.ndarray
    marks: np.ndarray
    usable: np.ndarray

    def usable_xyz(self) -> np.ndarray:
        return self.xyz if self.usable.all() else self.xyz[self.usable]

    def within(self, box: np.ndarray | None) -> PointChunk:
        """The same points, of which those outside ``box`` (2, 3) are unusable."""
        if box is None:
            return self
        inside = ((self.xyz >= box[0]) & (self.xyz <= box[1])).all(axis=1)
        return PointChunk(self.xyz, self.marks, self.usable & inside)


@dataclass(frozen=True)
class Extent:
    """The lowest corner (3,) of the usable points, and a ``box`` (2, 3) if strays lie outside."""

    origin: np.ndarray
    all_placed: bool  # whether every point has coordinates
    box: np.ndarray | None = None


def _bounds_of(chunks: Iterable[PointChunk]) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """The corners and count of the usable points, and whether all points have coordinates."""
    low, high, count, all_placed = np.full(3, np.inf), np.full(3, -np.inf), 0, True
    for chunk in chunks:
        xyz = chunk.usable_xyz()
        chunk_low, chunk_high = bounds(xyz)
        low, high = np.minimum(low, chunk_low), np.maximum(high, chunk_high)
        count += len(xyz)
        all_placed &= bool(np.isfinite(chunk.xyz[~chunk.usable]).all())
    return low, high, count, all_placed


def find_extent(chunks: Callable[[], Iterable[PointChunk]]) -> Extent:
    """Where the scan lies, apart from strays that are kilometres from all other points."""
    low, high, count, all_placed = _bounds_of(chunks())
    if not count:
        return Extent(np.zeros(3), all_placed)
    if (high - low).max() <= WIDEST:
        return Extent(low, all_placed)
    samples = [
        chunk.usable_xyz()[:: 1 + len(chunk.xyz) // SAMPLED_PER_CHUNK].copy() for chunk in chunks()
    ]
    middle = np.median(np.concatenate(samples), axis=0)
    box = np.array([middle - WIDEST / 2, middle + WIDEST / 2])
    origin, _, near, _ = _bounds_of(chunk.within(box) for chunk in chunks())
    if near < (1 - MOST_STRAYS) * count:
        sides = " by ".join(f"{side:,.0f}" for side in high - low)
        raise SilvapointError(
            f"The cloud measures {sides} m, and at most {WIDEST:,.0f} m is supported. If the "
            "coordinates are not metres, set 'units' to ft, cm or mm. Otherwise split it into "
            "plots."
        )
    return Extent(origin, all_placed, box)
