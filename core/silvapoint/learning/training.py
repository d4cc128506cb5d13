"""The training loop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from silvapoint.learning.crops import Source, draw_batch
from silvapoint_models.torch_operators import TorchOperators
from silvapoint_models.voxel_unet import Layout, VoxelUNet


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_voxels: int = 20_000
    rate: float = 0.004
    weight_decay: float = 0.03
    seed: int = 0

    def rate_at(self, step: int) -> float:
        """A short warm-up, a plateau, then a linear descent over the last 70% of the steps."""
        left = 1 - step / self.steps
        return self.rate * min((step + 1) / min(60, self.steps / 5), 1, left / 0.7)


@dataclass(frozen=True)
class Step:
    """Where training stands. ``weights`` may change with the next step."""

    number: int
    loss: float
    weights: dict[str, np.ndarray]


def wood_loss(logits: Tensor, wood: Tensor, weight: Tensor) -> Tensor:
    """Weighted cross-entropy plus half the Dice loss of the wood class; all arguments (M,)."""
    entropy = binary_cross_entropy_with_logits(logits, wood, weight, reduction="sum")
    chance = logits.sigmoid()
    dice = (2 * (weight * chance * wood).sum() + 1) / ((weight * (chance + wood)).sum() + 1)
    return entropy / weight.sum().clamp(min=1) + 0.5 * (1 - dice)


def _optimisers(weights: Mapping[str, Tensor], decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the full matrices and AdamW for the rest."""
    matrices = [w for w in weights.values() if w.ndim == 2 and min(w.shape) > 3]
    others = [w for w in weights.values() if w.ndim == 1 or min(w.shape) <= 3]
    return [
        torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def train(
    layout: Layout,
    start: Mapping[str, np.ndarray],
    sources: Sequence[Source],
    schedule: Schedule,
    device: str = "cpu",
    first_step: int = 0,
) -> Iterator[Step]:
    """Improve a copy of the weights ``start``, and yield after every step.

    A step's crops follow from the seed and the step's number, so a run can go on from saved
    weights at ``first_step``; only the optimisers' momentum then starts afresh.
    """
    operators = TorchOperators(device)
    weights = {name: operators.load(w.copy()).requires_grad_() for name, w in start.items()}
    network = VoxelUNet(layout, weights, operators)
    optimisers = _optimisers(weights, schedule.weight_decay)
    for number in range(first_step, schedule.steps):
        rng = np.random.default_rng([schedule.seed, number])
        batch = draw_batch(rng, sources, layout.depth, schedule.batch_voxels)
        truth = operators.load(batch.wood), operators.load(batch.weight)
        loss = wood_loss(network(batch.pyramid), *truth)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(number)
            optimiser.step()
            optimiser.zero_grad()
        yield Step(number + 1, loss.item(), {n: w.numpy(force=True) for n, w in weights.items()})
