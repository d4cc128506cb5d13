"""Time species training against the baseline script, and a 1 km² map against reading its files.

The square kilometre is tiled from a real Lidar HD crop of 42 points/m², under a real orthophoto of
another place. Its labels are arbitrary: only time and memory mean anything here.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import rasterio
import shapely
from measure import SILVAPOINT, cost_of, data_folder, median_costs
from species_accuracy import task_arguments

READ = """import laspy, rasterio, sys
for path in sys.argv[1:]:
    laspy.read(path) if path.endswith(".laz") else rasterio.open(path).read()"""


def options(**values):
    return [
        part for name, value in values.items() for part in ("--" + name.replace("_", "-"), value)
    ]


def write_square_kilometre(folder, east=0):
    """A lidar tile and an image, ``east`` kilometres along."""
    airborne = data_folder() / "airborne"
    crop = laspy.read(airborne / "lidarhd-forest-crops/1_42.laz")
    west, south = crop.header.mins[:2].round() + np.array([1000 * east, 0])
    with laspy.open(folder / f"tile{east}.laz", "w", header=crop.header) as writer:
        for step in product(range(10 * east, 10 * east + 10), range(10)):
            points = crop.points.copy()
            for axis, blocks, scale in zip("XY", step, crop.header.scales, strict=False):
                points[axis] += round(100 * blocks / scale)
            writer.write_points(points)
    with rasterio.open(next((airborne / "treesatai-aerial").rglob("*.tif"))) as file:
        pixels = np.tile(file.read([1, 4, 2, 3])[:, :250, :250], (1, 20, 20))
    place = "EPSG:2154", rasterio.Affine(0.2, 0, west, 0, -0.2, south + 1000), "uint8"
    with rasterio.open(
        folder / f"tile{east}.tif",
        "w",
        "GTiff",
        5000,
        5000,
        4,
        *place,
        tiled=True,
        compress="DEFLATE",
    ) as file:
        file.write(pixels)
        file.descriptions = "nir", "red", "green", "blue"
    x, y = (np.indices((4, 4)).reshape(2, -1).T * 100 + [west, south]).T
    stands = shapely.box(x, y, x + 100, y + 100)
    gpd.GeoDataFrame({"label": [*"ab"] * 8}, geometry=stands, crs=2154).to_file(
        folder / "stands.gpkg"
    )


def mapping(folder):
    write_square_kilometre(folder)
    sources = {"lidar": folder / "tile0.laz", "imagery": folder / "tile0.tif"}
    commands = {"Reading the files": (sys.executable, "-c", READ, *sources.values())}
    for name, method, size in [
        ("Default, 50 m", "descriptors", 50),
        ("Default, 20 m", "descriptors", 20),
        ("RandLA-Net, 50 m", "randla", 50),
    ]:
        model = folder / f"{method}{size}.safetensors"
        training_options = options(method=method, patch_size=size, epochs=1, folds=1, output=model)
        labels = options(labels=folder / "stands.gpkg", field="label")
        cost_of(SILVAPOINT, "species", "train", *options(**sources), *labels, *training_options)
        arguments = options(**sources, model=model, output=folder / "map.gpkg")
        commands[name] = (SILVAPOINT, "species", "classify", *arguments)
    *quick, slow = commands.values()
    costs = [*median_costs(quick, 3), cost_of(*slow)]
    print("| 1 km² | Seconds | Ratio | Peak, GiB |")
    for name, cost in zip(commands, costs, strict=True):
        ratio = cost.seconds / costs[0].seconds
        print(f"| {name} | {cost.seconds:.1f} | {ratio:.2f} | {cost.gibibytes:.2f} |")


def training(folder):
    data = data_folder()
    base = cost_of(sys.executable, data.parent / "tools/species_baseline.py", data / "airborne")
    print(f"The baseline script, all four tasks: {base.seconds:.0f} s")
    for task in ("Douglas/hemlock", "IDTReeS crowns"):
        arguments = options(**task_arguments(task), output=folder / "model.safetensors")
        cost = cost_of(SILVAPOINT, "species", "train", *arguments)
        print(f"{task}: {cost.seconds:.1f} s, ratio {cost.seconds / base.seconds:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ("mapping", "training"):  # the latter needs scikit-learn
            {"mapping": mapping, "training": training}[part](Path(scratch))
