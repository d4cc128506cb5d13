"""The training loop of every wood-leaf network."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from silvapoint.errors import SilvapointError
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.training import distributed
from silvapoint.woodleaf.training.examples import ExamplePool
from silvapoint.woodleaf.training.objectives import objective_of
from silvapoint_models.architectures import PUBLISHED, TrainingConfig

WARM_UP_STEPS = (
    60  # at most; the warm-up also ends after a fifth of the steps or a tenth of the time
)
DECAY_SHARE = 0.7  # the last part of a run, in which the learning rate falls


@dataclass(frozen=True)
class Elapsed:
    """The length of a run so far."""

    steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """Training ends after ``steps`` or ``seconds``, whichever comes first."""

    config: TrainingConfig
    steps: float = np.inf
    seconds: float = np.inf
    seed: int = 0
    clock: Callable[[], float] = time.perf_counter

    @staticmethod
    def of(config: TrainingConfig, minutes: float, steps: int | None, seed: int) -> Schedule:
        return Schedule(config, steps or np.inf, np.inf if steps else 60 * minutes, seed)

    def share_at(self, elapsed: Elapsed) -> float:
        return max(elapsed.steps / self.steps, elapsed.seconds / self.seconds)

    def rate_at(self, elapsed: Elapsed) -> float:
        """A short warm-up, a plateau, then a linear descent to zero."""
        warm_up = max(
            (elapsed.steps + 1) / min(WARM_UP_STEPS, self.steps / 5),
            10 * elapsed.seconds / self.seconds,
        )
        return self.config.rate * min(warm_up, 1, (1 - self.share_at(elapsed)) / DECAY_SHARE)


@dataclass(frozen=True)
class TrainingStep:
    """One optimiser step. The next changes ``state`` in place, while ``weights`` are a copy."""

    elapsed: Elapsed
    loss: float
    state: dict[str, Tensor]

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.state.items()}


def default_config(model: WoodLeafModel) -> TrainingConfig:
    return PUBLISHED[model.layout].config if isinstance(model.layout, str) else TrainingConfig()


def _optimisers(weights: Sequence[Tensor], config: TrainingConfig) -> list[torch.optim.Optimizer]:
    """Only full matrices decay, and only they can use Muon."""
    matrices = [w for w in weights if w.ndim == 2 and min(w.shape) > 3]
    others = [w for w in weights if w.ndim == 1 or min(w.shape) <= 3]
    return [
        torch.optim.Muon(matrices, weight_decay=config.weight_decay, adjust_lr_fn="match_rms_adamw")
        if config.muon
        else torch.optim.AdamW(matrices, weight_decay=config.weight_decay, fused=True),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def training_steps(
    model: WoodLeafModel,
    pools: Sequence[ExamplePool],
    schedule: Schedule,
    device: str = "cpu",
    start: Elapsed | None = None,
) -> Iterator[TrainingStep]:
    """Improve a copy of ``model``, and yield after every step.

    A step's crops follow from the seed and the step's number, so a run can resume from saved
    weights at ``start``; only the optimisers' momentum then begins afresh. Several processes draw
    different crops, and share their gradients, statistics and clock.
    """
    elapsed = start or Elapsed()
    began = schedule.clock() - elapsed.seconds
    objective = objective_of(model, pools, schedule.config, device)
    weights = [tensor for tensor in objective.state.values() if tensor.requires_grad]
    statistics = [
        tensor
        for tensor in objective.state.values()
        if tensor.is_floating_point() and not tensor.requires_grad
    ]
    optimisers = _optimisers(weights, schedule.config)
    mixed_precision = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    while schedule.share_at(elapsed) < 1:
        rng = np.random.default_rng([schedule.seed, elapsed.steps, distributed.rank()])
        torch.manual_seed(hash((schedule.seed, elapsed.steps, distributed.rank())))
        with torch.autocast(device, torch.bfloat16, enabled=mixed_precision):
            loss = objective.loss(rng)
        loss.backward()
        loss_and_seconds = loss.new_tensor([loss.item(), schedule.clock() - began])
        gradients = [tensor.grad for tensor in weights if tensor.grad is not None]
        distributed.average([loss_and_seconds, *statistics, *gradients])
        mean_loss, seconds = loss_and_seconds.tolist()
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise SilvapointError(f"Training diverged at step {elapsed.steps:,}. Lower 'rate'.")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(elapsed)
            optimiser.step()
            optimiser.zero_grad()
        elapsed = Elapsed(elapsed.steps + 1, seconds)
        yield TrainingStep(elapsed, mean_loss, objective.state)
