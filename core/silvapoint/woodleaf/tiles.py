"""Split a cloud into overlapping tiles, so that memory does not grow with its size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint_models.geometry.voxels import bounds

BUFFER = 3.0  # metres of context round a tile
MOST_VOXELS = 2_000_000  # in a tile with its buffer: about 1.5 GiB
SMALLEST_SIDE = 2.0  # metres
# Small tiles are mostly buffer, so they get nearly all the memory that the program itself leaves.
RESERVED_GIB, VOXELS_PER_GIB = 0.5, 1_200_000


@dataclass(frozen=True)
class Tile:
    """Ascending ``rows`` (T,) of the cloud, and which of them (T,) are the tile's ``core``."""

    rows: np.ndarray
    core: np.ndarray


def most_voxels(memory: float) -> int:
    """How many a tile may hold within ``memory`` GiB. Tiles gain little from being larger."""
    return int(min((memory - RESERVED_GIB) * VOXELS_PER_GIB, MOST_VOXELS))


def _parts(extent: np.ndarray, load: float, most: int) -> int:
    """Into how many equal tiles the longer side of a plan ``extent`` (2,) is best cut."""
    padded = np.prod(extent + 2 * BUFFER)
    side = np.sqrt(0.85 * most * padded / load) - 2 * BUFFER
    return max(int(np.ceil(extent.max() / max(side, SMALLEST_SIDE))), 2)


def split_into_tiles(
    xyz: np.ndarray, side: float = np.inf, most: int = MOST_VOXELS, voxels: np.ndarray | None = None
) -> Iterator[Tile]:
    """Tiles whose cores hold each point of ``xyz`` (N, 3) once and span at most ``side`` metres.

    Tiles are cut until they hold at ``most`` so many voxels, of which each point is one unless
    ``voxels`` (N,) says otherwise. They are cut in plan, or in height if far taller than wide.
    """
    waiting = [Tile(np.arange(len(xyz), dtype=np.int32), np.ones(len(xyz), bool))]
    while waiting:
        tile = waiting.pop()
        low, high = bounds(xyz.take(tile.rows[tile.core], axis=0))
        extent, parts = high - low, 2
        load = len(tile.rows) if voxels is None else int(voxels[tile.rows].sum())
        if load > most and extent.max() > SMALLEST_SIDE:
            axis = int(np.argmax(extent if extent[:2].max() < 2 * BUFFER else extent[:2]))
            parts = _parts(extent[:2], load, most)
        elif extent[:2].max() > side:
            axis = int(np.argmax(extent[:2]))
        else:
            yield tile
            continue
        beyond = xyz[tile.rows, axis] - (low[axis] + extent[axis] * (parts // 2) / parts)
        for core, kept in ((beyond < 0, beyond < BUFFER), (beyond >= 0, beyond >= -BUFFER)):
            waiting.append(Tile(tile.rows[kept], (tile.core & core)[kept]))
