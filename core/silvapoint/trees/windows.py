"""Divide a scan that is too large to measure at once into overlapping square windows."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from silvapoint.scans.memory import MemoryBudget
from silvapoint.scans.thinning import Thinned

CROWN_REACH = 10.0  # metres from its stem within which a tree is taken to lie
CORE_SIDES = (160, 110, 80, 55, 40, 28, 20, 14, 10)  # metres, tried in turn
BYTES_PER_MEASURED_CELL = 150  # at the peak, as measured on real plots
BYTES_PER_WAITING_CELL = 60
SAMPLED_CELLS = 200_000  # from which the sizes of windows are estimated


@dataclass(frozen=True)
class Window:
    """Its core runs from ``low`` (2,) up to ``high`` (2,); outer sides are infinite."""

    low: np.ndarray
    high: np.ndarray

    def covers(self, place: np.ndarray) -> bool:
        return bool(((place[:2] >= self.low) & (place[:2] < self.high)).all())

    def rows_of(self, scan: Thinned) -> np.ndarray:
        """The cells of the core and of a buffer round it."""
        (west, south), (east, north) = self.low - CROWN_REACH, self.high + CROWN_REACH
        x, y = scan.xyz[:, 0], scan.xyz[:, 1]
        return np.flatnonzero((x >= west) & (x < east) & (y >= south) & (y < north))


def fits_at_once(cell_count: int, budget: MemoryBudget) -> bool:
    return cell_count * BYTES_PER_MEASURED_CELL <= budget.spare


def _windows(extent: np.ndarray, side: float) -> list[Window]:
    spans = []
    for length in extent:
        cuts = np.linspace(0, length, int(length // side) + 2)
        cuts[0], cuts[-1] = -np.inf, np.inf
        spans.append(np.column_stack([cuts[:-1], cuts[1:]]))
    return [Window(*np.column_stack([along_x, along_y])) for along_x, along_y in product(*spans)]


def windows_of(scan: Thinned, budget: MemoryBudget) -> list[Window]:
    """The largest windows that keep within the ``budget``, or else the smallest allowed."""
    step = 1 + len(scan) // SAMPLED_CELLS
    sample = scan[np.arange(0, len(scan), step)]
    for side in CORE_SIDES:
        windows = _windows(sample.xyz[:, :2].max(axis=0), side)
        counts = [step * len(window.rows_of(sample)) for window in windows]
        needed = len(scan) * BYTES_PER_WAITING_CELL + max(counts) * BYTES_PER_MEASURED_CELL
        if needed <= budget.spare:
            break
    budget.require(needed, "Or thin the scan, or cut it into tiles.")
    return [window for window, count in zip(windows, counts, strict=True) if count]
