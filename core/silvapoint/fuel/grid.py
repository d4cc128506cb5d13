"""The voxels of a plot: columns on the map, in layers that follow the terrain."""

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

MOST_VOXELS = 20_000_000
TALLEST = 130.0  # metres; anything higher is noise


@dataclass(frozen=True)
class VoxelGrid:
    """Arrays on it run (layer, row, column): upward, northward and eastward."""

    corner: np.ndarray  # (2,) south-west, in the scan's own metres
    cell_size: float
    layer_height: float
    terrain: np.ndarray  # (rows, columns) elevation in the scan's own metres
    inside: np.ndarray  # (rows, columns) within the plot's outline
    layers: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.layers, len(self.inside), self.inside.shape[1])

    @property
    def area(self) -> float:
        return float(self.inside.sum() * self.cell_size**2)

    @property
    def voxel_volume(self) -> float:
        return self.cell_size**2 * self.layer_height

    @property
    def heights(self) -> np.ndarray:
        """Of the middle of each layer."""
        return (np.arange(self.layers) + 0.5) * self.layer_height

    def column_of(self, xyz: np.ndarray) -> np.ndarray:
        """The flat index (N,) of each point's column, or -1."""
        east, north = (
            np.floor((xyz[:, k] - self.corner[k]) / self.cell_size).astype("i4") for k in (0, 1)
        )
        _, rows, columns = self.shape
        within = (east >= 0) & (east < columns) & (north >= 0) & (north < rows)
        return np.where(within, north * columns + east, -1)

    def voxel_of(self, xyz: np.ndarray, height: np.ndarray | None = None) -> np.ndarray:
        """The flat index (N,) of each point's voxel, or -1 outside the plot."""
        column = self.column_of(xyz)
        height = xyz[:, 2] - self.terrain.ravel()[column] if height is None else height
        layer = (np.maximum(height, 0) / self.layer_height).astype("i4")
        within = (column >= 0) & (layer < self.layers) & self.inside.ravel()[column]
        return np.where(within, layer * self.inside.size + column, -1)

    def total(self, voxel: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        """The sum of ``amounts`` (N,) in each voxel."""
        sums = np.bincount(voxel + 1, amounts, np.prod(self.shape) + 1)[1:]
        return sums.reshape(self.shape).astype(np.float32)


def with_heights_above_stem_bases(scan: Thinned, stems: list[Stem]) -> Thinned:
    """A scan that has no ground, with heights over a floor through the feet of its stems."""
    feet = np.array([stem.xyz[0] for stem in stems] or [scan.xyz[scan.xyz[:, 2].argmin()]])
    if len(feet) < 6:  # too few to show a slope
        return replace(scan, height=scan.xyz[:, 2] - np.median(feet[:, 2]))
    columns = columns_of(scan.xyz, 0.5)
    planes = fit_planes(feet, columns.lowest[:, :2], 12, weighted=False)
    return replace(scan, height=planes.heights(scan.xyz, columns.column))


def voxel_grid_of(scan: Thinned, cell: float, layer: float) -> VoxelGrid:
    """Its lines lie on multiples of ``cell`` on the map, so that neighbouring plots line up."""
    assert scan.height is not None
    kept = np.flatnonzero(without_strays(scan.xyz) & (scan.height < TALLEST))
    outline = plot_outline(scan)
    low, high = np.reshape(outline.bounds, (2, 2)) + scan.origin[:2]
    corner = np.floor(low / cell + 1e-6) * cell
    columns, rows = np.maximum(np.ceil((high - corner) / cell), 1).astype(int).tolist()
    layers = int(max(scan.height[kept].max(), 0) / layer) + 2
    if rows * columns * layers > MOST_VOXELS:
        raise SilvapointError(
            f"A grid of {columns:,} by {rows:,} by {layers:,} voxels is over the limit of "
            f"{MOST_VOXELS:,}. Raise 'cell_size' or 'layer_height', or split the plot."
        )
    corner -= scan.origin[:2]
    x, y = np.meshgrid(
        *(corner[k] + (np.arange(n) + 0.5) * cell for k, n in enumerate((columns, rows)))
    )
    inside = shapely.contains_xy(outline, x, y)
    grid = VoxelGrid(corner, cell, layer, np.zeros(inside.shape), inside | ~inside.any(), layers)

    # Each cell knows the elevation under it; columns without any take their neighbour's.
    column = grid.column_of(scan.xyz)[kept] + 1
    count, total = (
        np.bincount(column, own, inside.size + 1)[1:].reshape(inside.shape)
        for own in (None, scan.xyz[kept, 2] - scan.height[kept])
    )
    nearest = distance_transform_edt(count == 0, return_distances=False, return_indices=True)
    return replace(grid, terrain=(total / np.maximum(count, 1))[tuple(nearest)])
