"""Write the fuel grids that QUIC-Fire and FDS read. Both take unformatted Fortran records."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.io import FortranFile

from silvapoint.fuel.conversions import FINE_FUEL, Conversions
from silvapoint.fuel.loads import Loads
from silvapoint.fuel.metrics import bulk_density
from silvapoint.reports.pages import render_page

# A voxel of FDS is two Fortran records, each of which has its length in bytes before and after it.
_BDF_VOXEL = np.dtype(
    [
        ("before_centre", "<i4"),
        ("centre", "<f8", 3),
        ("after_centre", "<i4"),
        ("before_density", "<i4"),
        ("density", "<f8"),
        ("after_density", "<i4"),
    ]
)


def _mean_by_mass(
    loads: Loads, density: np.ndarray, value_of: Callable[[str], float]
) -> np.ndarray:
    """The mean of a property of the fine fuels, of bulk ``density``; 0 in empty voxels."""
    total = bulk_density(loads, {name: share * value_of(name) for name, share in FINE_FUEL.items()})
    return np.divide(total, density, out=np.zeros_like(total), where=density > 0)


def _fuel_depths(
    depth: np.ndarray, density: np.ndarray, min_depth: float, max_depth: float
) -> np.ndarray:
    """QUIC-Fire's grid of depths, in which only the lowest layer's voxels with fuel have one."""
    mean_depth = np.mean(depth[depth > 0]) if (depth > 0).any() else 0
    bed_depth = np.clip(np.nan_to_num(depth, nan=mean_depth), min_depth, max_depth)
    depths = np.zeros_like(density)
    depths[0] = np.where(density[0] > 0, bed_depth, 0)
    return depths


def write_quicfire(
    folder: Path, loads: Loads, depth: np.ndarray, conversions: Conversions, origin: np.ndarray
) -> None:
    """``depth`` (rows, columns) is that of the surface fuel, NaN where it was not observed."""

    def size_scale(fuel: str) -> float:
        """The radius in metres of a cylinder with the fuel's ratio of surface to volume."""
        return 2 / conversions.surface_to_volume(fuel)

    grid = loads.grid
    density = bulk_density(loads, FINE_FUEL)
    arrays = {
        "treesrhof": density,
        "treesmoist": _mean_by_mass(loads, density, conversions.moisture),
        "treesfueldepth": _fuel_depths(depth, density, conversions.litter_depth, grid.layer_height),
        "treesss": _mean_by_mass(loads, density, size_scale),
        "topo": grid.terrain + origin[2],
    }
    folder.mkdir()
    for name, values in arrays.items():
        with FortranFile(folder / f"{name}.dat", "w", "<u4") as file:
            file.write_record(values.astype("<f4"))
    corner = grid.corner + origin[:2]
    notes = render_page("silvapoint.fuel", "quicfire.txt", grid=grid, corner=corner)
    (folder / "grid.txt").write_text(notes + "\n", encoding="utf-8")


def _write_bdf(path: Path, index: np.ndarray, density: np.ndarray, voxel_size: np.ndarray) -> None:
    """A bulk density file of voxels at ``index`` (V, 3) along x, y and z. Sizes are metres."""
    bounds = np.column_stack([index.min(axis=0), index.max(axis=0) + 1]) * voxel_size[:, None]
    with FortranFile(path, "w", "<u4") as file:
        file.write_record(bounds.ravel().astype("<f8"))
        file.write_record(voxel_size.astype("<f8"))
        file.write_record(np.array([len(index)], "<i4"))
    voxels = np.empty(len(index), _BDF_VOXEL)
    voxels["centre"] = (index + 0.5) * voxel_size
    voxels["density"] = density
    for record in ("centre", "density"):
        voxels[f"before_{record}"] = voxels[f"after_{record}"] = _BDF_VOXEL[record].itemsize
    with path.open("ab") as stream:
        voxels.tofile(stream)


def write_fds(folder: Path, loads: Loads, conversions: Conversions, origin: np.ndarray) -> None:
    """FDS has level layers, so each column is raised by its terrain to the nearest one."""
    grid = loads.grid
    lowest_z = grid.terrain[grid.inside].min()
    terrain_layer = np.round((grid.terrain - lowest_z) / grid.layer_height).astype(int)
    voxel_size = np.array([grid.cell_size, grid.cell_size, grid.layer_height])
    properties = {}
    folder.mkdir()
    for name, mass in loads.mass.items():
        layer, row, column = np.nonzero(mass)
        if len(layer):
            index = np.column_stack([column, row, layer + terrain_layer[row, column]])
            density = mass[layer, row, column] / grid.voxel_volume
            _write_bdf(folder / f"{name}.bdf", index, density, voxel_size)
            properties[name] = (conversions.moisture(name), conversions.surface_to_volume(name))
    layers, rows, columns = grid.shape
    mesh_cells = np.array([columns, rows, layers + terrain_layer[grid.inside].max()])
    snippet = render_page(
        "silvapoint.fuel",
        "fuels.fds",
        fuels=properties,
        cells=mesh_cells,
        extent=mesh_cells * voxel_size,
        zero=origin + np.append(grid.corner, lowest_z),
        density=conversions.wood_density,
    )
    (folder / "fuels.fds").write_text(snippet + "\n", encoding="utf-8")
