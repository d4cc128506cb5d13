"""Write a plot's fuel as tables, rasters and voxels."""

from pathlib import Path

import numpy as np
import rasterio
from scipy.io import netcdf_file

from silvapoint.fuel.conversions import Conversions
from silvapoint.fuel.fire_models import write_fds, write_quicfire
from silvapoint.fuel.legends import colour_ramp, name_and_unit
from silvapoint.fuel.loads import FOLIAGE, Loads
from silvapoint.fuel.metrics import Metrics, leaf_area
from silvapoint.io.crs import map_crs
from silvapoint.io.rasters import writing_geotiff
from silvapoint.io.table_writer import write_table
from silvapoint.jobs import provenance
from silvapoint.reports.pages import render_page


def _write_rasters(
    folder: Path,
    loads: Loads,
    metrics: Metrics,
    origin: np.ndarray,
    scale: np.ndarray,
    crs: str | None,
) -> None:
    """They lie in the cloud's own coordinates, each with the style that QGIS applies."""
    grid = loads.grid
    rows = grid.shape[1]
    west, south = grid.corner + origin[:2]
    in_metres = np.array(
        [grid.cell_size, 0, west, 0, -grid.cell_size, south + rows * grid.cell_size]
    )
    system, transform = map_crs(crs), rasterio.Affine(*in_metres / scale[0])
    folder.mkdir()
    for metric, values in metrics.maps.items():
        name, unit = name_and_unit(metric)
        north_up = values[::-1].astype(np.float32)
        with writing_geotiff(
            folder / f"{name}.tif", values.shape, "float32", system, transform, nodata=np.nan
        ) as file:
            file.write(north_up, 1)
            file.update_tags(MADE_BY=provenance.as_text())
            file.descriptions, file.units = [metric], [unit]
        style = render_page("silvapoint.fuel", "raster.qml", stops=colour_ramp(metric, values))
        (folder / f"{name}.qml").write_text(style, encoding="utf-8")


def _write_voxels(path: Path, loads: Loads, conversions: Conversions, origin: np.ndarray) -> None:
    grid = loads.grid
    west, south = grid.corner + origin[:2]
    axes = {
        "height": grid.heights,
        "y": south + (np.arange(grid.shape[1]) + 0.5) * grid.cell_size,
        "x": west + (np.arange(grid.shape[2]) + 0.5) * grid.cell_size,
    }
    with netcdf_file(path, "w", version=2) as file:

        def add(
            name: str, values: np.ndarray, unit: str, along: tuple[str, ...] = tuple(axes)
        ) -> None:
            variable = file.createVariable(name, values.dtype, along)
            variable[:], variable.units = values, unit

        file.history = provenance.as_text()
        for name, values in axes.items():
            file.createDimension(name, len(values))
            add(name, values, "m", (name,))
        add("terrain", grid.terrain + origin[2], "m", ("y", "x"))
        add("observed", loads.observed.astype(np.int8), "1")
        add(
            "leaf_area_density",
            leaf_area(loads, conversions, FOLIAGE) / grid.voxel_volume,
            "m2 m-3",
        )
        for name, mass in loads.mass.items():
            add(name, mass / grid.voxel_volume, "kg m-3")


def write_fuel(
    folder: Path,
    loads: Loads,
    metrics: Metrics,
    conversions: Conversions,
    origin: np.ndarray,
    scale: np.ndarray,
    crs: str | None,
) -> None:
    """``origin`` (3,) is the scan's, in metres; its map has ``scale`` (3,) metres per unit."""
    write_table(folder / "plot.csv", metrics.plot_row())
    write_table(folder / "fuels.csv", metrics.classes)
    write_table(folder / "profile.csv", metrics.profile)
    _write_rasters(folder / "rasters", loads, metrics, origin, scale, crs)
    _write_voxels(folder / "voxels.nc", loads, conversions, origin)
    write_quicfire(
        folder / "quicfire", loads, metrics.maps["surface_fuel_depth_m"], conversions, origin
    )
    write_fds(folder / "fds", loads, conversions, origin)
