"""Compare ``qsm`` with PyTLidar on the same wood points, each warm and on one thread.

Usage: pytlidar_volumes.py PYTHON [TREES], where PYTHON is an interpreter that has PyTLidar.
The points, one per centimetre cube, are all those of a bare tree, or those of a leafy one that
``segment`` calls wood.
"""

import os

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
)

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from volumes import TREE_SEEDS

import silvapoint
from silvapoint.scans.thinning import cells

RUN_PYTLIDAR = """
import sys, time, numpy as np
from PyTLidar.pipeline import build_inputs, centre, run_qsm
rows = []
for path in [sys.argv[2], *sys.argv[2:]]:  # the first run compiles
    xyz, began = centre(np.load(path)), time.process_time()
    np.random.seed(0)
    try:
        model = run_qsm(xyz, build_inputs(xyz, savetxt=0, savepdf=0)[0])[0][0]["cylinder"]
        radius, length = np.ravel(model["radius"]), np.ravel(model["length"])
        volume = np.pi * radius**2 * length
        rows.append([volume.sum(), volume[radius >= 0.05].sum(), time.process_time() - began])
    except Exception:
        rows.append([np.nan] * 3)
np.save(sys.argv[1], rows[1:])
"""


def run_silvapoint(xyz):
    began = time.process_time()
    trees = silvapoint.qsm(xyz, all_wood=True).trees
    volumes = (np.nansum(trees[name]) for name in ("volume_m3", "volume_over_10cm_m3"))
    return [*volumes, time.process_time() - began]


def compare(python, count, leaves):
    with tempfile.TemporaryDirectory() as folder:
        truth, paths = [], []
        for seed in TREE_SEEDS[: int(count)]:
            made = silvapoint.simulate(seed=seed, scene="tree", leaves=leaves)
            wood = made.cloud.xyz
            if leaves:
                wood = wood[silvapoint.segment(wood).component == 1]
            paths.append(Path(folder, f"{seed}.npy"))
            np.save(paths[-1], cells(wood, 0.01)[0])
            truth.append([made.trees[0].volume_m3, made.trees[0].volume_over_10cm_m3])
        our_rows = np.array([run_silvapoint(np.load(path)) for path in [paths[0], *paths]])[1:]
        line = [python, "-c", RUN_PYTLIDAR, Path(folder, "theirs.npy"), *paths]
        subprocess.run(line, cwd=folder, capture_output=True, check=True)
        their_rows = np.load(Path(folder, "theirs.npy"))
    done = np.isfinite(their_rows[:, 0])
    truth = np.array(truth)[done]
    trees = f"{done.sum()} of {len(done)} {'leafy' if leaves else 'bare'} trees"
    print(f"| {trees} | Total | Its median | Over 10 cm | CPU seconds |")
    for name, rows in {"Silvapoint": our_rows[done], "PyTLidar": their_rows[done]}.items():
        errors = np.abs(rows[:, :2] - truth)
        total, over_10cm = errors.mean(axis=0) / truth.mean(axis=0)
        median = np.median(errors[:, 0] / truth[:, 0])
        print(
            f"| {name} | {total:.1%} | {median:.1%} | {over_10cm:.1%} | {rows[:, 2].mean():.2f} |"
        )


def main(python, count=8):
    for leaves in (False, True):
        compare(python, count, leaves)


if __name__ == "__main__":
    main(*sys.argv[1:])
