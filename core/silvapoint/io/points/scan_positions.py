"""Points of a file that keeps each scanner position apart, as E57 and PTX do."""

from typing import NamedTuple

import numpy as np

from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.points.pieces import FilePiece
from silvapoint.io.units import Frame


class ScanPosition(NamedTuple):
    """Some or all of the points that were taken from one position."""

    number: int  # from 1
    xyz: np.ndarray  # (N, 3), in the frame that all scans share
    fields: dict[str, np.ndarray]  # each (N,)

    def as_piece(self, frame: Frame, scanners: list[np.ndarray]) -> FilePiece:
        """With the field ``scan_id``, and each field in the narrowest type that holds it."""
        stored = {name: _narrowest(values) for name, values in self.fields.items()}
        stored["scan_id"] = np.repeat(_narrowest(np.array([self.number])), len(self.xyz))
        return FilePiece(Cloud(self.xyz, stored, frame=frame, scanners=np.array(scanners)))


def _narrowest(values: np.ndarray) -> np.ndarray:
    kinds = (np.uint8, np.uint16, np.int32, np.float32)
    return values.astype(next((kind for kind in kinds if holds_exactly(values, kind)), np.float64))
