"""What the readers give: a file's points in pieces of bounded size.

A reader of any format but LAS has two functions. ``read_pieces(path, size)`` yields at least one
``FilePiece`` of at most ``size`` points; with a size of None, pieces may be as large as the file.
``count_at_most(path)`` quickly gives an upper bound on the number of points.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from silvapoint.io.cloud import Cloud

# With a source's sample and the copies made in writing, memory peaks at about five times this.
PIECE_BYTES = 48 * 2**20
_XYZ_BYTES = 24
_BLOCK_BYTES = 2**20


class FilePiece(NamedTuple):
    """Points as they were decoded. ``FileSummary`` settles what depends on the whole file."""

    cloud: Cloud
    by_raycloudtools: bool = False
    recorded_box: np.ndarray | None = None  # (2, 3) of the points when the scanners were recorded


def points_per_piece(size: int | None, record_bytes: int) -> int:
    """``size``, or fewer if decoding takes many ``record_bytes`` a point. None is no limit."""
    if size is None:
        return sys.maxsize
    return max(1, min(size, PIECE_BYTES // (_XYZ_BYTES + record_bytes)))


def count_lines(path: Path) -> int:
    """At least the number of lines of a text file, whichever way they end."""
    feeds = returns = 0
    with path.open("rb") as stream:
        while len(block := np.frombuffer(stream.read(_BLOCK_BYTES), np.uint8)):
            feeds += int(np.count_nonzero(block == ord("\n")))
            returns += int(np.count_nonzero(block == ord("\r")))
    return max(feeds, returns) + 1
