"""A training run with validation, checkpoints and resumption."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.models import opened_model, write_model
from silvapoint.progress import Progress
from silvapoint.woodleaf.model_file import WoodLeafModel
from silvapoint.woodleaf.training import distributed as team
from silvapoint.woodleaf.training.crops import Source
from silvapoint.woodleaf.training.loop import Position, Schedule, train

CHECKS = 8  # per run
LONGEST_GAP = 300  # seconds between them
_CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Check:
    """``loss`` is the mean since the last check; ``score`` is better when higher."""

    steps: int
    seconds: float
    loss: float | None
    score: float | None


@dataclass
class Run:
    """``best`` is the model at the check ``chosen``."""

    latest: WoodLeafModel
    best: WoodLeafModel
    checks: list[Check] = field(default_factory=list)
    chosen: int = 0
    resumed: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """The file of an unfinished run. Each new one is written in ``scratch`` first."""

    path: Path
    scratch: Path | None = None

    def is_ours(self) -> bool:
        try:
            with opened_model(self.path, _CHECKPOINT, [_CHECKPOINT]):
                return True
        except SilvapointError:
            return False


def fingerprint(model: WoodLeafModel, sources: Sequence[Source], schedule: Schedule) -> str:
    """The same for runs that can stand in for each other."""
    settings = (
        model.architecture,
        asdict(schedule.habits),
        schedule.steps,
        schedule.seconds,
        schedule.seed,
    )
    digest = hashlib.sha256(json.dumps([settings, [len(own.examples) for own in sources]]).encode())
    examples = (own for source in sources for own in source.examples[:200])
    for values in (
        *model.weights.values(),
        *(part for own in examples for part in (own.xyz[:99], own.wood)),
    ):
        digest.update(values.tobytes())
    return digest.hexdigest()


def _save(checkpoint: Checkpoint, run: Run, key: str) -> None:
    weights = {
        f"{part}/{name}": own
        for part in ("latest", "best")
        for name, own in getattr(run, part).weights.items()
    }
    about = {"run": key, "checks": list(map(asdict, run.checks)), "chosen": run.chosen}
    if not team.rank():
        write_model(
            checkpoint.path, {"architecture": _CHECKPOINT, **about}, weights, checkpoint.scratch
        )


def _restored(checkpoint: Checkpoint, model: WoodLeafModel, key: str) -> Run:
    """The run in the checkpoint if it is this one, and otherwise a new one."""
    if checkpoint.is_ours():
        with opened_model(checkpoint.path, _CHECKPOINT, [_CHECKPOINT]) as (about, weights):
            if about["run"] == key:
                latest, best = (
                    replace(
                        model, weights={name: weights[f"{part}/{name}"] for name in model.weights}
                    )
                    for part in ("latest", "best")
                )
                return Run(
                    latest, best, [Check(**own) for own in about["checks"]], about["chosen"], True
                )
    return Run(model, model)


def run_training(
    model: WoodLeafModel,
    sources: Sequence[Source],
    schedule: Schedule,
    score: Callable[[WoodLeafModel], float] | None,
    checkpoint: Checkpoint,
    device: str,
    progress: Progress,
    trained: bool = False,
) -> Run:
    """Train, and keep the model with the best ``score``, or without one the last.

    A ``model`` that is ``trained`` already stays the best unless it is beaten.
    """
    key = fingerprint(model, sources, schedule)
    run = _restored(checkpoint, model, key)
    if not run.checks:
        progress(0, "Validating")
        run.checks.append(Check(0, 0, None, score(model) if score and trained else None))
        _save(checkpoint, run, key)  # an output that cannot be written fails now
    last, losses = Position(run.checks[-1].steps, run.checks[-1].seconds), []
    for step in train(run.latest, sources, schedule, device, last):
        losses.append(step.loss)
        share = schedule.share_at(step.position)
        progress(min(share, 1), "Training")
        due = int(CHECKS * share) > int(CHECKS * schedule.share_at(last))
        if due or step.position.seconds - last.seconds > LONGEST_GAP:
            last, run.latest = step.position, replace(model, weights=step.weights())
            result, record = score(run.latest) if score else None, run.checks[run.chosen].score
            run.checks.append(Check(last.steps, last.seconds, float(np.mean(losses)), result))
            if result is None or record is None or result > record:
                run.best, run.chosen = run.latest, len(run.checks) - 1
            losses = []
            _save(checkpoint, run, key)
    return run
