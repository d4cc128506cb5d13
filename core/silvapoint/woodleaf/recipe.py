"""Train the default model from a seed: ``python -m silvapoint.woodleaf.recipe --help``."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np
import torch
from tqdm import tqdm

from silvapoint.bridge import VERSION
from silvapoint.io import read_cloud
from silvapoint.jobs.device import choose_device
from silvapoint.labels import Component
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.model_file import load_model, new_model, save_model
from silvapoint.woodleaf.training.examples import Example, ExamplePool
from silvapoint.woodleaf.training.labelling import label_with
from silvapoint.woodleaf.training.loop import Elapsed, Schedule, default_config, training_steps
from silvapoint.woodleaf.training.simulated import is_plot, simulated_examples, unusual_example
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
IN_LEAF = {"plots/treeiso_lpine1.laz": 6, "plots/renon_setup01.laz": 2}  # with sampling weights
# This oak's wood labels stop at 13 m, so its leaf labels include whole branches.
UNRELIABLE_LEAVES = "QuePet_BR01_01"
STEPS_PER_CHECKPOINT = 500
TEACHER_STEPS = 700
FINISHING_STEPS = 400
# Sampling weights, where a tree in leaf has 1. With more bare crowns, thin real foliage is taken
# for twigs.
PLOT_WEIGHT = 2.5
BARE_WEIGHT = 0.24
MIN_CONFIDENCE = 0.7  # the teacher's probability for a class, for that to become a pseudo-label


def _local(xyz: np.ndarray) -> np.ndarray:
    return (xyz - xyz.min(axis=0)).astype(np.float32)


def _real_example(path: Path) -> Example:
    cloud = read_cloud(path)
    wood = cloud.require("wood").astype(np.int8)  # 255, unlabelled, becomes -1
    if path.stem == UNRELIABLE_LEAVES:
        wood[wood == 0] = -1
    return Example(_local(cloud.xyz), wood)


def _pseudo_labelled_example(path: Path, teacher: WoodLeafModel) -> Example:
    """An unlabelled scan with the ``teacher``'s confident predictions as labels."""
    xyz = read_cloud(path).xyz
    labels = label_with(teacher, xyz)
    plant = np.isin(labels.component, (Component.LEAF, Component.WOOD))
    confident = np.abs(labels.wood_prob - 0.5) > MIN_CONFIDENCE - 0.5
    return Example(_local(xyz[plant]), np.where(confident, labels.component, np.int8(-1))[plant])


def default_pools(
    simulated: list[Example],
    data: Path | None,
    trees: Sequence[str] = LABELLED_TREES,
    bare: bool = True,
) -> list[ExamplePool]:
    """``simulated`` are the first clouds of a seed. Without ``bare``, all crowns are in leaf."""

    def weight_of(index: int, example: Example) -> float:
        if is_plot(index):
            return PLOT_WEIGHT
        if example.wood.all():
            return BARE_WEIGHT if bare else 0
        return 1

    weights = [weight_of(index, example) for index, example in enumerate(simulated)]
    pools = [ExamplePool(simulated, 0.55, weights)]
    if data is not None:
        labelled = [_real_example(data / "terrestrial" / name) for name in trees]
        leafless = [_real_example(data / "terrestrial" / name) for name in BARE_WOOD]
        sizes = [len(example.xyz) ** 0.15 for example in labelled]
        pools += [ExamplePool(labelled, 0.27, sizes), ExamplePool(leafless, 0.012 if bare else 0)]
    return pools


def _schedule(model: WoodLeafModel, rate: float, steps: int, seed: int) -> Schedule:
    config = replace(default_config(model), rate=rate, dice=0.2, consistency=0.6)
    return Schedule(config, steps, seed=seed)


