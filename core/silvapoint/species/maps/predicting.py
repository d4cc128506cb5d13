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
from silvapoint.species.data.samples import PatchSample
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.features.network_inputs import network_input
from silvapoint.species.features.observations import PatchObservation, PatchStatus, observe
from silvapoint.species.models.methods import METHODS
from silvapoint.species.models.model import SpeciesModel, SpeciesPrediction
from silvapoint_models.geometry.grouping import groups_of

BatchResult = dict[str, np.ndarray]
BATCH = 512  # patches
NETWORK_BATCH = 8  # patches; each one's points or pixels are held in memory
FILES_CHECKED = 100  # about so many of the survey's files are looked for by each worker
JOBS_PER_WORKER = 3
WIDEST_JOB = 8000.0  # metres; a job also reads the tiles around it, so wider ones waste less


@dataclass(frozen=True)
class PredictionRun:
    """Where a prediction runs and reports."""

    progress: Progress = silent
    workers: Workers = field(default_factory=Here)
    steps_folder: Path | None = None  # finished batches are saved here, to resume from


def _batches(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    rows: np.ndarray,
    user_drawn: bool,
    progress: Progress,
) -> Iterator[BatchResult]:
    """The results for ``patches``, whose numbers are ``rows``, as arrays that need no pickle."""
    method = METHODS[model.method]

    def prepare(sample: PatchSample) -> PatchObservation:
        observation = observe(sample, model.read_settings, user_drawn)
        if not (method.network and observation.status == PatchStatus.OK):
            return observation
        prepared = network_input(sample, method)
        return replace(observation, network_input=lambda: prepared)

    stream = survey.map(prepare, patches, model.read_settings, progress)
    while batch := dict(islice(stream, NETWORK_BATCH if method.network else BATCH)):
        prediction = model.classifier.predict(list(batch.values()))
        yield {
            "rows": rows[list(batch)],
            "probabilities": prediction.probabilities,
            "status": prediction.status.astype(str),
            "reason": prediction.reason.astype(str),
            "density": np.array([observation.density for observation in batch.values()]),
            "skipped": np.array(
                [[str(path), reason] for path, reason in survey.skipped.items()], str
            ),
        }


def predict_block(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    rows: np.ndarray,
    user_drawn: bool,
) -> list[BatchResult]:
    """What a worker runs. It reads the files itself."""
    for file in survey.files[:: 1 + len(survey.files) // FILES_CHECKED]:
        if not file.exists() and file not in survey.skipped:
            raise SilvapointError(f"A worker cannot see {file}. Put the data on a shared disk.")
    return list(_batches(survey, model, patches, rows, user_drawn, silent))


def _blocks(patches: np.ndarray, wanted: int) -> list[np.ndarray]:
    """Square blocks of ``patches``, about as many as ``wanted`` unless they would be too wide."""
    corners = shapely.bounds(patches)[:, :2]
    side = min(np.sqrt(shapely.area(patches).sum() / wanted), WIDEST_JOB)
    block = ((corners - corners.min(axis=0)) // max(side, 1)).astype(np.int64)
    return groups_of(block[:, 1] << 32 | block[:, 0])


def _predict_rows(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    rows: np.ndarray,
    user_drawn: bool,
    run: PredictionRun,
) -> Iterator[BatchResult]:
    if not run.workers.count():
        yield from _batches(survey, model, patches[rows], rows, user_drawn, run.progress)
        return
    blocks, done = _blocks(patches[rows], JOBS_PER_WORKER * run.workers.count()), 0
    jobs = ((survey, model, patches[rows[block]], rows[block], user_drawn) for block in blocks)

    def waiting(stage: str) -> None:
        run.progress(done / len(blocks), stage)

    for batches in run.workers.map(predict_block, jobs, waiting):
        done = done + 1
        yield from batches


def predict(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    user_drawn: bool,
    run: PredictionRun,
) -> tuple[SpeciesPrediction, np.ndarray]:
    """The prediction for each of ``patches``, and its returns per square metre."""
    result = SpeciesPrediction.blank(len(patches), len(model.classes), PatchStatus.EMPTY, "")
    densities, done, saved = np.zeros(len(patches)), np.zeros(len(patches), bool), 0

    def store(batch: BatchResult) -> None:
        texts = (batch[name].astype(object) for name in ("status", "reason"))
        result[batch["rows"]] = SpeciesPrediction(batch["probabilities"], *texts)
        densities[batch["rows"]], done[batch["rows"]] = batch["density"], True
        survey.skipped.update({Path(path): str(why) for path, why in batch["skipped"]})

    while run.steps_folder and (earlier := load_step(run.steps_folder, f"batch-{saved}")):
        store(earlier)
        saved += 1
    if not done.all():
        rest = replace(run, progress=portion(run.progress, float(done.mean()), 1))
        for number, batch in enumerate(
            _predict_rows(survey, model, patches, np.flatnonzero(~done), user_drawn, rest), saved
        ):
            store(batch)
            if run.steps_folder:
                save_step(run.steps_folder, f"batch-{number}", **batch)
    return result, densities
