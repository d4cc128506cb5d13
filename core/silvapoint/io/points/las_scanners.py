"""Scanner positions in the variable-length records of a LAS header."""

from pathlib import Path

import laspy
import numpy as np

from silvapoint.io.points.scanner_record import ScannerRecord, has_left, warn_of_moved_points

_USER_ID, _RECORD_ID = "Silvapoint", 2
_LONGEST_RECORD = 65_535  # bytes; more than 2,728 positions go on in further records


def _is_scanner_record(vlr: laspy.VLR) -> bool:
    return (vlr.user_id, vlr.record_id) == (_USER_ID, _RECORD_ID)


def _box(header: laspy.LasHeader) -> np.ndarray:
    return np.array([header.mins, header.maxs] if header.point_count else np.full((2, 3), np.nan))


def read_scanners(path: Path, header: laspy.LasHeader) -> np.ndarray | None:
    """The recorded positions (P, 3), unless the points have since been moved."""
    parts = [vlr.record_data for vlr in header.vlrs if _is_scanner_record(vlr)]
    if not parts:
        return None
    record = ScannerRecord.from_bytes(b"".join(parts))
    if has_left(_box(header), record.box):
        warn_of_moved_points(path)
        return None
    return record.positions


def record_scanners(header: laspy.LasHeader, scanners: np.ndarray | None) -> None:
    """Put ``scanners`` (P, 3) and the present bounds in ``header``, in place of earlier ones."""
    # Assigning to ``header.vlrs`` would make laspy rewrite the descriptors of extra bytes.
    header.vlrs[:] = [vlr for vlr in header.vlrs if not _is_scanner_record(vlr)]
    if scanners is not None:
        content = ScannerRecord(_box(header), scanners).to_bytes()
        for start in range(0, len(content), _LONGEST_RECORD):
            part = content[start : start + _LONGEST_RECORD]
            header.vlrs.append(laspy.VLR(_USER_ID, _RECORD_ID, "Scanner positions", part))
