"""Write a simulated landscape as the files that users bring."""

from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely

from silvapoint.io import Cloud, write_cloud
from silvapoint.io.geopackage import write_geopackage
from silvapoint.io.mosaic import Grid
from silvapoint.io.units import Frame
from silvapoint.simulation.landscape import PIXEL, SPECIES, STAND, Landscape
from silvapoint.species.data.samples import BANDS
from silvapoint.species.maps.style import qgis_style, species_colours

CRS, CORNER = "EPSG:32631", np.array([300_000, 200_000, 0])  # in the open sea
_README = """These data are SIMULATED. They show how the tools work, not how accurate they are.

lidar/, imagery/           four tiles of each
simulated_training.gpkg    stands to train on; the field is "species"
simulated_reference.gpkg   the other stands, to assess the map with
simulated_stands.gpkg      all stands, without their species, to summarise the map by
"""


def _write_tiles(folder: Path, landscape: Landscape) -> None:
    side, frame = len(landscape.stands) * STAND // 2, Frame.of_crs(CRS)
    pixels, tile = round(side / PIXEL), landscape.xyz[:, :2] // side
    (folder / "imagery").mkdir()
    for east, north in product((0, 1), repeat=2):
        name, rows = f"simulated_{east}_{north}", (tile[:, 0] == east) & (tile[:, 1] == north)
        fields = {field: values[rows] for field, values in landscape.fields.items()}
        cloud = Cloud(landscape.xyz[rows] + CORNER, fields, frame=frame)
        write_cloud(folder / "lidar" / f"{name}.laz", cloud)
        grid = Grid(CORNER[0] + east * side, CORNER[1] + (north + 1) * side, PIXEL, pixels, pixels)
        image = landscape.image[:, north * pixels :, east * pixels :][:, :pixels, :pixels]
        order = [1, 2, 3, 0]  # so that a GIS shows true colours
        place = {"crs": CRS, "transform": grid.transform, "photometric": "RGB", "alpha": "NO"}
        with rasterio.open(
            folder / "imagery" / f"{name}.tif",
            "w",
            "GTiff",
            pixels,
            pixels,
            4,
            dtype="uint8",
            **place,
        ) as file:
            file.write(image[order, ::-1])
            file.descriptions = [BANDS[band] for band in order]


def write_example(folder: Path, landscape: Landscape) -> None:
    _write_tiles(folder, landscape)
    north, east = np.indices(landscape.stands.shape).reshape(2, -1) * STAND + CORNER[1::-1, None]
    stands = gpd.GeoDataFrame(
        {"stand": np.arange(len(east)) + 1, "species": landscape.stands.ravel()},
        geometry=shapely.box(east, north, east + STAND, north + STAND),
        crs=CRS,
    )
    forest = stands[stands["species"] != ""]
    held_out = forest.groupby("species").cumcount() % 2 == 1
    style = qgis_style(species_colours(SPECIES), "species")
    for name, table in (("training", forest[~held_out]), ("reference", forest[held_out])):
        write_geopackage(folder / f"simulated_{name}.gpkg", f"simulated_{name}", table, style)
    write_geopackage(
        folder / "simulated_stands.gpkg", "simulated_stands", stands.drop(columns="species")
    )
    (folder / "README.txt").write_text(_README, encoding="utf-8")
