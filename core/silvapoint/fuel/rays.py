"""The flux of beams that reached each voxel, from the scanner positions.

Each scan's returns are counted in a histogram by azimuth, elevation and range. A file holds no beam
that went into the sky. But every beam towards the nearby ground returns, which tells how many the
scanner sent per direction. Those not yet intercepted at a range passed through the voxels there.
"""

from dataclasses import dataclass, field

import numpy as np

from silvapoint.fuel.grid import VoxelGrid
from silvapoint_models.parallel import kernel, over_rows

# The histogram.
ANGLE_STEP = np.radians(1.5)
AZIMUTH_BINS = 240
ELEVATION_BINS = 120  # from straight down
RANGE_STEP = 0.25  # metres
RANGE_BINS = 320  # to 80 m; the last takes all that is farther
BINS = AZIMUTH_BINS * ELEVATION_BINS * RANGE_BINS
GROUND_ELEVATIONS = slice(35, 45)  # 37.5° to 22.5° down, which every tripod scanner covers

# These were set by hand.
SAMPLE_SPACING = 0.5  # metres between the places in a voxel at which the flux is taken
MIN_RANGE = 0.5  # metres; keeps the flux finite at the scanner,
MIN_ELEVATION_COSINE = 0.05  # and straight above it
MIN_GROUND_SHARE = 0.4  # of the directions towards the ground, that must have returns
# Scans that are tilted, clipped or thinned by a grid have too many returns for their beams.
MAX_RETURNS_PER_BEAM = 2.5
MAX_SURPLUS_SHARE = 0.15  # of all returns, that may be beyond that

_COLUMNS_PER_CHUNK = 64


@kernel
def _to_spherical(x: float, y: float, z: float) -> tuple[int, int, float]:
    """The bins of azimuth and elevation, and the range in metres, of an offset from a scanner."""
    horizontal = np.hypot(x, y)
    azimuth = int((np.arctan2(y, x) + np.pi) / ANGLE_STEP) % AZIMUTH_BINS
    elevation = min(int((np.arctan2(z, horizontal) + np.pi / 2) / ANGLE_STEP), ELEVATION_BINS - 1)
    return azimuth, elevation, np.hypot(horizontal, z)


@kernel
def _histogram_keys(
    start: int, stop: int, xyz: np.ndarray, scan: np.ndarray, scanners: np.ndarray, keys: np.ndarray
) -> None:
    """Fill ``keys`` with each point's flat index by scan, azimuth, elevation and range."""
    for row in range(start, stop):
        scanner = scanners[scan[row]]
        azimuth, elevation, distance = _to_spherical(
            xyz[row, 0] - scanner[0], xyz[row, 1] - scanner[1], xyz[row, 2] - scanner[2]
        )
        direction = azimuth * ELEVATION_BINS + elevation
        range_bin = min(int(distance / RANGE_STEP), RANGE_BINS - 1)
        keys[row] = scan[row] * BINS + direction * RANGE_BINS + range_bin


@kernel
def _add_flux(
    start: int,
    stop: int,
    corners: np.ndarray,
    samples: np.ndarray,
    layer_height: float,
    sent: np.ndarray,
    intercepted: np.ndarray,
    flux: np.ndarray,
) -> None:
    """Add one scan's beams per square metre to ``flux`` (layers, C).

    ``corners`` (C, 3) are those of the columns, from the scanner, and ``samples`` (P, 3) places
    within a voxel. ``sent`` is by direction, and ``intercepted`` also cumulative by range.
    """
    for column in range(start, stop):
        for layer in range(len(flux)):
            for sample in samples:
                x, y = corners[column, 0] + sample[0], corners[column, 1] + sample[1]
                z = corners[column, 2] + sample[2] + layer * layer_height
                azimuth, elevation, distance = _to_spherical(x, y, z)
                range_bin = int(distance / RANGE_STEP)
                if range_bin < RANGE_BINS - 1:
                    by_far_side = intercepted[azimuth, elevation, range_bin]
                    by_near_side = intercepted[azimuth, elevation, max(range_bin - 1, 0)]
                    cosine = np.cos((elevation + 0.5) * ANGLE_STEP - np.pi / 2)
                    bin_height = max(distance, MIN_RANGE) * ANGLE_STEP
                    bin_area = bin_height**2 * max(cosine, MIN_ELEVATION_COSINE)
                    passing = sent[azimuth, elevation] - (by_far_side + by_near_side) / 2
                    flux[layer, column] += passing / bin_area / len(samples)


