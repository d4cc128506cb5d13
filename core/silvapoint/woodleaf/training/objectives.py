"""What each network learns: its tensors, and the loss of a batch drawn from the sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from silvapoint.woodleaf.model_file import WoodLeafModel
from silvapoint.woodleaf.training.block_crops import draw_blocks, draw_shape
from silvapoint.woodleaf.training.crops import (
    Source,
    draw_batch,
    draw_crop,
    draw_displaced,
    draw_example,
)
from silvapoint_models.architectures import PUBLISHED, Habits
from silvapoint_models.published.blocks import wood_logits
from silvapoint_models.unet.torch_operators import TorchOperators
from silvapoint_models.unet.voxel_unet import Layout, VoxelUNet


@dataclass(frozen=True)
class Objective:
    state: dict[str, Tensor]  # the weights, and any running statistics
    loss: Callable[[np.random.Generator], Tensor]


def wood_loss(logits: Tensor, wood: Tensor, weight: Tensor, habits: Habits) -> Tensor:
    """Cross-entropy, Dice loss of the wood class and focal loss; all tensors (M,)."""
    chance, weighted = logits.sigmoid(), weight * (1 + (habits.wood_weight - 1) * wood)
    entropy = binary_cross_entropy_with_logits(logits, wood, weighted, reduction="none")
    if habits.focal:
        entropy = entropy * (1 + habits.focal * (chance - wood) ** 2)
    dice = (2 * (weight * chance * wood).sum() + 1) / ((weight * (chance + wood)).sum() + 1)
    return entropy.sum() / weighted.sum().clamp(min=1) + habits.dice * (1 - dice)


def _voxel_objective(
    model: WoodLeafModel, layout: Layout, sources: Sequence[Source], habits: Habits, device: str
) -> Objective:
    operators = TorchOperators(device, coarse=True)
    weights = {name: operators.load(w.copy()).requires_grad_() for name, w in model.weights.items()}
    network = VoxelUNet(layout, weights, operators)
    draw = (
        draw_displaced if model.encoder_only else partial(draw_crop, twinned=habits.consistency > 0)
    )

    def loss(rng: np.random.Generator) -> Tensor:
        batch = draw_batch(rng, sources, layout.depth, habits.batch_points, draw)
        truth = operators.load(batch.wood), operators.load(batch.weight)
        logits = network(batch.pyramid).float()
        dense, thin = logits[operators.load(batch.twins)].sigmoid().T
        disagreement = (dense - thin).abs().sum() / max(len(dense), 1)
        return wood_loss(logits, *truth, habits) + habits.consistency * disagreement

    return Objective(weights, loss)


def objective_of(
    model: WoodLeafModel, sources: Sequence[Source], habits: Habits, device: str
) -> Objective:
    """On a copy of ``model``. One that is ``encoder_only`` learns without labels."""
    if isinstance(model.layout, Layout):
        return _voxel_objective(model, model.layout, sources, habits, device)
    architecture, network = PUBLISHED[model.layout], model.network(device)

    def labelling(rng: np.random.Generator) -> Tensor:
        drawn = draw_blocks(rng, sources, architecture, habits.batch_points)
        wood = torch.from_numpy(np.concatenate([own.wood for own in drawn])).to(device)
        logits = wood_logits(network, [own.block for own in drawn])
        return wood_loss(logits, (wood == 1).float(), (wood >= 0).float(), habits)

    def rebuilding(rng: np.random.Generator) -> Tensor:
        count = max(habits.batch_points // architecture.points, 2)
        shapes = [
            draw_shape(rng, draw_example(rng, sources), architecture.points) for _ in range(count)
        ]
        return network(shapes, rng)

    return Objective(
        network.state_dict(keep_vars=True), rebuilding if model.encoder_only else labelling
    )
