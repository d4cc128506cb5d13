"""Score ``qsm``: volumes.py [trees] [plots] [shapes] [real]. No seed was used in development."""

import sys
from pathlib import Path

import numpy as np
import scipy.io
from measure import data_folder

import silvapoint

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from solids import SHAPES

TREE_SEEDS = range(5100, 5140)
PLOT_SEEDS = range(6100, 6110)
COMPARED = (
    "volume_over_10cm_m3",
    "volume_m3",
    "stem_volume_m3",
    "dbh_m",
    "height_m",
    "crown_base_m",
)


def report_errors(pairs):
    """``pairs`` are our row of trees.csv and the truth. Small trees have no volume over 10 cm."""
    print(f"| {len(pairs)} trees | MAE | Over the mean | Mean per tree | Bias |")
    for name in COMPARED:
        ours, true = np.array([(row[name], getattr(truth, name)) for row, truth in pairs]).T
        errors = ours - true
        relative = np.abs(errors / np.maximum(true, 1e-9))
        if name == "volume_over_10cm_m3":
            relative = relative[[truth.dbh_m > 0.1 for _, truth in pairs]]
        mae = np.nanmean(np.abs(errors))
        bias = np.nanmean(errors) / true.mean()
        shares = f"{mae / true.mean():.1%} | {np.nanmean(relative):.1%} | {bias:+.1%}"
        print(f"| {name} | {mae:.4f} | {shares} |")
    z = np.abs([(row["volume_m3"] - truth.volume_m3) / row["volume_sd_m3"] for row, truth in pairs])
    print(f"Within 1 and 2 standard errors: {np.mean(z < 1):.0%}, {np.mean(z < 2):.0%}")


def rows_of(result):
    return result.trees[result.trees["status"] == "ok"].to_dict("records")


def trees():
    pairs = []
    split = 0
    for seed in TREE_SEEDS:
        made = silvapoint.simulate(seed=seed, scene="tree")
        rows = rows_of(silvapoint.qsm(made.cloud.xyz))
        pairs.append((rows[0], made.trees[0]))
        if len(rows) > 1:
            split += 1
    report_errors(pairs)
    print(f"Taken for several trees: {split}")


def simulated_plot(seed):
    slope, understorey = (5, 15, 30)[seed % 3], (0.4, 0.8)[seed % 2]
    return silvapoint.simulate(seed=seed, plot_size=20, slope=slope, understorey=understorey)


def plots():
    """A stem counts as found if one of ours, of any DBH, stands within 0.5 m."""
    pairs = []
    missed = invented = 0
    for seed in PLOT_SEEDS:
        made = simulated_plot(seed)
        rows = rows_of(silvapoint.qsm(made.cloud.xyz))
        for truth in sorted(made.trees, key=lambda tree: -tree.dbh_m):
            distances = [np.hypot(row["x"] - truth.x, row["y"] - truth.y) for row in rows]
            row = rows.pop(int(np.argmin(distances))) if min(distances, default=1) < 0.5 else None
            if truth.dbh_m <= 0.1:
                continue
            if row:
                pairs.append((row, truth))
            else:
                missed += 1
        invented += sum(row["dbh_m"] > 0.1 for row in rows)
    score = 2 * len(pairs) / (2 * len(pairs) + missed + invented)
    print(f"DBH over 10 cm: {len(pairs)} found, {missed} missed, {invented} false, F1 {score:.3f}")
    report_errors(pairs)


def shapes():
    for name, make in SHAPES.items():
        xyz, volume = make()
        print(f"{name}: {silvapoint.qsm(xyz, all_wood=True).plot['volume_m3'] / volume - 1:+.1%}")


def published_diameters(scans):
    """Each real cloud that has a cylinder model, with that model's DBH."""
    for name, cloud in {
        "itsme_buttressed_1": "trees-unlabelled",
        "itsme_tree_1": "trees-unlabelled",
        "itsme_tree_2": "trees-unlabelled",
        "rtwig_coffeetree": "wood-only-packages",
    }.items():
        stored = scipy.io.loadmat(scans / f"qsm/{name}_treeqsm.mat", simplify_cells=True)
        [runs] = (value for key, value in stored.items() if not key.startswith("_"))
        runs = runs if isinstance(runs, list) else [runs]
        yield scans / cloud / f"{name}.laz", np.median([run["treedata"]["DBHqsm"] for run in runs])
    radius, length = np.loadtxt(scans / "qsm/archi_tree1_treeqsm.txt", usecols=(0, 1), unpack=True)
    yield scans / "wood-only-packages/archi_tree1.laz", 2 * radius[np.argmax(length.cumsum() > 1.3)]
    for path in sorted(scans.glob("qsm/l1tree_*")):
        nodes = np.loadtxt(path)
        stem = nodes[nodes[:, 4] == nodes[:, 4].min()]
        radius = stem[np.abs(stem[:, 3] - nodes[:, 3].min() - 1.3).argmin(), 5]
        yield scans / f"wood-only-l1tree/{path.stem[7:-9]}.laz", 2 * radius


def real():
    differences = []
    for path, theirs in published_diameters(data_folder() / "terrestrial"):
        ours = silvapoint.qsm(path, all_wood="wood-only" in path.parent.name).trees["dbh_m"]
        differences.append(ours[0] / theirs - 1)
        print(
            f"| {path.stem} | {len(ours)} | {theirs:.3f} | {ours[0]:.3f} | {differences[-1]:+.1%} |"
        )
    print(f"Median difference in DBH: {np.median(np.abs(differences)):.1%}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("trees", "plots", "shapes", "real"):
        {"trees": trees, "plots": plots, "shapes": shapes, "real": real}[part]()
