"""The ground of a scan that arrives in chunks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from silvapoint.terrain.columns import columns_of
from silvapoint.terrain.ground import CELL, classified_ground, find_ground
from silvapoint.terrain.planes import fit_planes


def _records(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz, np.float32).view("V12").ravel()


@dataclass(frozen=True)
class Ground:
    """The ground of a whole scan."""

    voxels: np.ndarray
    used_classes: bool

    def classify(self, xyz: np.ndarray, classified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which voxels (N,) of a chunk are ground, and which (N,) are reflections under it."""
        return np.isin(_records(xyz), self.voxels), np.zeros(len(xyz), bool)


def detect_ground(
    chunks: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]], search: bool = True
) -> Ground | None:
    """The ground among chunks of voxels (N, 3) and their marks (N,) of class 2, if there is any."""
    parts = [chunk for chunk in chunks() if len(chunk[0])]
    if not parts:
        return None
    xyz, classified = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = np.lexsort(xyz.T)
    xyz, classified = xyz[order], classified[order]
    given = classified_ground(xyz, classified)
    found = given or (find_ground(xyz) if search else None)
    return None if found is None else Ground(_records(xyz[found.is_ground]), given is not None)


@dataclass(frozen=True)
class Surface:
    """A terrain model."""

    samples: np.ndarray

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        """Metres (N,) float32 that the points ``xyz`` (N, 3) lie above the surface."""
        columns = columns_of(xyz, CELL)
        centres = (np.floor(columns.lowest[:, :2] / CELL) + 0.5) * CELL
        return fit_planes(self.samples, centres, 10).heights(xyz, columns.column)


def surface_through(chunks: Callable[[], Iterable[np.ndarray]]) -> Surface | None:
    """The surface through chunks of ground voxels (N, 3), or None if they are too few."""
    xyz = np.concatenate([np.empty((0, 3), np.float32), *chunks()])
    if len(xyz) < 3:
        return None
    xyz = xyz[np.lexsort(xyz.T)]
    samples = columns_of(xyz, CELL).lowest
    samples[:, 2] += np.median(Surface(samples).heights(xyz))
    return Surface(samples)
