"""What stands round one tile of a survey."""

from dataclasses import dataclass

import numpy as np

from silvapoint.scans.thinning import Thinned, with_heights
from silvapoint.terrain.boxes import beyond


@dataclass(frozen=True)
class Surroundings:
    """M cells of the adjacent tiles, and the ``boxes`` (B, 4) of all, the tile's own first."""

    xyz: np.ndarray  # (M, 3) metres on the map
    component: np.ndarray
    boxes: np.ndarray

    def added_to(self, scan: Thinned) -> Thinned:
        """The scan's own cells keep their rows."""
        xyz = np.vstack([scan.xyz + scan.origin, self.xyz])
        return with_heights(xyz, np.append(scan.component, self.component))

    def is_own(self, place: np.ndarray) -> bool:
        """Whether ``place`` (3,) on the map is this tile's. One in a seam goes to the nearest."""
        return bool(beyond(place, self.boxes).argmin() == 0)
