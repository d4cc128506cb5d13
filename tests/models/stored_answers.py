"""Fixed inputs for the stored model files, and what the importable Silvapoint answers on them.

``answers-0.2.0.npz`` was written by running this file with release 0.2.0 on ``PYTHONPATH``. The
inputs must therefore never change: they use neither the simulator nor the package's writers, and
draw from ``RandomState``, whose numbers NumPy keeps the same in every version.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import laspy
import numpy as np
import pyproj
import rasterio

import silvapoint

FOLDER = Path(__file__).parent
WOOD_LEAF_MODELS = ("voxel-unet-1", "voxel-unet-normalised-1", "pointnet2-small-1")
STORED_POINTS = slice(None, None, 25)

CRS, CORNER = "EPSG:32631", np.array([300_000, 200_000])
SIDE, PATCH, PIXEL = 150, 50, 0.5  # metres
SPECIES = ("Beech", "Scots pine", "Spruce")
# Per species: crown radius, depth and roundness, gap fraction, and red, green, blue and infrared.
CROWNS = np.array(
    [
        [4.5, 4.0, 2.5, 0.3, 0.33, 0.48, 0.24, 0.78],
        [3.2, 3.5, 2.0, 0.6, 0.30, 0.39, 0.29, 0.58],
        [2.8, 8.0, 1.1, 0.4, 0.21, 0.33, 0.24, 0.52],
    ]
)


def tree():
    """(N, 3) points of a stem with six branches, each ending in a ball of foliage."""
    random = np.random.RandomState(0)
    angle, height = random.uniform(0, 2 * np.pi, 5000), random.uniform(0, 4, 5000)
    parts = [np.column_stack([0.1 * np.cos(angle), 0.1 * np.sin(angle), height])]
    for number in range(6):
        start = np.array([0, 0, 2 + 0.35 * number])
        reach = np.array([np.cos(2.4 * number), np.sin(2.4 * number), 0.5])
        parts.append(start + random.rand(300, 1) * reach + random.normal(0, 0.008, (300, 3)))
        parts.append(start + reach + random.normal(0, 0.18, (950, 3)))
    return np.concatenate(parts)


def _canopy(random):
    """Height (P, P), gap fraction (P, P) and colour (4, P, P), with the southern row first.

    The crowns of each patch are a blend of the species, so that probabilities are not all 0 or 1.
    """
    north, east = np.indices((round(SIDE / PIXEL),) * 2) * PIXEL
    height, gaps = np.zeros((2, *north.shape))
    colour = np.reshape([0.22, 0.23, 0.14, 0.26], (4, 1, 1)) + height
    for corner in product(range(0, SIDE, PATCH), repeat=2):
        radius, depth, roundness, gap, *tint = random.dirichlet([0.5] * 3) @ CROWNS
        for x, y in corner + random.uniform(0, PATCH, (int(0.6 * (PATCH / radius) ** 2), 2)):
            size = random.uniform(0.8, 1.2)
            outward = np.hypot(east - x, north - y) / (size * radius)
            inside = outward < 1
            crown = np.zeros_like(height)
            crown[inside] = size * (22 - depth * outward[inside] ** roundness)
            above = crown > height
            height[above], gaps[above] = crown[above], gap
            colour[:, above] = np.reshape(tint, (4, 1)) * random.normal(1, 0.06)
    sun = 1 + 0.35 * np.tanh(np.gradient(height, axis=0))
    return height, gaps, colour * sun * random.normal(1, 0.04, height.shape)


def _write_lidar(path, height, gaps, infrared, random):
    xy = random.randint(0, 100 * SIDE, (3 * SIDE**2, 2), np.int32) / 100
    cell = tuple((xy[:, ::-1] / PIXEL).astype(int).T)
    first = np.maximum(height[cell] - random.exponential(0.1 + gaps[cell]), 0)
    returns = 1 + ((first > 0) & (random.rand(len(xy)) < gaps[cell]))
    pulse = np.repeat(np.arange(len(xy)), returns)
    second = np.diff(pulse, prepend=-1) == 0
    above = np.where(second, 0, first[pulse])

    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.01] * 3, [*CORNER, 0]
    header.add_crs(pyproj.CRS(CRS))
    las = laspy.LasData(header)
    las.xyz = np.column_stack([CORNER + xy[pulse], 400 + 0.05 * xy[pulse, 0] + above])
    intensity = 2000 * (infrared[cell] / returns)[pulse] * random.lognormal(0, 0.2, len(pulse))
    las.intensity = intensity.astype(np.uint16)
    las.return_number, las.number_of_returns = 1 + second, returns[pulse]
    las.classification = np.where(above > 0, 5, 2)
    las.write(path)


def _write_imagery(path, colour):
    transform = rasterio.Affine(PIXEL, 0, CORNER[0], 0, -PIXEL, CORNER[1] + SIDE)
    count, rows, columns = colour.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, count, CRS, transform, "uint8", photometric="minisblack"
    ) as file:
        file.write((255 * colour[:, ::-1]).clip(1, 254).astype(np.uint8))
        file.descriptions = ("red", "green", "blue", "nir")


def wood_leaf_answers(model):
    result = silvapoint.segment(tree(), model=FOLDER / f"{model}.safetensors", ground="none")
    return result.wood_prob[STORED_POINTS], result.component[STORED_POINTS]


def species_answers(folder):
    """The probabilities (9, 3) and species (9,) of a small forest's patches."""
    random = np.random.RandomState(0)
    height, gaps, colour = _canopy(random)
    _write_lidar(folder / "tile.las", height, gaps, colour[3], random)
    _write_imagery(folder / "ortho.tif", colour)
    patches = silvapoint.species_classify(
        model=FOLDER / "species-1.safetensors",
        lidar=folder / "tile.las",
        imagery=folder / "ortho.tif",
        output=folder / "map.gpkg",
    ).features
    patches = patches.loc[patches.bounds.sort_values(["miny", "minx"]).index]
    probabilities = patches[[f"p_{name.replace(' ', '_')}" for name in SPECIES]]
    return probabilities.to_numpy(float), patches.species.fillna("").to_numpy(str)


def record(path):
    answers = {model: wood_leaf_answers(model) for model in WOOD_LEAF_MODELS}
    with tempfile.TemporaryDirectory() as folder:
        answers["species-1"] = species_answers(Path(folder))
    arrays = {}
    for model, (probabilities, classes) in answers.items():
        arrays |= {f"{model} probabilities": probabilities, f"{model} classes": classes}
    np.savez_compressed(path, **arrays)


if __name__ == "__main__":
    record(sys.argv[1])
