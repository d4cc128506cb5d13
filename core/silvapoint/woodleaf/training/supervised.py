"""Train or fine-tune a model on the user's labelled clouds."""

from dataclasses import dataclass, replace
from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.codes import class_codes
from silvapoint.evaluation.groups import groups_of
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, given_paths
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion
from silvapoint.reports.files import model_and_report
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.model_file import load_model, new_model, with_new_head
from silvapoint.woodleaf.training.labelled_clouds import (
    CloudReader,
    refuse_swapped_labels,
    training_pools,
)
from silvapoint.woodleaf.training.loop import Schedule, default_config
from silvapoint.woodleaf.training.outputs import run_with_checkpoint, write_outputs
from silvapoint.woodleaf.training.presets import PRESETS
from silvapoint.woodleaf.training.results import TrainingResult
from silvapoint.woodleaf.training.runs import Checkpoint, TrainingRun, run_training
from silvapoint.woodleaf.training.simulated import simulated_examples
from silvapoint.woodleaf.training.validation import Validator, split_for_validation
from silvapoint_models.architectures import VOXEL_UNET

FINE_TUNING_RATE = 0.15  # as a share of the learning rate for training from scratch
# Points that each validation scores. The published networks are slower, and get fewer.
_UNET_VALIDATION_POINTS = 600_000
_PUBLISHED_VALIDATION_POINTS = 60_000


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """As the options of ``train``, where ``start`` is called ``from_``."""

    truth_field: str | None
    wood_codes: tuple[float, ...]
    leaf_codes: tuple[float, ...]
    preset: str
    groups: PathLike | None
    units: str
    architecture: str
    start: PathLike | None
    simulated: int
    minutes: float
    steps: int | None
    batch_points: int | None
    rate: float | None
    focal: float
    seed: int
    device: str


@dataclass(frozen=True)
class _TrainingData:
    files: list[Path]
    truth_field: str
    codes: list[tuple[float, ...]]
    airborne: bool


def _training_data(inputs: Clouds, options: TrainOptions) -> _TrainingData:
    """The files and their label codes, which a preset decides if there is one."""
    field, leaf, wood = options.truth_field, options.leaf_codes, options.wood_codes
    if options.preset == "none":
        files, airborne = cloud_files(inputs), False
    else:
        preset = PRESETS[options.preset]
        if not preset.leaf:
            raise SilvapointError(
                f"{options.preset} has no class for leaves alone, so it cannot train."
            )
        files = [file for path in given_paths(inputs) for file in preset.files(path, testing=False)]
        field, leaf, wood = field or preset.field, preset.leaf, preset.wood
        airborne = preset.airborne
    if not (files and field):
        raise SilvapointError("Give files of labelled points, and set 'truth_field'.")
    return _TrainingData(files, field, class_codes(leaf, wood), airborne)


def _starting_model(options: TrainOptions) -> tuple[WoodLeafModel, bool]:
    """The model, and whether it can label points already."""
    wanted = VOXEL_UNET if options.architecture in ("auto", "default") else options.architecture
    start = str(options.start or ("default" if wanted == VOXEL_UNET else "scratch"))
    if start == "scratch":
        return new_model(wanted, options.seed), False
    model = load_model(start, allow_encoder=True)
    if options.architecture != "auto" and model.architecture != wanted:
        raise SilvapointError(f"{start} is a {model.architecture} model, not a {wanted} one.")
    if model.encoder_only:
        return with_new_head(model, options.seed), False
    return model, True


def _validation_groups(files: list[Path], table: PathLike | None) -> list[str]:
    """Each file's group: from the table's first grouping, or else the file's name."""
    if not table:
        return [file.stem for file in files]
    grouping, groups = next(iter(groups_of(files, Path(table)).items()))
    messages.note(f"Clouds are held out by '{grouping}'.")
    return groups


def _schedule(model: WoodLeafModel, options: TrainOptions, fine_tuning: bool) -> Schedule:
    defaults = default_config(model)
    default_rate = defaults.rate * FINE_TUNING_RATE if fine_tuning else defaults.rate
    config = replace(
        defaults,
        batch_points=options.batch_points or defaults.batch_points,
        rate=options.rate or default_rate,
        focal=options.focal,
    )
    return Schedule.of(config, options.minutes, options.steps, options.seed)


def _report_score(run: TrainingRun) -> None:
    before, after = run.checks[0].score, run.checks[run.chosen].score or 0
    if run.chosen == 0:
        messages.warn(f"Validation mIoU did not exceed {after:.1%}. The starting model was kept.")
    else:
        ending = "." if before is None else f", from {before:.1%}."
        messages.note(f"Validation mIoU is {after:.1%}{ending}")


def train_model(
    inputs: Clouds,
    output: PathLike,
    report: PathLike | None,
    options: TrainOptions,
    progress: Progress,
) -> TrainingResult:
    data = _training_data(inputs, options)
    outputs = model_and_report(output, report)
    model, fine_tuning = _starting_model(options)
    is_unet = model.architecture == VOXEL_UNET
    device = choose_device(options.device)
    groups = _validation_groups(data.files, options.groups)

    def work(job: jobs.Job, checkpoint: Checkpoint) -> TrainingResult:
        teacher = model if fine_tuning and is_unet else load_model("default")
        reader = CloudReader(teacher, options.units, check_density=not data.airborne)
        clouds = reader.read(data.files, data.truth_field, data.codes, portion(progress, 0, 0.05))
        refuse_swapped_labels(clouds)
        split = split_for_validation(clouds, groups, options.seed)
        simulating = portion(progress, 0.05, 0.1)
        simulated = simulated_examples(options.seed + 1, options.simulated, simulating)
        validation_points = _UNET_VALIDATION_POINTS if is_unet else _PUBLISHED_VALIDATION_POINTS
        run = run_training(
            model,
            training_pools(split.training, simulated, fine_tuning),
            _schedule(model, options, fine_tuning),
            Validator(split.validation, validation_points, device),
            checkpoint,
            device,
            portion(progress, 0.1, 1),
            fine_tuning,
        )
        messages.note(split.description)
        _report_score(run)
        seen = list(model.provenance.get("real_clouds", []))
        if run.chosen > 0:
            seen += [cloud.name for cloud in clouds]
        return write_outputs(
            job, outputs, run, seed=options.seed, real_clouds=seen, score_name="Validation mIoU (%)"
        )

    return run_with_checkpoint(outputs, data.files, device, work)
