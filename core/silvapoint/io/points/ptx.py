"""Read Leica's PTX: all scans, each moved by its pose into the common frame.

A scan is its numbers of columns and rows, the scanner's position and three axes, a 4 x 4 matrix,
and then a line for each beam: x, y, z, intensity and perhaps red, green and blue.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.points.pieces import FilePiece, count_lines
from silvapoint.io.points.scan_positions import ScanPosition
from silvapoint.io.points.text_layout import PTS_FIELDS
from silvapoint.io.units import Frame

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
_BEAMS_AT_ONCE = 200_000
# These are told before parsing, because some writers give them no colour columns.
_NO_RETURN = re.compile(r"\s*(?:[-+]?0(?:\.0*)?(?:[eE][-+]?0+)?(?:\s+|$)){3}")


def _returns(lines: Iterator[str], beams: int, number: int, step: int) -> Iterator[np.ndarray]:
    """The rows (N, K) with a return among the next ``beams`` lines, ``step`` lines at a time."""
    for done in range(0, max(beams, 1), step):
        wanted = min(step, beams - done)
        block = list(islice(lines, wanted))
        if len(block) < wanted:
            raise SilvapointError(
                f"It is cut short: scan {number} has {done + len(block):,} of its {beams:,} lines."
            )
        returns = [line for line in block if not _NO_RETURN.match(line)]
        yield np.loadtxt(returns, ndmin=2) if returns else np.empty((0, 3))


def _pose(header: list[list[str]], number: int) -> tuple[np.ndarray, np.ndarray]:
    """The scanner's position (3,), and the matrix (4, 4) that places row vectors."""
    if list(map(len, header)) != _HEADER_WIDTHS:
        raise SilvapointError(
            f"It is damaged or not PTX: scan {number} does not begin with the ten lines that give "
            "its size and pose."
        )
    position, matrix = np.array(header[2], float), np.array(header[6:], float)
    # Some writers leave the position at zero, and give the pose in the matrix alone.
    return position if position.any() else matrix[3, :3], matrix


def _placed(rows: np.ndarray, matrix: np.ndarray, number: int) -> ScanPosition:
    width = rows.shape[1]
    names = PTS_FIELDS.get(width, [f"column_{k + 1}" for k in range(3, width)])
    fields = dict(zip(names, rows.T[3:], strict=True))
    return ScanPosition(number, rows[:, :3] @ matrix[:3, :3] + matrix[3, :3], fields)


def count_at_most(path: Path) -> int:
    return count_lines(path)


def read_pieces(path: Path, size: int | None) -> Iterator[FilePiece]:
    scanners: list[np.ndarray] = []
    step = min(size or _BEAMS_AT_ONCE, _BEAMS_AT_ONCE)
    with path.open(encoding="utf-8-sig") as stream:
        lines = filter(str.strip, stream)
        while header := [line.split() for line in islice(lines, len(_HEADER_WIDTHS))]:
            number = len(scanners) + 1
            scanner, matrix = _pose(header, number)
            scanners.append(scanner)
            for rows in _returns(lines, int(header[0][0]) * int(header[1][0]), number, step):
                yield _placed(rows, matrix, number).as_piece(Frame(), scanners)
    if not scanners:
        yield FilePiece(Cloud(np.empty((0, 3))))
