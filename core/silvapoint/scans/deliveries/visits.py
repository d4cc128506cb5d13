"""Tell scan positions of one visit to a plot from scans on different dates."""

import re
from pathlib import Path

import numpy as np

from silvapoint.scans.deliveries.footprints import Footprint

DAY = 86_400.0  # seconds
LONGEST_VISIT = 3 * DAY
SHORTEST_REVISIT = 50 * DAY
CLOSEST_POSITIONS = 1.0  # metres; nearer than this, a scanner was set up again over one mark

_POSITION = re.compile(r"((?:scan[ _-]?|(?<![a-z]))(?:position|pos|set-?up|station)[ _.#-]*)\d+")
# Years, dates such as 20240612 or 240612, and words that are used for repeated scans.
_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d(?:[_.-]?[01]\d(?:[_.-]?[0-3]\d)?)?(?!\d)"
    r"|(?<!\d)\d\d[01]\d[0-3]\d(?!\d)"
    r"|leaf[ _-]?o(?:n|ff)|spring|summer|autumn|winter|before|after"
    r"|(?<![a-z])(?:pre|post|(?:t|date|epoch|year|visit)[ _-]?\d+)(?![a-z])"
)


def are_months_apart(first: Footprint, second: Footprint) -> bool:
    if first.times is None or second.times is None:
        return False
    (_, earlier_end), (later_start, _) = sorted([first.times, second.times])
    return later_start - earlier_end >= SHORTEST_REVISIT


def evidence_of_positions(
    paths: tuple[Path, Path], first: Footprint, second: Footprint
) -> str | None:
    """What shows that two files of one place are scan positions, if anything does."""
    first_name, second_name = (path.absolute().with_suffix("").as_posix().lower() for path in paths)
    span = np.ptp([*first.times, *second.times]) if first.times and second.times else None
    if span is not None and span <= LONGEST_VISIT:
        return "GPS times"
    if first_name != second_name and (
        _POSITION.sub(r"\1", first_name) == _POSITION.sub(r"\1", second_name)
    ):
        return "names"
    hints_at_dates = span is not None or _DATE.findall(first_name) != _DATE.findall(second_name)
    if not hints_at_dates and _scanners_differ(first.scanners, second.scanners):
        return "scanner positions"
    return None


def _scanners_differ(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None or not (len(first) and len(second)):
        return False
    return bool(np.linalg.norm(first[:, None] - second, axis=2).min() > CLOSEST_POSITIONS)
