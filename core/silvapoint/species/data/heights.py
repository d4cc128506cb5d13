"""Turn the points around a patch into its returns: heights above ground, thinned repeatably."""

import numpy as np
import shapely
from scipy import ndimage

from silvapoint.species.data.patches import is_box
from silvapoint.species.data.samples import GROUND, PatchReturns
from silvapoint_models.parallel import kernel

GROUND_CELL = 2.0  # metres
SMALLEST_WINDOW = 16.0  # metres; ground is looked for at least this widely
TALLEST_TREE = 120.0  # metres
OUTLIER_GAP = 30.0  # metres of empty air above the canopy, beyond which points are birds or cloud
OUTLIER_QUANTILE = 0.97  # such a gap counts only if this share of the returns lies below it
OPENING_CELLS = 5  # across the filter that removes crowns where no points are classed as ground
MIN_COVERAGE_CELLS = 9  # a patch of fewer ground cells counts as fully covered
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # that of the xorshift* generator
# Coordinates are often whole or half centimetres, so truncating just there would be unstable.
_HASH_ROUNDING = 0.437


def window_of(bounds: np.ndarray) -> np.ndarray:
    """``bounds`` (P, 4), widened where a patch is too small to be sure of holding ground."""
    margin = np.maximum(SMALLEST_WINDOW - (bounds[:, 2:] - bounds[:, :2]), 0) / 2
    return np.hstack([bounds[:, :2] - margin, bounds[:, 2:] + margin])


@kernel
def _lowest(points: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The altitude of each cell's lowest ground point and lowest other one: (2, rows, columns)."""
    lowest = np.full((2, rows, columns), np.inf, np.float32)
    for point in points:
        row = min(int(point["y"] / GROUND_CELL), rows - 1)
        column = min(int(point["x"] / GROUND_CELL), columns - 1)
        layer = 0 if point["classification"] == GROUND else 1
        lowest[layer, row, column] = min(lowest[layer, row, column], point["z"])
    return lowest


def _fill_holes(surface: np.ndarray) -> np.ndarray:
    """``surface`` with each hole given the nearest known value."""
    holes = ~np.isfinite(surface)
    if not holes.any():
        return surface
    return surface[
        *ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    ]


def _terrain(lowest: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """From the terrain model, else ground points, else the floor under the lowest points."""
    for surface in (given, lowest[0]):
        if surface is not None and np.isfinite(surface).any():
            return _fill_holes(surface)
    # An opening removes crowns up to 10 m wide and, unlike a minimum, keeps a slope in place.
    return ndimage.grey_opening(_fill_holes(lowest[1]), OPENING_CELLS, mode="nearest")


@kernel
def _position_hashes(points: np.ndarray) -> np.ndarray:
    """A pseudo-random number from 0 to 1 for each point, hashed from its position in cm."""
    hashes = np.empty(len(points))
    for row in range(len(points)):
        mixed = 0
        for value in (points[row]["x"], points[row]["y"], points[row]["z"]):
            mixed = (mixed ^ int(value * 100 + _HASH_ROUNDING)) * _HASH_MULTIPLIER
            mixed ^= mixed >> 29
        hashes[row] = (mixed & 0xFFFFFFFFFF) / 2**40
    return hashes


def _coverage(occupied: np.ndarray, patch: shapely.Geometry, window: np.ndarray) -> float:
    """Share of the patch that lies in, or next to, a cell with points."""
    row, column = np.indices(occupied.shape) + 0.5
    inside = shapely.contains_xy(
        patch, window[0] + column * GROUND_CELL, window[1] + row * GROUND_CELL
    )
    near = ndimage.binary_closing(np.pad(occupied, 1, "edge"), np.ones((3, 3)), border_value=1)
    return float(near[1:-1, 1:-1][inside].mean()) if inside.sum() >= MIN_COVERAGE_CELLS else 1.0


def terrain_shape(window: np.ndarray) -> tuple[int, int]:
    columns, rows = np.ceil((window[2:] - window[:2]) / GROUND_CELL - 1e-6).astype(int)
    return int(rows), int(columns)


def returns_in(
    patch: shapely.Geometry,
    window: np.ndarray,
    points: np.ndarray,
    terrain: np.ndarray | None,
    max_density: float,
    max_returns: float,
) -> PatchReturns:
    """The returns of ``patch``, given the ``points`` of its ``window``, from the window's corner.

    ``terrain`` has 2 m cells from the south-west. Returns are thinned at random to ``max_density``
    per square metre, and to about ``max_returns`` in all.
    """
    lowest = _lowest(points, *terrain_shape(window))
    bounds = np.array(patch.bounds)
    if not is_box(patch) or (bounds != window).any():
        x, y = points["x"] + window[0], points["y"] + window[1]
        near = np.flatnonzero(
            (x >= bounds[0]) & (x < bounds[2]) & (y >= bounds[1]) & (y < bounds[3])
        )
        points = points.take(
            near if is_box(patch) else near[shapely.intersects_xy(patch, x[near], y[near])]
        )
    if not len(points):
        return PatchReturns(points, np.empty(0, np.float32), 0.0, 0.0)
    coverage = _coverage(np.isfinite(lowest).any(axis=0), patch, window)
    covered_area = patch.area * max(coverage, 0.01)
    density = len(points) / covered_area

    hashes = _position_hashes(points)
    kept = np.flatnonzero(hashes < min(max_density * covered_area, max_returns) / len(points))
    points = points.take(kept[np.argsort(hashes[kept])])
    cells = np.array([points["y"], points["x"]]) / GROUND_CELL - 0.5
    ground = ndimage.map_coordinates(_terrain(lowest, terrain), cells, order=1, mode="nearest")
    height = points["z"] - ground
    points["x"] -= bounds[0] - window[0]
    points["y"] -= bounds[1] - window[1]

    sorted_heights = np.sort(height)
    gaps = np.flatnonzero(np.diff(sorted_heights) > OUTLIER_GAP)
    gaps = gaps[gaps >= OUTLIER_QUANTILE * len(sorted_heights)]
    plausible = np.flatnonzero(
        height <= min(sorted_heights[gaps[0]] if len(gaps) else np.inf, TALLEST_TREE)
    )
    return PatchReturns(points.take(plausible), height[plausible], density, coverage)
