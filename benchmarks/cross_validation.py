"""Score the default recipe on all eleven labelled trees: cross_validation.py WORK [STEPS].

The six training trees and the five validation trees each train a model that scores the others.
"""

import sys
from pathlib import Path

import numpy as np
from accuracy import cells, ious, validation_paths
from measure import data_folder

import silvapoint
from silvapoint.woodleaf.model_file import save_model
from silvapoint.woodleaf.recipe import LABELLED_TREES, train_default


def main(work, steps=600):
    work, scans = Path(work), data_folder() / "terrestrial"
    others = [path.relative_to(scans).as_posix() for path in validation_paths(scans)]
    rows = []
    for trained, scored in ((LABELLED_TREES, others), (others, LABELLED_TREES)):
        model = work / "fold.safetensors"
        save_model(model, train_default(work, data_folder(), 0, 180, int(steps), trained))
        for name in scored:
            rows.append(ious(silvapoint.read_cloud(scans / name), "wood", model))
            print(f"| {Path(name).stem} | {cells(rows[-1])} |", flush=True)
    print(f"| Mean | {cells(np.mean(rows, axis=0))} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
