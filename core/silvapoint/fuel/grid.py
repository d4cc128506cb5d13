"""The voxel grid of a plot: columns on the map, in layers that follow the terrain."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt

from silvapoint.errors import SilvapointError
from silvapoint.scans.thinning import Thinned, without_strays
from silvapoint.terrain.columns import columns_of
from silvapoint.terrain.planes import fit_planes
from silvapoint.trees.dimensions import plot_outline
from silvapoint.trees.stems.detection import Stem

MAX_VOXELS = 20_000_000
MAX_TREE_HEIGHT = 130.0  # metres; anything higher is noise
# The surface that stands in for missing ground: local planes through the bases of the stems.
# These were set by hand.
MIN_BASES_FOR_SLOPE = 6  # with fewer, it is level
BASES_PER_PLANE = 12
PLANE_SPACING = 0.5  # metres

# Metres by which an outline may cross a grid line without adding a row, since thinning rounds
# coordinates. No cell is so small that the centre of that row would be inside the plot.
_EDGE_TOLERANCE = 0.005


@dataclass(frozen=True)
class VoxelGrid:
    """Arrays on it run (layer, row, column): upward, northward and eastward."""

    corner: np.ndarray  # (2,) south-west, in metres from the scan's origin
    cell_size: float  # metres
    layer_height: float  # metres
    terrain: np.ndarray  # (rows, columns) elevation in metres from the scan's origin
    inside: np.ndarray  # (rows, columns) within the plot's outline
    layers: int

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, columns = self.inside.shape
        return self.layers, rows, columns

    @property
    def area(self) -> float:
        """Square metres inside the plot."""
        return float(self.inside.sum() * self.cell_size**2)

    @property
    def voxel_volume(self) -> float:
        return self.cell_size**2 * self.layer_height

    @property
    def heights(self) -> np.ndarray:
        """Of the middle of each layer."""
        return (np.arange(self.layers) + 0.5) * self.layer_height

    def column_of(self, xyz: np.ndarray) -> np.ndarray:
        """The flat index (N,) of each point's vertical column, or -1."""
        east = np.floor((xyz[:, 0] - self.corner[0]) / self.cell_size).astype(np.int32)
        north = np.floor((xyz[:, 1] - self.corner[1]) / self.cell_size).astype(np.int32)
        _, rows, columns = self.shape
        within = (east >= 0) & (east < columns) & (north >= 0) & (north < rows)
        return np.where(within, north * columns + east, -1)

    def voxel_of(self, xyz: np.ndarray, height: np.ndarray | None = None) -> np.ndarray:
        """The flat index (N,) of each point's voxel, or -1 outside the plot.

        Without a ``height`` (N,), it is taken from the terrain of the point's column.
        """
        column = self.column_of(xyz)
        if height is None:
            height = xyz[:, 2] - self.terrain.ravel()[column]
        layer = (np.maximum(height, 0) / self.layer_height).astype(np.int32)
        within = (column >= 0) & (layer < self.layers) & self.inside.ravel()[column]
        return np.where(within, layer * self.inside.size + column, -1)

    def total(self, voxel: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        """The sum of ``amounts`` (N,) in each voxel, or else the count of points."""
        return _sums_by_index(voxel, amounts, self.shape).astype(np.float32)


def _sums_by_index(
    index: np.ndarray, amounts: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """Sum ``amounts`` (N,) into an array of ``shape`` by flat ``index`` (N,), leaving out -1."""
    return np.bincount(index + 1, amounts, int(np.prod(shape)) + 1)[1:].reshape(shape)


def with_heights_above_stem_bases(scan: Thinned, stems: list[Stem]) -> Thinned:
    """A scan that has no ground, with heights over a surface through the bases of its stems."""
    if not stems:
        return replace(scan, height=scan.xyz[:, 2] - scan.xyz[:, 2].min())
    bases = np.array([stem.xyz[0] for stem in stems])
    if len(bases) < MIN_BASES_FOR_SLOPE:
        return replace(scan, height=scan.xyz[:, 2] - np.median(bases[:, 2]))
    columns = columns_of(scan.xyz, PLANE_SPACING)
    planes = fit_planes(bases, columns.lowest[:, :2], BASES_PER_PLANE, weighted=False)
    return replace(scan, height=planes.heights(scan.xyz, columns.column))


def _terrain(shape: tuple[int, ...], column: np.ndarray, ground_z: np.ndarray) -> np.ndarray:
    """The mean ``ground_z`` (N,) by ``column`` (N,). An empty column takes the nearest one's."""
    count = _sums_by_index(column, None, shape)
    mean = _sums_by_index(column, ground_z, shape) / np.maximum(count, 1)
    nearest = distance_transform_edt(count == 0, return_distances=False, return_indices=True)
    return mean[tuple(nearest)]


def voxel_grid_of(scan: Thinned, cell_size: float, layer_height: float) -> VoxelGrid:
    """Its lines lie on multiples of ``cell_size`` on the map, so that adjacent plots line up."""
    assert scan.height is not None
    kept = np.flatnonzero(without_strays(scan.xyz) & (scan.height < MAX_TREE_HEIGHT))
    outline = plot_outline(scan)
    south_west, north_east = np.reshape(outline.bounds, (2, 2)) + scan.origin[:2]
    map_corner = np.floor((south_west + _EDGE_TOLERANCE) / cell_size) * cell_size
    counts = np.maximum(np.ceil((north_east - _EDGE_TOLERANCE - map_corner) / cell_size), 1)
    columns, rows = counts.astype(int).tolist()
    layers = int(max(scan.height[kept].max(), 0) / layer_height) + 2  # one is empty, on top
    if rows * columns * layers > MAX_VOXELS:
        raise SilvapointError(
            f"A grid of {columns:,} by {rows:,} by {layers:,} voxels is over the limit of "
            f"{MAX_VOXELS:,}. Raise 'cell_size' or 'layer_height', or split the plot."
        )
    corner = map_corner - scan.origin[:2]
    x = corner[0] + (np.arange(columns) + 0.5) * cell_size
    y = corner[1] + (np.arange(rows) + 0.5) * cell_size
    inside = shapely.contains_xy(outline, *np.meshgrid(x, y))
    if not inside.any():  # the scan is narrower than a cell
        inside[:] = True
    grid = VoxelGrid(corner, cell_size, layer_height, np.zeros(inside.shape), inside, layers)
    ground_z = scan.xyz[kept, 2] - scan.height[kept]
    return replace(grid, terrain=_terrain(inside.shape, grid.column_of(scan.xyz)[kept], ground_z))
