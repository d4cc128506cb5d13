"""Lend a scan the labelled edges of its adjacent files, so that trees on a border are whole."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress, portion
from silvapoint.scans.scan_reading import ScanReader
from silvapoint.terrain.boxes import beyond
from silvapoint.trees.surroundings import Surroundings

CROWN_REACH = 10.0  # metres
EDGES_KEPT = 8  # in memory


class Neighbours:
    def __init__(self, reader: ScanReader) -> None:
        self._reader, self._edge = reader, lru_cache(EDGES_KEPT)(self._read_edge)
        self._progress: Progress

    def _read_edge(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        """The cells of ``file`` near its edge: (M, 3) metres on the map, and components (M,)."""
        try:
            with (
                messages.collected(pass_on=False),
                jobs.claim([]) as job,
                self._reader.opened(file, job, None, self._progress) as scan,
            ):
                xyz, component = scan.thinned.xyz + scan.thinned.origin, scan.thinned.component
        except SilvapointError:  # its own turn will say what is wrong
            return np.empty((0, 3)), np.empty(0, np.int8)
        near = beyond(xyz, self._reader.borders.box(file)) > -CROWN_REACH
        return xyz[near], component[near]

    def round(self, file: Path, progress: Progress) -> Surroundings:
        """``file`` must have neighbours."""
        borders = self._reader.borders
        others, parts = borders.neighbours(file), []
        for number, other in enumerate(others):
            shares = number / len(others), (number + 1) / len(others)
            self._progress = portion(progress, *shares, f"Beside it, {other.name}: ")
            xyz, component = self._edge(other)
            near = beyond(xyz, borders.box(file)) < CROWN_REACH
            parts.append((xyz[near], component[near]))
        xyz, component = map(np.concatenate, zip(*parts, strict=True))
        return Surroundings(xyz, component, np.array([borders.box(own) for own in (file, *others)]))
