"""Run a model over voxels, on a GPU if there is one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from silvapoint.jobs.cluster import Here, Workers
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion, silent
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.tiles import MOST_VOXELS, split_into_tiles
from silvapoint_models.architectures import PUBLISHED, Layout
from silvapoint_models.geometry.pyramid import Level, build_pyramid
from silvapoint_models.geometry.voxels import Voxels, voxelise
from silvapoint_models.unet.numpy_operators import NumpyOperators
from silvapoint_models.unet.voxel_unet import VoxelUNet

GOLDEN_ANGLE = 2.39996  # radians


def _layout(model: WoodLeafModel) -> Layout:
    assert isinstance(model.layout, Layout)
    return model.layout


def logits_with_numpy(model: WoodLeafModel, pyramid: list[Level]) -> np.ndarray:
    with threadpool_limits(1, "blas"):
        return VoxelUNet(_layout(model), model.weights, NumpyOperators())(pyramid)


def logits_with_torch(model: WoodLeafModel, pyramid: list[Level], device: str) -> np.ndarray:
    import torch

    from silvapoint_models.unet.torch_operators import TorchOperators

    operators = TorchOperators(device)
    try:
        with torch.inference_mode():
            weights = {name: operators.load(values) for name, values in model.weights.items()}
            return VoxelUNet(_layout(model), weights, operators)(pyramid).cpu().numpy()
    except torch.OutOfMemoryError:
        return logits_with_numpy(model, pyramid)


@dataclass(frozen=True)
class Predictor:
    """``votes`` and ``block_points`` are the network's defaults where they are None."""

    model: WoodLeafModel
    device: str = "cpu"
    tile_size: float = np.inf  # metres
    votes: int | None = None
    block_points: int | None = None
    tile_voxels: int = MOST_VOXELS
    workers: Workers = field(default_factory=Here)


def tile_logits(model: WoodLeafModel, device: str, voxels: Voxels) -> np.ndarray:
    """``device`` may be "auto", for the machine that this runs on to decide."""
    pyramid = build_pyramid(voxels, _layout(model).depth)
    if (device := choose_device(device)) == "cpu":
        return logits_with_numpy(model, pyramid)
    return logits_with_torch(model, pyramid, device)


def _voxel_logits(voxels: Voxels, predictor: Predictor, progress: Progress) -> np.ndarray:
    logits, done = np.empty(len(voxels), np.float32), 0
    tiles = list(split_into_tiles(voxels.xyz, predictor.tile_size, predictor.tile_voxels))
    jobs = ((predictor.model, predictor.device, voxels[tile.rows]) for tile in tiles)
    progress(0, "Separating wood and leaves")
    found = predictor.workers.map(tile_logits, jobs, lambda why: progress(done / len(voxels), why))
    for tile, predicted in zip(tiles, found, strict=True):
        logits[tile.rows[tile.core]] = predicted[tile.core]
        done += int(tile.core.sum())
        progress(done / len(voxels), "Separating wood and leaves")
    return logits


def _rotated(xyz: np.ndarray, vote: int) -> np.ndarray:
    """Rotated about the vertical by the golden angle per vote, so that no two cut it alike."""
    cos, sin = np.cos(GOLDEN_ANGLE * vote), np.sin(GOLDEN_ANGLE * vote)
    return xyz @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32)


def _voter(
    voxels: Voxels, predictor: Predictor
) -> Callable[[int, Progress], tuple[np.ndarray, Any]]:
    """What gives a vote's log-odds (M,) and their weights."""

    def by_voxels(vote: int, progress: Progress) -> tuple[np.ndarray, float]:
        rotated, voxel = voxelise(_rotated(voxels.xyz, vote)) if vote else (voxels, slice(None))
        return _voxel_logits(rotated, predictor, progress)[voxel], 1

    if not isinstance(predictor.model.layout, str):
        return by_voxels
    from silvapoint.woodleaf.block_prediction import column_logits, octant_logits
    from silvapoint_models.published.blocks import eigenfeatures

    architecture, xyz = PUBLISHED[predictor.model.layout], voxels.xyz
    network = predictor.model.network(choose_device(predictor.device)).eval()
    most = predictor.block_points or architecture.points * (1 + architecture.octants)
    if architecture.octants:
        return lambda vote, progress: (
            octant_logits(network, architecture, _rotated(xyz, vote), most, progress),
            1,
        )
    return partial(column_logits, network, xyz, eigenfeatures(xyz, np.arange(len(xyz))), most)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def wood_probability(
    voxels: Voxels, predictor: Predictor, progress: Progress = silent
) -> np.ndarray:
    """The probability (M,), float32, of wood. Central and confident votes count more."""
    published = PUBLISHED.get(predictor.model.architecture)
    votes, cast = (
        predictor.votes or (published.votes if published else 1),
        _voter(voxels, predictor),
    )
    if votes == 1:
        return _sigmoid(cast(0, progress)[0])
    total, weights = np.zeros((2, len(voxels)), np.float32)
    for vote in range(votes):
        logits, weight = cast(vote, portion(progress, vote / votes, (vote + 1) / votes))
        probability = _sigmoid(logits)
        weight = weight * (0.5 + np.abs(probability - 0.5))
        total += weight * probability
        weights += weight
    return total / weights
