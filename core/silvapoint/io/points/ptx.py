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
from silvapoint.io.points.scan_positions import Scan, merge_scans
from silvapoint.io.points.text_layout import PTS_FIELDS
from silvapoint.io.units import Frame

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
_BEAMS_AT_ONCE = 200_000
# These are told before parsing, because some writers give them no colour columns.
_NO_RETURN = re.compile(r"\s*(?:[-+]?0(?:\.0*)?(?:[eE][-+]?0+)?(?:\s+|$)){3}")


def _returns(lines: Iterator[str], beams: int, number: int) -> np.ndarray:
    """The rows (N, K) of those of the next ``beams`` lines that have a return."""
    blocks = []
    for done in range(0, beams, _BEAMS_AT_ONCE):
        wanted = min(_BEAMS_AT_ONCE, beams - done)
        block = list(islice(lines, wanted))
        if len(block) < wanted:
            raise SilvapointError(
                f"It is cut short: scan {number} has {done + len(block):,} of its {beams:,} lines."
            )
        if returns := [line for line in block if not _NO_RETURN.match(line)]:
            blocks.append(np.loadtxt(returns, ndmin=2))
    return np.concatenate(blocks) if blocks else np.empty((0, 3))


def _read_scan(header: list[list[str]], lines: Iterator[str], number: int) -> Scan:
    if list(map(len, header)) != _HEADER_WIDTHS:
        raise SilvapointError(
            f"It is damaged or not PTX: scan {number} does not begin with the ten lines that give "
            "its size and pose."
        )
    rows = _returns(lines, int(header[0][0]) * int(header[1][0]), number)
    position, matrix = np.array(header[2], float), np.array(header[6:], float)
    rotation, translation = matrix[:3, :3], matrix[3, :3]  # for row vectors
    width = rows.shape[1]
    names = PTS_FIELDS.get(width, [f"column_{k + 1}" for k in range(3, width)])
    fields = dict(zip(names, rows.T[3:], strict=True))
    # Some writers leave the position at zero, and give the pose in the matrix alone.
    scanner = position if position.any() else translation
    return Scan(rows[:, :3] @ rotation + translation, fields, scanner)


def read(path: Path) -> Cloud:
    scans: list[Scan] = []
    with path.open(encoding="utf-8-sig") as stream:
        lines = filter(str.strip, stream)
        while header := [line.split() for line in islice(lines, len(_HEADER_WIDTHS))]:
            scans.append(_read_scan(header, lines, len(scans) + 1))
    return merge_scans(scans, Frame())
