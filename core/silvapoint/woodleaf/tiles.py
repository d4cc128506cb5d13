"""Split a cloud into overlapping tiles, so that memory does not grow with its size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from silvapoint_models.voxels import bounds

BUFFER = 3.0  # metres of context round a tile
MOST_VOXELS = 2_000_000  # in a tile with its buffer: about 1.5 GiB
SMALLEST_SIDE = 2.0


@dataclass(frozen=True)
class Tile:
    """Ascending ``rows`` (T,) of the cloud, and which of them (T,) are the tile's ``core``."""

    rows: np.ndarray
    core: np.ndarray


def split_into_tiles(xyz: np.ndarray, side: float = np.inf) -> Iterator[Tile]:
    """Tiles whose cores hold each point of ``xyz`` (N, 3) once and span at most ``side`` metres.

    Tiles are halved until they fit in memory. They are cut in plan, or in height where a tile is
    far taller than wide.
    """
    waiting = [Tile(np.arange(len(xyz), dtype=np.int32), np.ones(len(xyz), bool))]
    while waiting:
        tile = waiting.pop()
        low, high = bounds(xyz.take(tile.rows[tile.core], axis=0))
        extent = high - low
        if len(tile.rows) > MOST_VOXELS and extent.max() > SMALLEST_SIDE:
            axis = int(np.argmax(extent if extent[:2].max() < 2 * BUFFER else extent[:2]))
        elif extent[:2].max() > side:
            axis = int(np.argmax(extent[:2]))
        else:
            yield tile
            continue
        beyond = xyz[tile.rows, axis] - (low[axis] + high[axis]) / 2
        for core, kept in ((beyond < 0, beyond < BUFFER), (beyond >= 0, beyond >= -BUFFER)):
            waiting.append(Tile(tile.rows[kept], (tile.core & core)[kept]))
