"""A training run with validation, checkpoints and resumption."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.models import opened_model, write_model
from silvapoint.progress import Progress
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.training import distributed
from silvapoint.woodleaf.training.examples import ExamplePool
from silvapoint.woodleaf.training.loop import Elapsed, Schedule, training_steps
from silvapoint.woodleaf.training.results import TrainingCheck

CHECKS = 8  # per run
LONGEST_GAP = 300  # seconds between them
_CHECKPOINT = "checkpoint"


@dataclass
class TrainingRun:
    """``best`` is the model at the check ``chosen``."""

    latest: WoodLeafModel
    best: WoodLeafModel
    checks: list[TrainingCheck]
    chosen: int = 0
    resumed: bool = False

    def record(self, model: WoodLeafModel, check: TrainingCheck) -> None:
        best_score = self.checks[self.chosen].score
        self.latest = model
        self.checks.append(check)
        if check.score is None or best_score is None or check.score > best_score:
            self.best, self.chosen = model, len(self.checks) - 1


@dataclass(frozen=True)
class Checkpoint:
    """The file of an unfinished run. Each new one is written in ``scratch`` first."""

    path: Path
    scratch: Path | None = None

    def is_valid(self) -> bool:
        try:
            with opened_model(self.path, _CHECKPOINT, [_CHECKPOINT]):
                return True
        except SilvapointError:
            return False


def fingerprint(model: WoodLeafModel, pools: Sequence[ExamplePool], schedule: Schedule) -> str:
    """A checksum of the starting model, the settings and a sample of the data."""
    settings = (
        model.architecture,
        asdict(schedule.config),
        schedule.steps,
        schedule.seconds,
        schedule.seed,
    )
    digest = hashlib.sha256(json.dumps([settings, [len(pool.examples) for pool in pools]]).encode())
    for array in model.weights.values():
        digest.update(array.tobytes())
    for pool in pools:
        for example in pool.examples[:200]:
            digest.update(example.xyz[:99].tobytes())
            digest.update(example.wood.tobytes())
    return digest.hexdigest()


def _save(checkpoint: Checkpoint, run: TrainingRun, key: str) -> None:
    if not distributed.is_main_process():
        return
    weights = {f"latest/{name}": array for name, array in run.latest.weights.items()}
    weights |= {f"best/{name}": array for name, array in run.best.weights.items()}
    description = {
        "architecture": _CHECKPOINT,
        "run": key,
        "checks": [asdict(check) for check in run.checks],
        "chosen": run.chosen,
    }
    write_model(checkpoint.path, description, weights, checkpoint.scratch)


def _restored(checkpoint: Checkpoint, model: WoodLeafModel, key: str) -> TrainingRun | None:
    """The run in the checkpoint, if it has the fingerprint ``key``."""
    if not checkpoint.is_valid():
        return None
    with opened_model(checkpoint.path, _CHECKPOINT, [_CHECKPOINT]) as (description, weights):
        if description["run"] != key:
            return None

        def saved(part: str) -> WoodLeafModel:
            arrays = {name: weights[f"{part}/{name}"] for name in model.weights}
            return replace(model, weights=arrays)

        checks = [TrainingCheck(**check) for check in description["checks"]]
        return TrainingRun(
            saved("latest"), saved("best"), checks, description["chosen"], resumed=True
        )


def run_training(
    model: WoodLeafModel,
    pools: Sequence[ExamplePool],
    schedule: Schedule,
    validate: Callable[[WoodLeafModel], float] | None,
    checkpoint: Checkpoint,
    device: str,
    progress: Progress,
    fine_tuning: bool = False,
) -> TrainingRun:
    """Train, and keep the model that ``validate`` scores highest, or without that the last.

    In ``fine_tuning`` the starting model is scored too, and stays the best unless it is beaten.
    """
    key = fingerprint(model, pools, schedule)
    run = _restored(checkpoint, model, key)
    if run is None:
        progress(0, "Validating")
        score = validate(model) if validate and fine_tuning else None
        run = TrainingRun(model, model, [TrainingCheck(0, 0, None, score)])
        _save(checkpoint, run, key)  # an output that cannot be written fails now
    last_check = Elapsed(run.checks[-1].steps, run.checks[-1].seconds)
    losses = []
    for step in training_steps(run.latest, pools, schedule, device, last_check):
        losses.append(step.loss)
        share = schedule.share_at(step.elapsed)
        progress(min(share, 1), "Training")
        due = int(CHECKS * share) > int(CHECKS * schedule.share_at(last_check))
        if due or step.elapsed.seconds - last_check.seconds > LONGEST_GAP:
            last_check, latest = step.elapsed, replace(model, weights=step.weights())
            score = validate(latest) if validate else None
            loss = float(np.mean(losses))
            run.record(latest, TrainingCheck(last_check.steps, last_check.seconds, loss, score))
            losses = []
            _save(checkpoint, run, key)
    return run
