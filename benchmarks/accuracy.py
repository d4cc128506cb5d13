"""Score a wood-leaf model on real and simulated scans: accuracy.py [MODEL [PART ...]]."""

import sys

import numpy as np
from measure import data_folder

import silvapoint
from silvapoint.io import Cloud
from silvapoint.scans.thinning import cells as cells_of

MAP_ORIGIN = np.array([512_345.678, 5_412_345.678, 345.678])
PLOT_SEEDS = (8000, 8001, 8002)


def validation_paths(scans):
    return [*sorted(scans.glob("heidelberg/*_KA*.laz")), scans / "ghent-tropical/dro_056.laz"]


def calibration_error(wood_prob, wood):
    """The mean gap between ``wood_prob`` and the share of wood, over 15 bins weighed by points."""
    bins = np.minimum((wood_prob * 15).astype(int), 14)
    return np.abs(np.bincount(bins, wood_prob - wood)).sum() / len(wood)


def validation_trees(scans, model):
    print("| Tree | Points | Wood IoU | Leaf IoU | mIoU | Calibration error |")
    rows, pooled = [], []
    for path in validation_paths(scans):
        cloud = silvapoint.read_cloud(path)
        wood, wood_prob = cloud.fields["wood"], silvapoint.segment(cloud, model=model).wood_prob
        pooled.append((wood_prob[wood < 2], wood[wood < 2]))
        rows.append(ious(cloud, "wood", model))
        error = calibration_error(*pooled[-1])
        print(f"| {path.stem} | {len(cloud):,} | {cells(rows[-1])} | {error:.3f} |")
    error = calibration_error(*map(np.concatenate, zip(*pooled, strict=True)))
    print(f"| Mean | | {cells(np.mean(rows, axis=0))} | {error:.3f} pooled |")


def ious(cloud, truth_field, model, **codes):
    labelled = cloud.with_fields({"component": silvapoint.segment(cloud, model=model).component})
    scores = silvapoint.evaluate(labelled, truth_field, **codes).overall
    return [scores.classes["wood"].iou, scores.classes["leaf"].iou, scores.miou]


def cells(shares):
    return " | ".join(f"{100 * share:.1f}" for share in shares)


def leafless(scans, model):
    print("| Leafless clouds | Mean called wood | Lowest |")
    for folder in ("wood-only-l1tree", "wood-only-branches", "wood-only-packages"):
        paths = [
            p for p in (scans / folder).glob("*.laz") if p.stem != "itsme_small_tree"
        ]  # trained on
        shares = [(silvapoint.segment(path, model=model).component == 1).mean() for path in paths]
        print(f"| {folder} ({len(paths)}) | {cells([np.mean(shares), min(shares)])} |")


def simulated(_, model):
    """The same three plots, scanned at several spacings."""
    print("| Three simulated plots | Points | Wood IoU | Leaf IoU | mIoU |")
    for spacing in (0.003, 0.01, 0.02, 0.05):
        rows, points = [], 0
        for seed in PLOT_SEEDS:
            cloud = silvapoint.simulate(seed=seed, spacing=spacing, plot_size=8, scans=1).cloud
            rows.append(ious(cloud, "true_component", model))
            points += len(cloud)
        print(
            f"| {1000 * spacing:g} mm | {points:,} | {cells(np.mean(rows, axis=0))} |", flush=True
        )


def thinned(_, model):
    """A grid takes most points from the stems, which lowers the score of unchanged labels too."""
    rows = {}
    for seed in PLOT_SEEDS:
        cloud = silvapoint.simulate(seed=seed, spacing=0.012, plot_size=8, scans=3).cloud
        truth = cloud.fields["true_component"]
        before = silvapoint.segment(cloud.xyz, model=model).component
        for side in (0.003, 0.01, 0.02, 0.05):
            kept = np.unique(cells_of(cloud.xyz, side)[1], return_index=True)[1]
            thin = Cloud(cloud.xyz[kept], {"truth": truth[kept]})
            earlier = silvapoint.evaluate(thin.with_fields({"component": before[kept]}), "truth")
            rows.setdefault(side, []).append(
                [ious(thin, "truth", model)[0], earlier.overall.classes["wood"].iou]
            )
    print("| Grid | Wood IoU, labelled after thinning | Labelled before |")
    for side, ious_by_seed in rows.items():
        print(f"| {1000 * side:g} mm | {cells(np.mean(ious_by_seed, axis=0))} |")


def stability(scans, model):
    print("| Labels unchanged | Shifted | Shuffled | Doubled | 5 m tiles | A fifth |")
    for name in ("treeiso_lpine1", "spanner_tls_clip", "spanner_mls_sparse", "treels_square"):
        xyz = silvapoint.read_cloud(scans / f"plots/{name}.laz").xyz
        order, twice = np.random.default_rng(0).permutation(len(xyz)), np.arange(2 * len(xyz)) // 2
        expected = silvapoint.segment(xyz, model=model).component
        fifth = order[: len(xyz) // 5]
        trials = [
            silvapoint.segment(xyz + MAP_ORIGIN, model=model).component == expected,
            silvapoint.segment(xyz[order], model=model).component == expected[order],
            silvapoint.segment(xyz[twice], model=model).component == expected[twice],
            silvapoint.segment(xyz, model=model, tile_size=5).component == expected,
            silvapoint.segment(xyz[fifth], model=model).component == expected[fifth],
        ]
        print(f"| {name} | {' | '.join(f'{100 * same.mean():.2f}' for same in trials)} |")


def main(model="default", *parts):
    known = {
        part.__name__: part for part in (validation_trees, leafless, stability, simulated, thinned)
    }
    for part in parts or known:
        known[part](data_folder() / "terrestrial", model)


if __name__ == "__main__":
    main(*sys.argv[1:])