def _samples_in_voxel(grid: VoxelGrid) -> np.ndarray:
    """Evenly spread offsets (P, 3) from a voxel's lowest corner."""
    offsets = []
    for side in (grid.cell_size, grid.cell_size, grid.layer_height):
        count = int(np.ceil(side / SAMPLE_SPACING))
        offsets.append((np.arange(count) + 0.5) * side / count)
    return np.stack(np.meshgrid(*offsets), axis=-1).reshape(-1, 3)


def _column_corners(grid: VoxelGrid) -> np.ndarray:
    """The south-west corner (C, 3) of each column, on the terrain."""
    north, east = np.indices(grid.inside.shape).reshape(2, -1) * grid.cell_size
    return np.column_stack([east + grid.corner[0], north + grid.corner[1], grid.terrain.ravel()])


def _beams_per_direction(returns: np.ndarray) -> float:
    """From a scan's ``returns`` by azimuth and elevation; 0 if it lacks the ground round it."""
    from_ground = returns[:, GROUND_ELEVATIONS]
    if np.mean(from_ground > 0) <= MIN_GROUND_SHARE:
        return 0.0
    return float(np.median(from_ground[from_ground > 0]))


@dataclass
class ReturnHistogram:
    """The returns of each of the ``scanners`` (P, 3), counted by direction and range."""

    scanners: np.ndarray
    # Sparse: the ascending keys and their counts, for each call of ``add``.
    chunks: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, xyz: np.ndarray, scan: np.ndarray) -> None:
        """Count ``xyz`` (N, 3), each from the scanner of the row ``scan`` (N,)."""
        keys = np.empty(len(xyz), np.int64)
        over_rows(_histogram_keys, len(xyz), xyz, scan.astype(np.int64), self.scanners, keys)
        distinct, counts = np.unique(keys, return_counts=True)
        self.chunks.append((distinct, counts.astype(np.float32)))

    def _dense(self, scan: int) -> np.ndarray:
        """One scan's returns by azimuth, elevation and range."""
        histogram = np.zeros(BINS, np.float32)
        for keys, counts in self.chunks:
            rows = slice(*np.searchsorted(keys, [scan * BINS, (scan + 1) * BINS]))
            histogram[keys[rows] - scan * BINS] += counts[rows]
        return histogram.reshape(AZIMUTH_BINS, ELEVATION_BINS, RANGE_BINS)

    def flux(self, grid: VoxelGrid) -> np.ndarray | None:
        """Beams per square metre in each voxel, or None unless the scans are whole and upright."""
        samples = _samples_in_voxel(grid)
        corners = _column_corners(grid)
        flux = np.zeros((grid.layers, len(corners)), np.float32)
        surplus = total = 0.0
        for scan, scanner in enumerate(self.scanners):
            intercepted = self._dense(scan).cumsum(axis=2)
            returns = intercepted[..., -1]
            beams = _beams_per_direction(returns)
            surplus += np.maximum(returns - MAX_RETURNS_PER_BEAM * beams, 0).sum()
            total += returns.sum()
            sent = np.maximum(returns, np.float32(beams))
            behind_tripod = slice(GROUND_ELEVATIONS.start)
            sent[:, behind_tripod] = returns[:, behind_tripod]
            arguments = (corners - scanner, samples, grid.layer_height, sent, intercepted, flux)
            over_rows(_add_flux, len(corners), *arguments, chunk=_COLUMNS_PER_CHUNK)
        return flux.reshape(grid.shape) if surplus < MAX_SURPLUS_SHARE * total else None
