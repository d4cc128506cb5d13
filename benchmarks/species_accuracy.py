"""Cross-validate species methods on the stored folds: species_accuracy.py [METHOD ...].

Without arguments it scores the default method, on each source and on both.
"""

import sys
import tempfile
import time
from pathlib import Path

from measure import data_folder

import silvapoint
from silvapoint.species.models.methods import DEFAULT_METHOD, METHODS

NEON = {"lidar": "lidar", "imagery": "rgb"}
TASKS = {
    "Douglas/hemlock": ("uas-douglas-hemlock/trees.gpkg", {"lidar": "lidar", "dtm": "dtm"}),
    "IDTReeS crowns": ("idtrees-neon/crowns.gpkg", NEON),
    "IDTReeS plots": ("idtrees-neon/plots.gpkg", NEON),
    "Vercors": ("vercors-quatre-montagnes/plots.gpkg", {"lidar": "lidar"}),
}
EPOCHS = dict(zip(TASKS, (10, 5, 5, 5), strict=True))  # so that all networks take a CPU-hour or two


def task_arguments(task):
    labels, sources = TASKS[task]
    labels = data_folder() / "airborne" / labels
    fields = {"field": "label", "group_field": "group", "fold_field": "fold"}
    return (
        {name: labels.parent / folder for name, folder in sources.items()}
        | {"labels": labels}
        | fields
    )


def score(task, method, epochs, without=None):
    arguments = {name: value for name, value in task_arguments(task).items() if name != without}
    with tempfile.TemporaryDirectory() as folder:
        start, model = time.perf_counter(), Path(folder, "model.safetensors")
        accuracy = silvapoint.species_train(
            **arguments, method=method, epochs=epochs, output=model
        ).accuracy
    scores = accuracy.overall
    figures = scores.overall_accuracy, scores.macro_f1, scores.miou, scores.coverage
    name = f"{method}, no {without}" if without else method
    cells = " | ".join(f"{value:.3f}" for value in figures)
    print(f"| {task} | {name} | {cells} | {time.perf_counter() - start:.0f} |", flush=True)


def main(*methods):
    print("| Task | Method | OA | Macro-F1 | mIoU | Coverage | Seconds |")
    for task, (_, sources) in TASKS.items():
        for method in methods or [DEFAULT_METHOD]:
            if "imagery" in sources or not METHODS[method].imagery:
                score(task, method, EPOCHS[task])
            if method == DEFAULT_METHOD and "imagery" in sources:
                for source in sources:
                    score(task, method, 1, without=source)


if __name__ == "__main__":
    main(*sys.argv[1:])
