"""Turn the points round a patch into its returns: heights above ground, thinned repeatably."""

import numpy as np
import shapely
from scipy import ndimage

from silvapoint.species.data.patches import is_box
from silvapoint.species.data.samples import GROUND, Returns
from silvapoint_models.parallel import kernel

GROUND_CELL = 2.0  # metres
SMALLEST_WINDOW = 16.0  # metres; ground is looked for at least this widely
TALLEST_TREE = 120.0
OUTLIER_GAP = 30.0  # metres of empty air above the canopy, beyond which points are birds or cloud


def window_of(bounds: np.ndarray) -> np.ndarray:
    """``bounds`` (P, 4), widened where a patch is too small to be sure of holding ground."""
    margin = np.maximum(SMALLEST_WINDOW - (bounds[:, 2:] - bounds[:, :2]), 0) / 2
    return np.hstack([bounds[:, :2] - margin, bounds[:, 2:] + margin])


@kernel
def _lowest(points: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The lowest ground point, and the lowest of any class, in each cell: (2, rows, columns)."""
    lowest = np.full((2, rows, columns), np.inf, np.float32)
    for point in points:
        row = min(int(point["y"] / GROUND_CELL), rows - 1)
        column = min(int(point["x"] / GROUND_CELL), columns - 1)
        layer = 0 if point["kind"] == GROUND else 1
        lowest[layer, row, column] = min(lowest[layer, row, column], point["z"])
    return lowest


def _filled(surface: np.ndarray) -> np.ndarray:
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
            return _filled(surface)
    # An opening removes crowns up to 10 m wide and, unlike a minimum, keeps a slope in place.
    return ndimage.grey_opening(_filled(lowest[1]), 5, mode="nearest")


@kernel
def _lottery(points: np.ndarray) -> np.ndarray:
    """A ticket from 0 to 1 that depends only on a point's position, to the centimetre."""
    tickets = np.empty(len(points))
    for row in range(len(points)):
        mixed = 0
        for value in (points[row]["x"], points[row]["y"], points[row]["z"]):
            mixed = (mixed ^ int(value * 100 + 0.437)) * 0x2545F4914F6CDD1D
            mixed ^= mixed >> 29
        tickets[row] = (mixed & 0xFFFFFFFFFF) / 2**40
    return tickets


def _coverage(filled: np.ndarray, patch: shapely.Geometry, window: np.ndarray) -> float:
    """Share of the patch that lies in, or next to, a cell with points."""
    row, column = np.indices(filled.shape) + 0.5
    inside = shapely.contains_xy(
        patch, window[0] + column * GROUND_CELL, window[1] + row * GROUND_CELL
    )
    near = ndimage.binary_closing(np.pad(filled, 1, "edge"), np.ones((3, 3)), border_value=1)
    return float(near[1:-1, 1:-1][inside].mean()) if inside.sum() > 8 else 1.0


def terrain_shape(window: np.ndarray) -> tuple[int, int]:
    columns, rows = np.ceil((window[2:] - window[:2]) / GROUND_CELL - 1e-6).astype(int)
    return int(rows), int(columns)


def returns_in(
    patch: shapely.Geometry,
    window: np.ndarray,
    points: np.ndarray,
    terrain: np.ndarray | None,
    densest: float,
    most: float,
) -> Returns:
    """The returns of ``patch``, given the ``points`` of its ``window``, from the window's corner.

    ``terrain`` has 2 m cells from the south-west. Returns are thinned at random to ``densest``
    per square metre, and to about ``most`` in all.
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
        return Returns(points, np.empty(0, np.float32), 0.0, 0.0)
    coverage = _coverage(np.isfinite(lowest).any(axis=0), patch, window)
    covered = patch.area * max(coverage, 0.01)
    density = len(points) / covered

    tickets = _lottery(points)
    drawn = np.flatnonzero(tickets < min(densest * covered, most) / len(points))
    points = points.take(drawn[np.argsort(tickets[drawn])])
    cells = np.array([points["y"], points["x"]]) / GROUND_CELL - 0.5
    ground = ndimage.map_coordinates(_terrain(lowest, terrain), cells, order=1, mode="nearest")
    height = points["z"] - ground
    points["x"] -= bounds[0] - window[0]
    points["y"] -= bounds[1] - window[1]

    ranked = np.sort(height)
    gaps = np.flatnonzero(np.diff(ranked) > OUTLIER_GAP)
    gaps = gaps[gaps >= 0.97 * len(ranked)]
    sound = np.flatnonzero(height <= min(ranked[gaps[0]] if len(gaps) else np.inf, TALLEST_TREE))
    return Returns(points.take(sound), height[sound], density, coverage)