def _finished(
    model: WoodLeafModel, pools: list[ExamplePool], steps: int, seed: int
) -> WoodLeafModel:
    """A short last run with most crops from the labelled trees, the second pool."""
    pools = [pools[0], replace(pools[1], share=1.0), *pools[2:]]
    run = training_steps(
        model, pools, _schedule(model, 0.001, steps, seed), choose_device(), Elapsed(0)
    )
    [last] = deque(tqdm(run, "finish", steps, mininterval=10), maxlen=1)
    return WoodLeafModel(
        model.layout, last.weights(), model.provenance | {"finishing_steps": steps}
    )


def _trained(
    pools: list[ExamplePool], steps: int, seed: int, checkpoint: Path, notes: dict[str, object]
) -> WoodLeafModel:
    """An interrupted run resumes from its ``checkpoint``."""
    model = new_model(VOXEL_UNET, seed)
    schedule = _schedule(model, 0.003, steps, seed)
    recipe = asdict(schedule.config) | {"steps": steps, "seed": seed, "silvapoint": VERSION} | notes
    if checkpoint.exists():
        saved = load_model(checkpoint)
        if recipe.items() <= saved.provenance.items():
            model = saved
    first = model.provenance.get("step", 0)
    run = training_steps(model, pools, schedule, choose_device(), Elapsed(first))
    for step in tqdm(run, checkpoint.stem, steps, initial=first, mininterval=10):
        number = step.elapsed.steps
        if number % STEPS_PER_CHECKPOINT == 0 or number == steps:
            model = WoodLeafModel(model.layout, step.weights(), recipe | {"step": number})
            save_model(checkpoint, model)
    return model


def train_default(
    work: Path,
    data: Path | None,
    seed: int,
    clouds: int,
    steps: int,
    trees: Sequence[str] = LABELLED_TREES,
) -> WoodLeafModel:
    """Train on simulated clouds and, if ``data`` is given, on real ones.

    A model trained on bare crowns tends to take real foliage for twigs. So a teacher that is
    trained without any gives pseudo-labels to real scans in leaf, and the model learns those too.
    """
    simulated = simulated_examples(seed, clouds, folder=work / "simulated")
    unusual = simulated_examples(
        seed, max(clouds // 4, 1), folder=work / "unusual", simulate=unusual_example
    )
    pools = [*default_pools(simulated, data, trees), ExamplePool(unusual, 0.16)]
    real = [Path(name).stem for name in (*trees, *BARE_WOOD, *IN_LEAF)] if data else []
    notes: dict[str, object] = {"simulated_clouds": clouds + len(unusual), "real_clouds": real}
    if data:
        leafy = default_pools(simulated, data, trees, bare=False)
        teacher = _trained(
            leafy, min(TEACHER_STEPS, steps), seed, work / "teacher.safetensors", notes
        )
        pseudo_labelled = [
            _pseudo_labelled_example(data / "terrestrial" / name, teacher) for name in IN_LEAF
        ]
        pools.append(ExamplePool(pseudo_labelled, 0.09, list(IN_LEAF.values())))
    model = _trained(pools, steps, seed, work / "model.safetensors", notes)
    return _finished(model, pools, min(FINISHING_STEPS, steps), seed + 1) if data else model


@click.command()
@click.option("-o", "--output", type=Path, required=True, help="The model file to write.")
@click.option("--data", type=Path, envvar="SILVAPOINT_DATA", help="Real scans; else none are used.")
@click.option("--work", type=Path, default="work", help="For simulated clouds and checkpoints.")
@click.option("--seed", default=0, show_default=True)
@click.option("--clouds", default=480, show_default=True, help="Simulated trees and plots.")
@click.option("--steps", default=12_000, show_default=True)
def main(output: Path, data: Path | None, work: Path, seed: int, clouds: int, steps: int) -> None:
    """Train the default wood-leaf model. An interrupted run resumes from its checkpoint."""
    torch.set_num_threads(core_count())
    save_model(output, train_default(work, data, seed, clouds, steps))


if __name__ == "__main__":
    main()
