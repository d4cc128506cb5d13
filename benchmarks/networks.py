"""Train small networks for an equal CPU time, and score them on the validation trees.

Usage: networks.py WORK_FOLDER MINUTES RUN... A run is a network's name, with ":SEED" for another
seed and "+" at the end to pretrain it for half as long first. Run it on one thread. The data are
those of the default model, but only 120 of its simulated clouds.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import validation_paths
from measure import data_folder

import silvapoint
from silvapoint.woodleaf.model_file import new_model, save_model, with_new_head
from silvapoint.woodleaf.recipe import default_pools
from silvapoint.woodleaf.training.loop import Schedule, default_config, training_steps
from silvapoint.woodleaf.training.simulated import simulated_examples


def trained(model, pools, minutes, seed):
    schedule = Schedule(
        default_config(model), seconds=60 * minutes, seed=seed, clock=time.process_time
    )
    for step in training_steps(model, pools, schedule):
        last = step
    return replace(model, weights=last.weights(), provenance={"steps": last.elapsed.steps})


def scores(path, clouds, **options):
    """Mean wood IoU and mIoU in percent, and points per CPU-second."""
    start, rows = time.process_time(), []
    for cloud in clouds:
        labels = {"component": silvapoint.segment(cloud, model=path, **options).component}
        overall = silvapoint.evaluate(cloud.with_fields(labels), "wood").overall
        rows.append([overall.classes["wood"].iou, overall.miou])
    wood, miou = 100 * np.mean(rows, axis=0)
    return f"{wood:.1f} | {miou:.1f} | {sum(map(len, clouds)) / (time.process_time() - start):,.0f}"


def main(work, minutes, *runs):
    data, minutes = data_folder(), float(minutes)
    pools = default_pools(simulated_examples(0, 120, folder=Path(work, "simulated")), data)
    clouds = list(map(silvapoint.read_cloud, validation_paths(data / "terrestrial")))
    print("| Run | Steps | Wood IoU | mIoU | Points per CPU-second |")
    for run in runs:
        name, _, seed = run.rstrip("+").partition(":")
        seed = int(seed or 0)
        model = new_model(name, seed, encoder_only=run.endswith("+"))
        if model.encoder_only:
            model = with_new_head(trained(model, pools, minutes / 2, seed), seed)
        model, path = trained(model, pools, minutes, seed), Path(work, f"{run}.safetensors")
        save_model(path, model)
        print(f"| {run} | {model.provenance['steps']} | {scores(path, clouds)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
