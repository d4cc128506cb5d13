"""Train the default model from a seed: ``python -m silvapoint.learning.recipe --help``."""

from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import torch
from tqdm import tqdm

from silvapoint.bridge import VERSION
from silvapoint.io import read_cloud
from silvapoint.learning.crops import Source
from silvapoint.learning.device import choose_device
from silvapoint.learning.examples import Example, simulated_examples
from silvapoint.learning.model_file import Model, load_model, new_model, save_model
from silvapoint.learning.training import Position, Schedule, habits_of, train
from silvapoint_models.architectures import VOXEL_UNET
from silvapoint_models.parallel import core_count

# The model card credits these and gives their licences. No validation tree is among them.
LABELLED_TREES = (
    "heidelberg/AcePse_SP02_04.laz",
    "heidelberg/FagSyl_BR01_01.laz",
    "heidelberg/PicAbi_BR08_01.laz",
    "heidelberg/PseMen_BR04_02.laz",
    "heidelberg/QuePet_BR01_01.laz",
    "ghent-tropical/unnamed_tree.laz",
)
BARE_WOOD = ("wood-only-packages/itsme_small_tree.laz", "wood-only-stems/tls_to_fds_trunks.laz")
# This oak's wood labels stop at 13 m, so its leaf labels include whole branches.
UNRELIABLE_LEAVES = "QuePet_BR01_01"
STEPS_PER_CHECKPOINT = 500


def _real_example(path: Path) -> Example:
    cloud = read_cloud(path)
    wood = cloud.require("wood").astype(np.int8)  # 255, unlabelled, becomes -1
    if path.stem == UNRELIABLE_LEAVES:
        wood[wood == 0] = -1
    return Example((cloud.xyz - cloud.xyz.min(axis=0)).astype(np.float32), wood)


def default_sources(simulated: list[Example], data: Path | None) -> list[Source]:
    if data is None:
        return [Source(simulated, 1)]
    labelled, bare = (
        [_real_example(data / "terrestrial" / name) for name in names]
        for names in (LABELLED_TREES, BARE_WOOD)
    )
    odds = [len(example.xyz) ** 0.3 for example in labelled]
    return [Source(simulated, 0.76), Source(labelled, 0.23, odds), Source(bare, 0.01)]


@click.command()
@click.option("-o", "--output", type=Path, required=True, help="The model file to write.")
@click.option("--data", type=Path, envvar="SILVAPOINT_DATA", help="Real scans; else none are used.")
@click.option("--work", type=Path, default="work", help="For simulated clouds and checkpoints.")
@click.option("--seed", default=0, show_default=True)
@click.option("--clouds", default=480, show_default=True, help="Simulated trees and plots.")
@click.option("--steps", default=14_000, show_default=True)
def main(output: Path, data: Path | None, work: Path, seed: int, clouds: int, steps: int) -> None:
    """Train the default wood-leaf model. An interrupted run goes on from its checkpoint."""
    torch.set_num_threads(core_count())
    sources = default_sources(simulated_examples(seed, clouds, folder=work / "simulated"), data)
    model, checkpoint = new_model(VOXEL_UNET, seed), work / "checkpoint.safetensors"
    schedule = Schedule(habits_of(model), steps, seed=seed)
    recipe = asdict(schedule.habits) | {
        "steps": steps,
        "seed": seed,
        "silvapoint": VERSION,
        "simulated_clouds": clouds,
        "real_clouds": [Path(name).stem for name in LABELLED_TREES + BARE_WOOD] if data else [],
    }
    if (
        checkpoint.exists()
        and recipe.items() <= (saved := load_model(checkpoint)).provenance.items()
    ):
        model = saved

    first = model.provenance.get("step", 0)
    run = train(model, sources, schedule, choose_device(), Position(first))
    for step in tqdm(run, "Training", steps, initial=first, mininterval=10):
        number = step.position.steps
        if number % STEPS_PER_CHECKPOINT == 0 or number == steps:
            model = Model(model.layout, step.weights(), recipe | {"step": number})
            save_model(checkpoint, model)
    save_model(output, model)


if __name__ == "__main__":
    main()
