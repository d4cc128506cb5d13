"""Score a wood-leaf model on real and simulated scans: accuracy.py [MODEL]."""

import sys

import numpy as np
from measure import data_folder

import silvapoint

MAP_ORIGIN = np.array([512_345.678, 5_412_345.678, 345.678])


def validation_paths(scans):
    return [*sorted(scans.glob("heidelberg/*_KA*.laz")), scans / "ghent-tropical/dro_056.laz"]


def validation_trees(scans, model):
    print("| Tree | Points | Wood IoU | Leaf IoU | mIoU |")
    rows = []
    for path in validation_paths(scans):
        cloud = silvapoint.read_cloud(path)
        rows.append(ious(cloud, "wood", model))
        print(f"| {path.stem} | {len(cloud):,} | {cells(rows[-1])} |")
    print(f"| Mean | | {cells(np.mean(rows, axis=0))} |")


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


def simulated(model):
    print("| Simulated, 6 each | Wood IoU | Leaf IoU | mIoU |")
    for scene, spacing in [("tree", 0.005), ("tree", 0.02), ("tree", 0.06), ("plot", 0.05)]:
        options = {"scene": scene, "spacing": spacing}
        clouds = (silvapoint.simulate(seed=seed, **options).cloud for seed in range(1000, 1006))
        rows = [ious(cloud, "true_component", model) for cloud in clouds]
        print(f"| {scene}, spacing {spacing} m | {cells(np.mean(rows, axis=0))} |")


def stability(scans, model):
    print("| Labels unchanged | Shifted | Shuffled | Doubled | 5 m tiles |")
    for name in ("treeiso_lpine1", "spanner_tls_clip", "renon_setup01"):
        xyz = silvapoint.read_cloud(scans / f"plots/{name}.laz").xyz
        order, twice = np.random.default_rng(0).permutation(len(xyz)), np.arange(2 * len(xyz)) // 2
        expected = silvapoint.segment(xyz, model=model).component
        trials = [
            silvapoint.segment(xyz + MAP_ORIGIN, model=model).component == expected,
            silvapoint.segment(xyz[order], model=model).component == expected[order],
            silvapoint.segment(xyz[twice], model=model).component == expected[twice],
            silvapoint.segment(xyz, model=model, tile_size=5).component == expected,
        ]
        print(f"| {name} | {' | '.join(f'{100 * same.mean():.2f}' for same in trials)} |")


def main(model="default"):
    scans = data_folder() / "terrestrial"
    validation_trees(scans, model)
    leafless(scans, model)
    stability(scans, model)
    simulated(model)


if __name__ == "__main__":
    main(*sys.argv[1:])
