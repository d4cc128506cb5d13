"""Predict a survey's patches in batches, here or on a cluster, and keep those that are done."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.jobs.cluster import Here, Workers
from silvapoint.jobs.resuming import load_step, save_step
from silvapoint.progress import Progress, portion, silent
from silvapoint.species.data.samples import Sample
from silvapoint.species.data.survey import Survey
from silvapoint.species.features.network_inputs import network_input
from silvapoint.species.features.observations import Observation, Status, observe
from silvapoint.species.models.methods import METHODS
from silvapoint.species.models.model import Prediction, SpeciesModel
from silvapoint_models.geometry.grouping import groups_of

Batch = dict[str, np.ndarray]
BATCH = 512  # patches
JOBS_PER_WORKER = 3
WIDEST_JOB = 8000.0  # metres; a job also reads the tiles round it, so wider ones waste less


@dataclass(frozen=True)
class Run:
    progress: Progress = silent
    workers: Workers = field(default_factory=Here)
    work: Path | None = None  # for finished batches


def _batches(
    survey: Survey,
    model: SpeciesModel,
    patches: np.ndarray,
    rows: np.ndarray,
    drawn: bool,
    progress: Progress,
) -> Iterator[Batch]:
    """The results for ``patches``, whose numbers are ``rows``, as arrays that need no pickle."""
    method = METHODS[model.method]

    def look(sample: Sample) -> Observation:
        observation = observe(sample, model.reading, drawn)
        if not (method.network and observation.status == Status.OK):
            return observation
        prepared = network_input(sample, method)
        return replace(observation, network_input=lambda: prepared)

    stream = survey.map(look, patches, model.reading, progress)
    while batch := dict(islice(stream, 8 if method.network else BATCH)):
        found = model.classifier.predict(list(batch.values()))
        yield {
            "rows": rows[list(batch)],
            "probabilities": found.probabilities,
            "status": found.status.astype(str),
            "reason": found.reason.astype(str),
            "density": np.array([own.density for own in batch.values()]),
            "skipped": np.array([[str(path), why] for path, why in survey.skipped.items()], str),
        }


def predict_block(
    survey: Survey, model: SpeciesModel, patches: np.ndarray, rows: np.ndarray, drawn: bool
) -> list[Batch]:
    """What a worker runs. It reads the files itself."""
    for file in survey.files[:: 1 + len(survey.files) // 100]:
        if not file.exists() and file not in survey.skipped:
            raise SilvapointError(f"A worker cannot see {file}. Put the data on a shared disk.")
    return list(_batches(survey, model, patches, rows, drawn, silent))


def _blocks(patches: np.ndarray, wanted: int) -> list[np.ndarray]:
    """Square blocks of ``patches``, about as many as ``wanted`` unless they would be too wide."""
    corners = shapely.bounds(patches)[:, :2]
    side = min(np.sqrt(shapely.area(patches).sum() / wanted), WIDEST_JOB)
    block = ((corners - corners.min(axis=0)) // max(side, 1)).astype(np.int64)
    return groups_of(block[:, 1] << 32 | block[:, 0])


def _remaining(
    survey: Survey,
    model: SpeciesModel,
    patches: np.ndarray,
    rows: np.ndarray,
    drawn: bool,
    run: Run,
) -> Iterator[Batch]:
    if not run.workers.count():
        yield from _batches(survey, model, patches[rows], rows, drawn, run.progress)
        return
    blocks, done = _blocks(patches[rows], JOBS_PER_WORKER * run.workers.count()), 0
    jobs = ((survey, model, patches[rows[own]], rows[own], drawn) for own in blocks)

    def waiting(why: str) -> None:
        run.progress(done / len(blocks), why)

    for batches in run.workers.map(predict_block, jobs, waiting):
        done = done + 1
        yield from batches


def predict(
    survey: Survey, model: SpeciesModel, patches: np.ndarray, drawn: bool, run: Run
) -> tuple[Prediction, np.ndarray]:
    """The prediction for each of ``patches``, and its returns per square metre."""
    result = Prediction.blank(len(patches), len(model.classes), Status.EMPTY, "")
    densities, done, saved = np.zeros(len(patches)), np.zeros(len(patches), bool), 0

    def take(batch: Batch) -> None:
        texts = (batch[name].astype(object) for name in ("status", "reason"))
        result[batch["rows"]] = Prediction(batch["probabilities"], *texts)
        densities[batch["rows"]], done[batch["rows"]] = batch["density"], True
        survey.skipped.update({Path(path): str(why) for path, why in batch["skipped"]})

    while run.work and (earlier := load_step(run.work, f"batch-{saved}")):
        take(earlier)
        saved += 1
    if not done.all():
        rest = replace(run, progress=portion(run.progress, float(done.mean()), 1))
        for number, batch in enumerate(
            _remaining(survey, model, patches, np.flatnonzero(~done), drawn, rest), saved
        ):
            take(batch)
            if run.work:
                save_step(run.work, f"batch-{number}", **batch)
    return result, densities
