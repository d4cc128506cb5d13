"""The ``train`` and ``pretrain`` tools."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.comparison import recode
from silvapoint.evaluation.groups import groups_of
from silvapoint.io import read_cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, given_paths
from silvapoint.io.units import in_metres
from silvapoint.jobs.device import choose_device
from silvapoint.jobs.ownership import Existing, require_overwrite
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import model_and_report, paths_of
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.evaluate_tool import class_codes, unused_codes
from silvapoint.tools.inputs import (
    Device,
    LeafCodes,
    ModelOutput,
    Overwrite,
    Report,
    Seed,
    Units,
    WoodCodes,
)
from silvapoint.woodleaf.training.presets import PRESETS
from silvapoint_models.architectures import NAMES, PRETRAINABLE, VOXEL_UNET

if TYPE_CHECKING:
    from silvapoint.woodleaf.model_file import WoodLeafModel
    from silvapoint.woodleaf.training.labelled_clouds import Lesson
    from silvapoint.woodleaf.training.runs import Check, Checkpoint, Run

FINE_TUNING = 0.15  # of the rate for training from scratch

Minutes = Annotated[
    float,
    Parameter(
        "number", "Time", "How long to train, after reading the clouds.", "minutes", (0.01, 100_000)
    ),
]
Steps = Annotated[
    int | None,
    Parameter(
        "integer",
        "Steps",
        "Train this many instead, which is repeatable.",
        bounds=(1, 1e9),
        advanced=True,
    ),
]
BatchPoints = Annotated[
    int | None,
    Parameter(
        "integer",
        "Points per step",
        "Lower it if memory runs out.",
        bounds=(1000, 1e8),
        advanced=True,
    ),
]


@dataclass(frozen=True)
class Trained(messages.Result):
    """``chosen`` indexes the check whose model was saved; 0 is the starting model."""

    model: WoodLeafModel
    checks: Sequence[Check]
    chosen: int
    written: list[Path]

    def summary(self) -> str:
        return "Wrote " + ", ".join(map(str, self.written))


def _read_lessons(
    files: Sequence[Path],
    field: str | None,
    codes: Sequence[Sequence[float]],
    teacher: WoodLeafModel,
    units: str,
    progress: Progress,
    airborne: bool = False,
) -> list[Lesson]:
    from silvapoint.woodleaf.prediction import Predictor
    from silvapoint.woodleaf.segmentation import Settings
    from silvapoint.woodleaf.training.labelled_clouds import lesson_of

    lessons, unused = [], set()
    settings = Settings(Predictor(teacher, votes=1), check_density=not airborne)
    for number, file in enumerate(files):
        progress(number / len(files), f"Reading {file.name}")
        cloud = read_cloud(file)
        with errors_prefixed_with(file), messages.collected(about=file):
            values = cloud.require(field) if field else np.full(len(cloud), -1)
            wood, xyz = recode(values, codes), in_metres(cloud.xyz, cloud.frame, units)
            unused |= unused_codes(values, wood)
            lessons.append(lesson_of(file.stem, xyz, wood, settings))
            if field and not (lessons[-1].example.wood >= 0).any():
                raise SilvapointError(
                    f"No point above the ground has a wood or leaf code in '{field}'."
                )
    found = {int(label) for own in lessons for label in np.unique(own.example.wood)}
    if unused and not {0, 1} <= found:
        raise SilvapointError(
            f"No point of '{field}' has a {'leaf' if 1 in found else 'wood'} code, and it has the "
            f"unused value {min(unused):g}. Set 'wood_codes' and 'leaf_codes' to match."
        )
    return lessons


def _require_polarity(lessons: Sequence[Lesson]) -> None:
    """Data sets disagree on whether 1 is wood. Corrections are few, and may all disagree."""
    for lesson in lessons:
        wood = lesson.example.wood
        agreed = [(lesson.guess[wood == k] == k).mean() for k in (0, 1) if (wood == k).any()]
        # Guesses that bear no relation to the labels give a sum of 1.
        if (wood >= 0).mean() > 0.5 and len(agreed) == 2 and sum(agreed) < 0.7:
            raise SilvapointError(
                f"In {lesson.name}, most points labelled wood look like leaves and the reverse. "
                "Set 'wood_codes' and 'leaf_codes' the other way round."
            )


def _starting_model(architecture: str, start: str | None, seed: int) -> tuple[WoodLeafModel, bool]:
    """The model, and whether it labels points already."""
    from silvapoint.woodleaf.model_file import load_model, new_model, with_new_head

    wanted = VOXEL_UNET if architecture in ("auto", "default") else architecture
    start = start or ("default" if wanted == VOXEL_UNET else "scratch")
    if start == "scratch":
        return new_model(wanted, seed), False
    model = load_model(start, encoder_will_do=True)
    if architecture != "auto" and model.architecture != wanted:
        raise SilvapointError(f"{start} is a {model.architecture} model, not a {wanted} one.")
    return (with_new_head(model, seed), False) if model.encoder_only else (model, True)


def _run_on_all_processes(
    outputs: list[jobs.OutputFile],
    inputs: Sequence[Path],
    device: str,
    work: Callable[[jobs.Job, Checkpoint], Trained],
) -> Trained:
    """Of several processes that train together, the first alone owns the outputs."""
    from silvapoint.woodleaf.training import distributed as team
    from silvapoint.woodleaf.training.runs import Checkpoint

    model = outputs[0].path
    path = Path(f"{model.resolve() if model.is_symlink() else model}.checkpoint")

    def with_checkpoint(job: jobs.Job) -> Trained:
        checkpoint = Checkpoint(path, job.steps)
        if path.exists() and not checkpoint.is_ours():
            require_overwrite([Existing(path, "is no checkpoint of a training run")])
        return work(job, checkpoint)

    with team.joined(device):
        if team.rank():
            return jobs.run([], with_checkpoint)
        trained = jobs.run(outputs, with_checkpoint, inputs)
        if Checkpoint(path).is_ours():
            path.unlink()
    return trained


def _finish(
    job: jobs.Job,
    run: Run,
    provenance: dict[str, object],
    outputs: Sequence[jobs.OutputFile],
    measure: str,
) -> Trained:
    from silvapoint.reports.pages import write_page
    from silvapoint.woodleaf.model_file import save_model
    from silvapoint.woodleaf.training import distributed as team
    from silvapoint.woodleaf.training.curves import render_curves

    model, last = replace(run.best, provenance=provenance | {"silvapoint": VERSION}), run.checks[-1]
    messages.note(
        f"Trained {model.architecture} for {last.steps:,} steps in {last.seconds / 60:.1f} minutes."
    )
    if run.resumed:
        messages.note("It went on from a checkpoint.")
    if not team.rank():
        notes = list(map(str, messages.so_far()))
        figures = {"checks": list(map(asdict, run.checks)), "chosen": run.chosen, "notes": notes}
        model_path, *report = map(job.path, paths_of(outputs))
        save_model(model_path, model)
        write_page(report, render_curves(run, measure), figures)
    return Trained(model, run.checks, run.chosen, paths_of(outputs))


def _give_verdict(run: Run) -> None:
    before, after = run.checks[0].score, run.checks[run.chosen].score or 0
    if not run.chosen:
        messages.warn(f"Validation mIoU did not exceed {after:.1%}. The starting model was kept.")
    else:
        ending = "." if before is None else f", from {before:.1%}."
        messages.note(f"Validation mIoU is {after:.1%}{ending}")


@tool("Train wood-leaf model")
def train(
    inputs: Annotated[
        Clouds,
        Parameter("clouds", "Labelled clouds", "Files or folders; they may be partly labelled."),
    ],
    output: ModelOutput,
    *,
    truth_field: Annotated[
        str | None,
        Parameter("field", "Truth field", "The field with the labels; needed without a preset."),
    ] = None,
    wood_codes: WoodCodes = "1",
    leaf_codes: LeafCodes = "0",
    minutes: Minutes = 5,
    architecture: Annotated[
        str,
        Parameter(
            "choice",
            "Network",
            "auto: that of the starting model.",
            choices=("auto", "default", *NAMES),
        ),
    ] = "auto",
    from_: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Starting model",
            "A model or pretrained encoder, 'default' or 'scratch'. The default network starts "
            "from 'default', and the others from scratch.",
            suffix=".safetensors",
        ),
    ] = None,
    report: Report = None,
    preset: Annotated[
        str,
        Parameter(
            "choice",
            "Preset",
            "The field and codes of a public data set.",
            choices=("none", *PRESETS),
            advanced=True,
        ),
    ] = "none",
    groups: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Groups",
            "A CSV table with a column 'file' and one such as site, to validate by site.",
            advanced=True,
        ),
    ] = None,
    simulated: Annotated[
        int,
        Parameter(
            "integer",
            "Simulated clouds",
            "Mixed in, to keep the model general.",
            bounds=(0, 2000),
            advanced=True,
        ),
    ] = 12,
    units: Units = "auto",
    steps: Steps = None,
    batch_points: BatchPoints = None,
    rate: Annotated[
        float | None,
        Parameter(
            "number",
            "Learning rate",
            "By default the network's own.",
            bounds=(1e-6, 1),
            advanced=True,
        ),
    ] = None,
    focal: Annotated[
        float,
        Parameter("number", "Focal weight", "Of the focal loss.", bounds=(0, 10), advanced=True),
    ] = 0,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Trained:
    """Fine-tune the default wood-leaf model on your own labels, or train another network. Part of
    the labels is held out to choose the model. An interrupted run goes on from its checkpoint."""
    from silvapoint.woodleaf.model_file import load_model
    from silvapoint.woodleaf.training import labelled_clouds as lessons
    from silvapoint.woodleaf.training import loop as training
    from silvapoint.woodleaf.training import runs
    from silvapoint.woodleaf.training.examples import simulated_examples

    if preset != "none":
        known = PRESETS[preset]
        if not known.leaf:
            raise SilvapointError(f"{preset} has no class for leaves alone, so it cannot train.")
        files = [file for path in given_paths(inputs) for file in known.files(path, testing=False)]
        truth_field, wood_codes, leaf_codes = truth_field or known.field, known.wood, known.leaf
    else:
        files = cloud_files(inputs)
    if not (files and truth_field):
        raise SilvapointError("Give files of labelled points, and set 'truth_field'.")
    codes, outputs = class_codes(leaf_codes, wood_codes), model_and_report(output, report)
    airborne = preset != "none" and PRESETS[preset].airborne
    model, trained = _starting_model(architecture, str(from_) if from_ else None, seed)
    own_network, device = model.architecture == VOXEL_UNET, choose_device(device)
    sites = None
    if groups:
        grouping, sites = next(iter(groups_of(files, Path(groups)).items()))
        messages.note(f"Clouds are held out by '{grouping}'.")

    def work(job: jobs.Job, checkpoint: Checkpoint) -> Trained:
        teacher = model if trained and own_network else load_model("default")
        read = _read_lessons(
            files, truth_field, codes, teacher, units, portion(progress, 0, 0.05), airborne
        )
        _require_polarity(read)
        taught, held_out, how = lessons.split_lessons(
            read, sites or [own.name for own in read], seed
        )
        extra = simulated_examples(seed + 1, simulated, portion(progress, 0.05, 0.1))
        habits = training.habits_of(model)
        habits = replace(
            habits,
            batch_points=batch_points or habits.batch_points,
            rate=rate or habits.rate * (FINE_TUNING if trained else 1),
            focal=focal,
        )
        run = runs.run_training(
            model,
            lessons.sources_of(taught, extra, trained),
            training.Schedule.of(habits, minutes, steps, seed),
            lessons.Validation(held_out, 600_000 if own_network else 60_000, device),
            checkpoint,
            device,
            portion(progress, 0.1, 1),
            trained,
        )
        seen = model.provenance.get("real_clouds", []) + [own.name for own in read] * bool(
            run.chosen
        )
        provenance = {"seed": seed, "step": run.checks[run.chosen].steps, "real_clouds": seen}
        messages.note(how)
        _give_verdict(run)
        return _finish(job, run, provenance, outputs, "Validation mIoU (%)")

    return _run_on_all_processes(outputs, files, device, work)


@tool("Pretrain wood-leaf encoder")
def pretrain(
    inputs: Annotated[
        Clouds,
        Parameter("clouds", "Point clouds", "Unlabelled trees or plots, or ShapeNet-55's folder."),
    ],
    output: ModelOutput,
    *,
    minutes: Minutes = 5,
    architecture: Annotated[
        str,
        Parameter(
            "choice", "Network", "Whose encoder to train.", choices=("default", *PRETRAINABLE)
        ),
    ] = "default",
    probe: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Probe clouds",
            "A labelled cloud or a folder of them, to choose the checkpoint by a linear SVM. "
            "ShapeNet's categories serve otherwise.",
            advanced=True,
        ),
    ] = None,
    truth_field: Annotated[
        str,
        Parameter("field", "Truth field", "Of the probe clouds: 1 wood, 0 leaf.", advanced=True),
    ] = "wood",
    report: Report = None,
    units: Units = "auto",
    steps: Steps = None,
    batch_points: BatchPoints = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Trained:
    """Learn the shapes in unlabelled clouds, as a starting model for training."""
    from silvapoint.woodleaf.model_file import load_model, new_model
    from silvapoint.woodleaf.training import loop as training
    from silvapoint.woodleaf.training import probe as probing
    from silvapoint.woodleaf.training import runs
    from silvapoint.woodleaf.training.crops import Source
    from silvapoint.woodleaf.training.shapenet import Shapes, is_shape

    folders = [
        path / "shapenet_pc" if (path / "shapenet_pc").is_dir() else path
        for path in given_paths(inputs)
    ]
    files, outputs = cloud_files(folders or inputs), model_and_report(output, report)
    if not files:
        raise SilvapointError("Give files or folders of points.")
    labelled = cloud_files(probe) if probe else []
    model = new_model(VOXEL_UNET if architecture == "default" else architecture, seed, True)
    shapes, device = Shapes([file for file in files if is_shape(file)]), choose_device(device)

    def work(job: jobs.Job, checkpoint: Checkpoint) -> Trained:
        scans, teacher = [file for file in files if not is_shape(file)], load_model("default")
        read, judged = (
            [
                own.example
                for own in _read_lessons(
                    paths, field, [[0], [1]], teacher, units, portion(progress, 0, 0.1)
                )
            ]
            for paths, field in ((scans, None), (labelled, truth_field))
        )
        judged = judged or list(shapes[:: 1 + len(shapes) // 400] if len(shapes) > 3 else [])
        habits = training.habits_of(model)
        run = runs.run_training(
            model,
            [Source(own, 1) for own in (read, shapes) if own],
            training.Schedule.of(
                replace(habits, batch_points=batch_points or habits.batch_points),
                minutes,
                steps,
                seed,
            ),
            (lambda own: probing.probe(own, judged, device)) if judged else None,
            checkpoint,
            device,
            portion(progress, 0.1, 1),
        )
        best = run.checks[run.chosen]
        note = "There was no probe, so the last step was kept."
        if best.score is not None:
            note = f"The probe was best at step {best.steps:,}: {best.score:.1%} balanced accuracy."
        provenance = {
            "seed": seed,
            "step": best.steps,
            "real_clouds": [own.stem for own in scans + labelled],
        }
        messages.note(note)
        return _finish(job, run, provenance, outputs, "Probe accuracy (%)")

    return _run_on_all_processes(outputs, files + labelled, device, work)
