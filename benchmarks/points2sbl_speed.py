"""Time the Point Transformer, with six votes and random weights, against that of points2SBL.

Usage: points2sbl_speed.py PYTHON, an interpreter that has points2sbl. Both run on one thread.
Theirs is extrapolated from three blocks, in its quickest batch size; ours is the whole command.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
from measure import SILVAPOINT, cost_of, data_folder

from silvapoint.woodleaf.model_file import new_model, save_model


def main(python):
    data = data_folder()
    tree = data / "terrestrial/algorithm-labelled/gbseparation_rc_151.laz"
    os.environ.update(
        dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    )
    # Without these, most of their time goes into asking the system for memory.
    environment = os.environ | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
    line = [
        python,
        data.parent / "tools/time_points2sbl.py",
        tree,
        "--max-blocks",
        "3",
        "--batch_blocks",
        "1",
    ]
    printed = subprocess.run(
        line, env=environment, capture_output=True, text=True, check=True
    ).stdout
    theirs = float(printed.split()[-1])
    with tempfile.TemporaryDirectory() as folder, laspy.open(tree) as reader:
        model = Path(folder, "model.safetensors")
        save_model(model, new_model("point-transformer"))
        cost = cost_of(SILVAPOINT, "segment", tree, "--model", model, "-o", Path(folder, "out.laz"))
        ours = reader.header.point_count / cost.cpu_seconds
    print(
        f"{printed}ours: {ours:.0f} points per CPU-second, {ours / theirs:.2f} times as fast, "
        f"{cost.gibibytes:.2f} GiB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
