"""Scanner positions as LAS, PLY and NPY files keep them: once, beside the points.

The record includes the points' bounding box. A program that moves the points but copies the
record is found out when points lie outside that box. Cropping and thinning leave it valid.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.messages import warn

# In the file's units: several times what rounding coordinates to two decimals can change.
ROUNDING_ALLOWANCE = 0.05
_COUNT = struct.Struct("<Q")


class ScannerRecord(NamedTuple):
    box: np.ndarray  # (2, 3) lowest and highest coordinates of the points
    positions: np.ndarray  # (P, 3)

    def to_bytes(self) -> bytes:
        """P as uint64, then the box and the positions as doubles, all little-endian."""
        numbers = np.concatenate([self.box, self.positions]).astype("<f8")
        return _COUNT.pack(len(self.positions)) + numbers.tobytes()

    @staticmethod
    def from_bytes(content: bytes) -> ScannerRecord:
        count = int.from_bytes(content[: _COUNT.size], "little")
        if len(content) < _COUNT.size + (2 + count) * 3 * 8:
            raise SilvapointError("It is cut short or damaged within its scanner positions.")
        numbers = np.frombuffer(content, "<f8", (2 + count) * 3, _COUNT.size).reshape(-1, 3)
        return ScannerRecord(numbers[:2].astype(float), numbers[2:].astype(float))


def has_left(box: np.ndarray, recorded_box: np.ndarray) -> bool:
    """Whether points that span ``box`` (2, 3) lie outside ``recorded_box``."""
    beyond = np.concatenate([recorded_box[0] - box[0], box[1] - recorded_box[1]])
    return bool((beyond > ROUNDING_ALLOWANCE).any())


def warn_of_moved_points(path: Path) -> None:
    warn(
        f"Points of {path.name} were moved or added after its scanner positions were recorded, so "
        "the positions are not used. For fuels, give them in the present coordinates as 'scanners'."
    )
