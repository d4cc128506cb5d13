"""Pretrain an encoder on clouds without labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, given_paths
from silvapoint.jobs.device import choose_device
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.reports.files import model_and_report
from silvapoint.woodleaf.model_file import load_model, new_model
from silvapoint.woodleaf.training.examples import Example, ExamplePool
from silvapoint.woodleaf.training.labelled_clouds import CloudReader
from silvapoint.woodleaf.training.loop import Schedule, default_config
from silvapoint.woodleaf.training.outputs import run_with_checkpoint, write_outputs
from silvapoint.woodleaf.training.probe import probe_accuracy
from silvapoint.woodleaf.training.results import TrainingCheck, TrainingResult
from silvapoint.woodleaf.training.runs import Checkpoint, run_training
from silvapoint.woodleaf.training.shapenet import (
    ShapeNetExamples,
    is_shapenet_file,
    shapenet_folder,
)
from silvapoint_models.architectures import VOXEL_UNET

_CODES = [(Component.LEAF,), (Component.WOOD,)]  # of the probe clouds
_FEWEST_PROBE_SHAPES = 4
_MOST_PROBE_SHAPES = 400


@dataclass(frozen=True, kw_only=True)
class PretrainOptions:
    """As the options of ``pretrain``."""

    architecture: str
    probe: PathLike | None
    truth_field: str
    units: str
    minutes: float
    steps: int | None
    batch_points: int | None
    seed: int
    device: str


def _probe_shapes(shapes: Sequence[Example]) -> list[Example]:
    if len(shapes) < _FEWEST_PROBE_SHAPES:
        return []
    return list(shapes[:: 1 + len(shapes) // _MOST_PROBE_SHAPES])


def _report_score(best: TrainingCheck) -> None:
    if best.score is None:
        messages.note("There was no probe, so the last step was kept.")
    else:
        messages.note(
            f"The probe was best at step {best.steps:,}: {best.score:.1%} balanced accuracy."
        )


def pretrain_encoder(
    inputs: Clouds,
    output: PathLike,
    report: PathLike | None,
    options: PretrainOptions,
    progress: Progress,
) -> TrainingResult:
    paths = [shapenet_folder(path) for path in given_paths(inputs)]
    if not paths:
        raise SilvapointError("Give files or folders of points.")
    files = cloud_files(paths)
    outputs = model_and_report(output, report)
    probe_files = cloud_files(options.probe) if options.probe else []
    scan_files = [file for file in files if not is_shapenet_file(file)]
    shapes = ShapeNetExamples([file for file in files if is_shapenet_file(file)])

    architecture = VOXEL_UNET if options.architecture == "default" else options.architecture
    model = new_model(architecture, options.seed, encoder_only=True)
    config = default_config(model)
    config = replace(config, batch_points=options.batch_points or config.batch_points)
    device = choose_device(options.device)

    def work(job: jobs.Job, checkpoint: Checkpoint) -> TrainingResult:
        reader = CloudReader(load_model("default"), options.units)

        def read(files: list[Path], field: str | None) -> list[Example]:
            clouds = reader.read(files, field, _CODES, portion(progress, 0, 0.1))
            return [cloud.example for cloud in clouds]

        scans = read(scan_files, None)
        probed = read(probe_files, options.truth_field) or _probe_shapes(shapes)
        run = run_training(
            model,
            [ExamplePool(examples, 1) for examples in (scans, shapes) if examples],
            Schedule.of(config, options.minutes, options.steps, options.seed),
            partial(probe_accuracy, examples=probed, device=device) if probed else None,
            checkpoint,
            device,
            portion(progress, 0.1, 1),
        )
        _report_score(run.checks[run.chosen])
        seen = [file.stem for file in scan_files + probe_files]
        return write_outputs(
            job, outputs, run, seed=options.seed, real_clouds=seen, score_name="Probe accuracy (%)"
        )

    return run_with_checkpoint(outputs, files + probe_files, device, work)
