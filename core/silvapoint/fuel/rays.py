"""How many beams reached each voxel, from the scanner positions.

A file holds no beam that went into the sky. But every beam towards the nearby ground returns, which
tells how many the scanner sent in each direction; those not yet stopped at a range went on.
"""

from dataclasses import dataclass, field

import numpy as np

from silvapoint.fuel.grid import VoxelGrid
from silvapoint_models.parallel import kernel, over_rows

ANGLE = np.radians(1.5)
BEARINGS, ELEVATIONS = 240, 120
RANGE_STEP, RANGES = 0.25, 320  # to 80 m
BINS = BEARINGS * ELEVATIONS * RANGES
TO_GROUND = slice(35, 45)  # 37.5° to 22.5° down, which every tripod scanner covers
SAMPLE_SPACING = 0.5  # metres between the places in a voxel at which beams are counted
MOST_SURPLUS = 0.15  # share of returns beyond 2.5 per beam


@kernel
def _bin(x: float, y: float, z: float) -> tuple[int, int, float]:
    level = np.hypot(x, y)
    bearing = int((np.arctan2(y, x) + np.pi) / ANGLE) % BEARINGS
    elevation = min(int((np.arctan2(z, level) + np.pi / 2) / ANGLE), ELEVATIONS - 1)
    return bearing, elevation, np.hypot(level, z)


@kernel
def _keys(
    start: int, stop: int, xyz: np.ndarray, scan: np.ndarray, scanners: np.ndarray, keys: np.ndarray
) -> None:
    for row in range(start, stop):
        at = scanners[scan[row]]
        bearing, elevation, away = _bin(
            xyz[row, 0] - at[0], xyz[row, 1] - at[1], xyz[row, 2] - at[2]
        )
        step = min(int(away / RANGE_STEP), RANGES - 1)
        keys[row] = scan[row] * BINS + (bearing * ELEVATIONS + elevation) * RANGES + step


@kernel
def _add_flux(
    start: int,
    stop: int,
    feet: np.ndarray,
    spots: np.ndarray,
    layer: float,
    sent: np.ndarray,
    stopped: np.ndarray,
    flux: np.ndarray,
) -> None:
    """Add the beams per square metre to ``flux`` (layers, C), for columns with ``feet`` (C, 3)."""
    for column in range(start, stop):
        for number in range(len(flux)):
            for spot in spots:
                x, y = feet[column, 0] + spot[0], feet[column, 1] + spot[1]
                z = feet[column, 2] + spot[2] + number * layer
                bearing, elevation, away = _bin(x, y, z)
                step = int(away / RANGE_STEP)
                if step < RANGES - 1:
                    gone = (
                        stopped[bearing, elevation, step]
                        + stopped[bearing, elevation, max(step - 1, 0)]
                    )
                    width = max(np.cos((elevation + 0.5) * ANGLE - np.pi / 2), 0.05)
                    spread = (max(away, 0.5) * ANGLE) ** 2 * width
                    flux[number, column] += (
                        (sent[bearing, elevation] - gone / 2) / spread / len(spots)
                    )


@dataclass
class ReturnHistogram:
    """The returns of each of the ``scanners`` (P, 3), counted by direction and range."""

    scanners: np.ndarray
    counted: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, xyz: np.ndarray, scan: np.ndarray) -> None:
        """Count ``xyz`` (N, 3), each from the scanner of the row ``scan`` (N,)."""
        keys = np.empty(len(xyz), np.int64)
        over_rows(_keys, len(xyz), xyz, scan.astype(np.int64), self.scanners, keys)
        distinct, counts = np.unique(keys, return_counts=True)
        self.counted.append((distinct, counts.astype(np.float32)))

    def _of(self, scanner: int) -> np.ndarray:
        counts = np.zeros(BINS, np.float32)
        for keys, own in self.counted:
            rows = slice(*np.searchsorted(keys, [scanner * BINS, (scanner + 1) * BINS]))
            counts[keys[rows] - scanner * BINS] += own[rows]
        return counts.reshape(BEARINGS, ELEVATIONS, RANGES)

    def flux(self, grid: VoxelGrid) -> np.ndarray | None:
        """Beams per square metre in each voxel, or None unless the scans are whole and upright."""
        sides = (grid.cell_size, grid.cell_size, grid.layer_height)
        steps = [int(np.ceil(side / SAMPLE_SPACING)) for side in sides]
        places = [(np.arange(n) + 0.5) * side / n for n, side in zip(steps, sides, strict=True)]
        spots = np.stack(np.meshgrid(*places), axis=-1).reshape(-1, 3)
        north, east = np.indices(grid.inside.shape).reshape(2, -1) * grid.cell_size
        feet = np.column_stack(
            [east + grid.corner[0], north + grid.corner[1], grid.terrain.ravel()]
        )
        flux = np.zeros((grid.layers, len(feet)), np.float32)
        surplus = total = 0.0
        for number, scanner in enumerate(self.scanners):
            stopped = self._of(number).cumsum(axis=2)
            returned = stopped[..., -1]
            down = returned[:, TO_GROUND]
            beams = float(np.median(down[down > 0])) if np.mean(down > 0) > 0.4 else 0.0
            surplus += np.maximum(returned - 2.5 * beams, 0).sum()
            total += returned.sum()
            sent = np.maximum(returned, np.float32(beams))
            sent[:, : TO_GROUND.start] = returned[:, : TO_GROUND.start]  # the tripod is in the way
            arguments = (feet - scanner, spots, grid.layer_height, sent, stopped, flux)
            over_rows(_add_flux, len(feet), *arguments, chunk=64)
        return flux.reshape(grid.shape) if surplus < MOST_SURPLUS * total else None
