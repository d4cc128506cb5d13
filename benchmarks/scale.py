"""Time and memory on large inputs: scale.py FOLDER [medium] [large] [species].

The inputs are made in FOLDER, which needs about 15 GB. Clouds are mirrored copies of one simulated
plot, in random order throughout the file.
"""

import sys
from pathlib import Path

import laspy
import numpy as np
from measure import SILVAPOINT, cost_of
from species_speed import options, write_square_kilometre

import silvapoint
from silvapoint.io.source import PIECE

SIDE, PER_COPY = 18.0, 3_000_000


def base_plot():
    xyz = silvapoint.simulate(
        seed=11, plot_size=SIDE, slope=4, spacing=0.033, understorey=0.4
    ).cloud.xyz
    xyz = xyz[(np.abs(xyz[:, :2]) < SIDE / 2).all(axis=1)]
    return np.random.default_rng(0).permutation(xyz)[:PER_COPY]


def large_cloud(folder, columns, rows):
    path = folder / f"plot_{columns}x{rows}.laz"
    if not path.exists():
        base, rng = base_plot(), np.random.default_rng(0)
        places = np.indices((columns, rows, 1)).reshape(3, -1).T
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.scales, header.offsets = np.full(3, 0.001), np.zeros(3)
        with laspy.open(path, "w", header=header) as writer:
            for part in np.array_split(base, len(base) * len(places) // PIECE):
                xyz = np.concatenate(
                    [part * (1 - 2 * (place % 2)) + place * SIDE for place in places]
                )
                points = laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header)
                points.x, points.y, points.z = xyz.take(rng.permutation(len(xyz)), axis=0).T
                writer.write_points(points)
    return path


def report(tool, amount, unit, *arguments):
    cost = cost_of(SILVAPOINT, *tool.split(), *arguments)
    each = f"{cost.seconds / amount:.2f} s per {unit}"
    print(
        f"| {tool} | {amount:.0f} | {cost.seconds:.0f} s | {each} | {cost.gibibytes:.2f} GiB |",
        flush=True,
    )


def on_cloud(tool, folder, layout, output):
    cloud = large_cloud(folder, *layout)
    with laspy.open(cloud) as reader:
        report(tool, reader.header.point_count / 1e6, "million", cloud, "-o", folder / output)


def medium(folder):
    for tool, output in (("segment", "labelled.laz"), ("qsm", "qsm"), ("fuels", "fuels")):
        on_cloud(tool, folder, (2, 2), output)


def large(folder):
    on_cloud("segment", folder, (10, 5), "labelled.laz")
    for tool in ("qsm", "fuels"):
        on_cloud(tool, folder, (5, 2), tool)


def species(folder):
    folder, model = folder / "tiles", folder / "species.safetensors"
    folder.mkdir(exist_ok=True)
    for east in reversed(range(10)):
        if not (folder / f"tile{east}.tif").exists():
            write_square_kilometre(folder, east)
    first = options(lidar=folder / "tile0.laz", imagery=folder / "tile0.tif")
    labels = options(labels=folder / "stands.gpkg", field="label", folds=1, output=model)
    cost_of(SILVAPOINT, "species", "train", *first, *labels)
    for count, sources in ((1, first), (10, options(lidar=folder, imagery=folder))):
        rest = options(model=model, output=model.with_name("map.gpkg"))
        report("species classify", count, "km²", *sources, *rest)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for part in sys.argv[2:] or ("medium", "large", "species"):
        {"medium": medium, "large": large, "species": species}[part](Path(sys.argv[1]))
