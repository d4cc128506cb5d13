"""What each network learns: its tensors, and the loss of a batch drawn from the pools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.training.block_crops import draw_blocks, draw_shape
from silvapoint.woodleaf.training.crops import draw_batch, draw_crop, draw_displaced
from silvapoint.woodleaf.training.examples import ExamplePool, draw_example
from silvapoint_models.architectures import PUBLISHED, Layout, TrainingConfig
from silvapoint_models.published.blocks import wood_logits
from silvapoint_models.unet.torch_operators import TorchOperators
from silvapoint_models.unet.voxel_unet import VoxelUNet


@dataclass(frozen=True)
class Objective:
    state: dict[str, Tensor]  # the weights, and any running statistics
    loss: Callable[[np.random.Generator], Tensor]


def wood_loss(logits: Tensor, wood: Tensor, weight: Tensor, config: TrainingConfig) -> Tensor:
    """Cross-entropy, Dice loss of the wood class and focal loss; all tensors (M,)."""
    probability, weighted = logits.sigmoid(), weight * (1 + (config.wood_weight - 1) * wood)
    entropy = binary_cross_entropy_with_logits(logits, wood, weighted, reduction="none")
    if config.focal:
        entropy = entropy * (1 + config.focal * (probability - wood) ** 2)
    dice = (2 * (weight * probability * wood).sum() + 1) / (
        (weight * (probability + wood)).sum() + 1
    )
    return entropy.sum() / weighted.sum().clamp(min=1) + config.dice * (1 - dice)


def _voxel_objective(
    model: WoodLeafModel,
    layout: Layout,
    pools: Sequence[ExamplePool],
    config: TrainingConfig,
    device: str,
) -> Objective:
    operators = TorchOperators(device, bfloat16=True)
    weights = {name: operators.load(w.copy()).requires_grad_() for name, w in model.weights.items()}
    network = VoxelUNet(layout, weights, operators)
    draw = (
        draw_displaced
        if model.encoder_only
        else partial(draw_crop, with_thinned_copy=config.consistency > 0)
    )

    def loss(rng: np.random.Generator) -> Tensor:
        batch = draw_batch(rng, pools, layout.depth, config.batch_points, draw)
        truth = operators.load(batch.wood), operators.load(batch.weight)
        logits = network(batch.pyramid).float()
        dense, thin = logits[operators.load(batch.pairs)].sigmoid().T
        disagreement = (dense - thin).abs().sum() / max(len(dense), 1)
        return wood_loss(logits, *truth, config) + config.consistency * disagreement

    return Objective(weights, loss)


def objective_of(
    model: WoodLeafModel, pools: Sequence[ExamplePool], config: TrainingConfig, device: str
) -> Objective:
    """On a copy of ``model``. One that is ``encoder_only`` learns without labels."""
    if isinstance(model.layout, Layout):
        return _voxel_objective(model, model.layout, pools, config, device)
    architecture, network = PUBLISHED[model.layout], model.network(device)

    def segmentation_loss(rng: np.random.Generator) -> Tensor:
        drawn = draw_blocks(rng, pools, architecture, config.batch_points)
        wood = torch.from_numpy(np.concatenate([labelled.wood for labelled in drawn])).to(device)
        logits = wood_logits(network, [labelled.block for labelled in drawn])
        return wood_loss(logits, (wood == 1).float(), (wood >= 0).float(), config)

    def reconstruction_loss(rng: np.random.Generator) -> Tensor:
        count = max(config.batch_points // architecture.points, 2)
        shapes = [
            draw_shape(rng, draw_example(rng, pools), architecture.points) for _ in range(count)
        ]
        return network(shapes, rng)

    return Objective(
        network.state_dict(keep_vars=True),
        reconstruction_loss if model.encoder_only else segmentation_loss,
    )
