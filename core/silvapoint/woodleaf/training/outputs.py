"""The files of a training run: its checkpoint, its model and its report."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.bridge import VERSION
from silvapoint.jobs.ownership import Existing, require_overwrite
from silvapoint.reports.files import paths_of
from silvapoint.reports.pages import write_page
from silvapoint.woodleaf.model_file import save_model
from silvapoint.woodleaf.training import distributed
from silvapoint.woodleaf.training.curves import render_curves
from silvapoint.woodleaf.training.results import TrainingResult
from silvapoint.woodleaf.training.runs import Checkpoint, TrainingRun


def run_with_checkpoint(
    outputs: list[jobs.OutputFile],
    inputs: Sequence[Path],
    device: str,
    work: Callable[[jobs.Job, Checkpoint], TrainingResult],
) -> TrainingResult:
    """Run ``work`` as a job, with a checkpoint beside the model, the first of ``outputs``.

    Of several processes that train together, only the main one locks and writes the outputs.
    """
    model = outputs[0].path
    path = Path(f"{model.resolve() if model.is_symlink() else model}.checkpoint")

    def with_checkpoint(job: jobs.Job) -> TrainingResult:
        checkpoint = Checkpoint(path, job.steps)
        if path.exists() and not checkpoint.is_valid():
            require_overwrite([Existing(path, "is no checkpoint of a training run")])
        return work(job, checkpoint)

    with distributed.process_group(device):
        if not distributed.is_main_process():
            return jobs.run([], with_checkpoint)
        result = jobs.run(outputs, with_checkpoint, inputs)
        if Checkpoint(path).is_valid():
            path.unlink()
    return result


def write_outputs(
    job: jobs.Job,
    outputs: Sequence[jobs.OutputFile],
    run: TrainingRun,
    *,
    seed: int,
    real_clouds: list[str],
    score_name: str,
) -> TrainingResult:
    """Save the best model of ``run`` with the names of the ``real_clouds`` that it has seen."""
    provenance = {
        "seed": seed,
        "step": run.checks[run.chosen].steps,
        "real_clouds": real_clouds,
        "silvapoint": VERSION,
    }
    model, last = replace(run.best, provenance=provenance), run.checks[-1]
    messages.note(
        f"Trained {model.architecture} for {last.steps:,} steps in {last.seconds / 60:.1f} minutes."
    )
    if run.resumed:
        messages.note("It resumed from a checkpoint.")
    if distributed.is_main_process():
        figures = {
            "checks": [asdict(check) for check in run.checks],
            "chosen": run.chosen,
            "notes": [str(message) for message in messages.so_far()],
        }
        model_path, *report_paths = map(job.path, paths_of(outputs))
        save_model(model_path, model)
        write_page(report_paths, render_curves(run, score_name), figures)
    return TrainingResult(model, run.checks, run.chosen, paths_of(outputs))
