"""The training loop of every wood-leaf network."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from silvapoint.errors import SilvapointError
from silvapoint.woodleaf.model_file import WoodLeafModel
from silvapoint.woodleaf.training import distributed as team
from silvapoint.woodleaf.training.crops import Source
from silvapoint.woodleaf.training.objectives import objective_of
from silvapoint_models.architectures import PUBLISHED, Habits


@dataclass(frozen=True)
class Position:
    """How far a run has come."""

    steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """Training ends after ``steps`` or ``seconds``, whichever comes first."""

    habits: Habits
    steps: float = np.inf
    seconds: float = np.inf
    seed: int = 0
    clock: Callable[[], float] = time.perf_counter

    @staticmethod
    def of(habits: Habits, minutes: float, steps: int | None, seed: int) -> Schedule:
        return Schedule(habits, steps or np.inf, np.inf if steps else 60 * minutes, seed)

    def share_at(self, position: Position) -> float:
        return max(position.steps / self.steps, position.seconds / self.seconds)

    def rate_at(self, position: Position) -> float:
        """A short warm-up, a plateau, then a linear descent over the last 70% of the run."""
        warmth = max(
            (position.steps + 1) / min(60, self.steps / 5), 10 * position.seconds / self.seconds
        )
        return self.habits.rate * min(warmth, 1, (1 - self.share_at(position)) / 0.7)


@dataclass(frozen=True)
class Step:
    """``weights`` may change with the next step."""

    position: Position
    loss: float
    state: dict[str, Tensor]

    def weights(self) -> dict[str, np.ndarray]:
        return {name: own.numpy(force=True).copy() for name, own in self.state.items()}


def habits_of(model: WoodLeafModel) -> Habits:
    return PUBLISHED[model.layout].habits if isinstance(model.layout, str) else Habits()


def _optimisers(weights: Sequence[Tensor], habits: Habits) -> list[torch.optim.Optimizer]:
    """Only full matrices decay, and only they can use Muon."""
    matrices = [w for w in weights if w.ndim == 2 and min(w.shape) > 3]
    others = [w for w in weights if w.ndim == 1 or min(w.shape) <= 3]
    return [
        torch.optim.Muon(matrices, weight_decay=habits.weight_decay, adjust_lr_fn="match_rms_adamw")
        if habits.muon
        else torch.optim.AdamW(matrices, weight_decay=habits.weight_decay, fused=True),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def train(
    model: WoodLeafModel,
    sources: Sequence[Source],
    schedule: Schedule,
    device: str = "cpu",
    start: Position | None = None,
) -> Iterator[Step]:
    """Improve a copy of ``model``, and yield after every step.

    A step's crops follow from the seed and the step's number, so a run can go on from saved
    weights at ``start``; only the optimisers' momentum then begins afresh. Several processes draw
    different crops, and share their gradients, statistics and clock.
    """
    position = start or Position()
    began = schedule.clock() - position.seconds
    objective = objective_of(model, sources, schedule.habits, device)
    weights = [own for own in objective.state.values() if own.requires_grad]
    statistics = [
        own for own in objective.state.values() if own.is_floating_point() and not own.requires_grad
    ]
    optimisers = _optimisers(weights, schedule.habits)
    mixed = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    while schedule.share_at(position) < 1:
        rng = np.random.default_rng([schedule.seed, position.steps, team.rank()])
        torch.manual_seed(hash((schedule.seed, position.steps, team.rank())))
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            loss = objective.loss(rng)
        loss.backward()
        shared = loss.new_tensor([loss.item(), schedule.clock() - began])
        team.average([shared, *statistics, *(own.grad for own in weights if own.grad is not None)])
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise SilvapointError(f"Training diverged at step {position.steps:,}. Lower 'rate'.")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(position)
            optimiser.step()
            optimiser.zero_grad()
        position = Position(position.steps + 1, shared[1].item())
        yield Step(position, shared[0].item(), objective.state)
