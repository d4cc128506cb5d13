"""Compare a CUDA GPU with the CPU of the same machine: labels, labelling time and training time.

Usage: cuda.py SCAN. Times are of a second run in a warm process; training is on simulated clouds.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import silvapoint
from silvapoint.learning.crops import Source
from silvapoint.learning.examples import simulated_examples
from silvapoint.learning.model_file import new_model
from silvapoint.learning.training import Schedule, habits_of, train
from silvapoint_models.architectures import NAMES
from silvapoint_models.parallel import core_count

DEVICES = ("cpu", "cuda")


def labelled(xyz, device, **options):
    silvapoint.segment(xyz, device=device, **options)
    start = time.perf_counter()
    return silvapoint.segment(xyz, device=device, **options).component, time.perf_counter() - start


def seconds_per_step(name, sources, device):
    model = new_model(name, 0)
    times = []
    for step in train(model, sources, Schedule(habits_of(model), steps=5), device):
        assert np.isfinite(step.loss)
        times.append(time.perf_counter())
    return np.median(np.diff(times))


def main(scan):
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}, {core_count()} cores")
    xyz = silvapoint.read_cloud(scan).xyz
    (on_cpu, cpu_time), (on_gpu, gpu_time) = (labelled(xyz, device) for device in DEVICES)
    print(f"segment, {len(xyz):,} points: {cpu_time:.2f} s on the CPU, {gpu_time:.2f} s on the GPU")
    print(f"Labels that agree: {np.mean(on_cpu == on_gpu):.4%}")

    with tempfile.TemporaryDirectory() as folder:
        tree, model = Path(folder, "tree.npy"), Path(folder, "model.safetensors")
        silvapoint.simulate(tree, scene="tree", form="oak", spacing=0.03)
        options = {"truth_field": "true_component", "steps": 16, "simulated": 2}
        print(silvapoint.train(tree, model, device="cuda", **options).notes)

    sources = [Source(simulated_examples(0, 4), 1)]
    print("| Network | Seconds per step on the CPU | On the GPU |")
    for name in NAMES:
        cpu_time, gpu_time = (seconds_per_step(name, sources, device) for device in DEVICES)
        print(f"| {name} | {cpu_time:.2f} | {gpu_time:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
