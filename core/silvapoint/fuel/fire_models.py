"""Write the files that QUIC-Fire and FDS read."""

from pathlib import Path

import numpy as np
from scipy.io import FortranFile

from silvapoint.fuel.conversions import FINE_FUEL, Conversions
from silvapoint.fuel.loads import Loads
from silvapoint.fuel.metrics import mixed
from silvapoint.reports.pages import render_page

# Two Fortran records for each voxel.
_VOXEL = np.dtype(
    [("a", "<i4"), ("centre", "<f8", 3), ("b", "<i4", 2), ("density", "<f8"), ("c", "<i4")]
)


def _weighted(loads: Loads, values: dict[str, float], density: np.ndarray) -> np.ndarray:
    """The mean by mass of a property of the fine fuels; 0 in empty voxels."""
    total = mixed(loads, {name: share * values[name] for name, share in FINE_FUEL.items()})
    return np.divide(total, density, np.zeros_like(total), where=density > 0)


def write_quicfire(
    folder: Path, loads: Loads, depth: np.ndarray, conversions: Conversions, origin: np.ndarray
) -> None:
    """``depth`` (rows, columns) is that of the surface fuel, NaN where it was not observed."""
    grid, density = loads.grid, mixed(loads, FINE_FUEL)
    usual = np.nanmean(depth[depth > 0]) if (depth > 0).any() else 0
    bed = np.clip(np.nan_to_num(depth, nan=usual), conversions.litter_depth, grid.layer_height)
    depths = np.zeros_like(density)
    depths[0] = bed * (density[0] > 0)
    grids = {
        "treesrhof": density,
        "treesmoist": _weighted(loads, {n: conversions.moisture(n) for n in FINE_FUEL}, density),
        "treesfueldepth": depths,
        "treesss": _weighted(
            loads, {n: 2 / conversions.surface_to_volume(n) for n in FINE_FUEL}, density
        ),
        "topo": grid.terrain + origin[2],
    }
    folder.mkdir()
    for name, values in grids.items():
        with FortranFile(folder / f"{name}.dat", "w", "<u4") as file:
            file.write_record(values.astype("<f4"))
    corner = grid.corner + origin[:2]
    notes = render_page("silvapoint.fuel", "quicfire.txt", grid=grid, corner=corner)
    (folder / "grid.txt").write_text(notes + "\n", encoding="utf-8")


def write_bdf(path: Path, index: np.ndarray, density: np.ndarray, sides: np.ndarray) -> None:
    """Voxels at the whole ``index`` (V, 3) along x, y and z, each of ``sides`` (3,) metres."""
    faces = np.column_stack([index.min(axis=0), index.max(axis=0) + 1]) * sides[:, None]
    with FortranFile(path, "w", "<u4") as file:
        for record in (
            faces.ravel().astype("<f8"),
            sides.astype("<f8"),
            np.array([len(index)], "<i4"),
        ):
            file.write_record(record)
    voxels = np.empty(len(index), _VOXEL)
    voxels["a"], voxels["b"], voxels["c"] = 24, (24, 8), 8
    voxels["centre"], voxels["density"] = (index + 0.5) * sides, density
    with path.open("ab") as stream:
        voxels.tofile(stream)


def write_fds(folder: Path, loads: Loads, conversions: Conversions, origin: np.ndarray) -> None:
    """FDS has level layers, so each column is raised by its terrain to the nearest one."""
    grid, written = loads.grid, {}
    floor = grid.terrain[grid.inside].min()
    raised = np.round((grid.terrain - floor) / grid.layer_height).astype(int)
    sides = np.array([grid.cell_size, grid.cell_size, grid.layer_height])
    folder.mkdir()
    for name, mass in loads.mass.items():
        layer, row, column = np.nonzero(mass)
        if len(layer):
            index = np.column_stack([column, row, layer + raised[row, column]])
            write_bdf(
                folder / f"{name}.bdf",
                index,
                mass[layer, row, column] / grid.voxel_volume,
                sides,
            )
            written[name] = (conversions.moisture(name), conversions.surface_to_volume(name))
    cells = np.array([*grid.shape[:0:-1], grid.layers + raised[grid.inside].max()])
    snippet = render_page(
        "silvapoint.fuel",
        "fuels.fds",
        fuels=written,
        cells=cells,
        extent=cells * sides,
        zero=origin + np.append(grid.corner, floor),
        density=conversions.wood_density,
    )
    (folder / "fuels.fds").write_text(snippet + "\n", encoding="utf-8")
