"""Join the scans of a file that keeps each scanner position apart."""

from typing import NamedTuple

import numpy as np

from silvapoint.io.cloud import Cloud, holds_exactly
from silvapoint.io.units import Frame


class Scan(NamedTuple):
    xyz: np.ndarray  # (N, 3), in the frame that all scans share
    fields: dict[str, np.ndarray]  # each (N,)
    scanner: np.ndarray  # (3,)


def _narrowest(values: np.ndarray) -> np.ndarray:
    kinds = (np.uint8, np.uint16, np.int32, np.float32)
    return values.astype(next((kind for kind in kinds if holds_exactly(values, kind)), np.float64))


def merge_scans(scans: list[Scan], frame: Frame) -> Cloud:
    """One cloud whose ``scan_id`` counts ``scans`` from 1. A field that a scan lacks is NaN."""
    if not scans:
        return Cloud(np.empty((0, 3)))
    stored = {}
    for name in dict.fromkeys(name for scan in scans for name in scan.fields):
        parts = [scan.fields.get(name, np.broadcast_to(np.nan, len(scan.xyz))) for scan in scans]
        stored[name] = _narrowest(np.concatenate(parts))
    numbers = _narrowest(np.arange(len(scans)) + 1)
    stored["scan_id"] = np.repeat(numbers, [len(scan.xyz) for scan in scans])
    xyz = np.concatenate([scan.xyz for scan in scans])
    return Cloud(xyz, stored, frame=frame, scanners=np.array([scan.scanner for scan in scans]))
