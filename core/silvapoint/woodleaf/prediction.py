"""Run a model over voxels, on a GPU if there is one."""

import numpy as np
from threadpoolctl import threadpool_limits

from silvapoint.learning.model_file import Model
from silvapoint.progress import Progress, silent
from silvapoint.woodleaf.tiles import split_into_tiles
from silvapoint_models.numpy_operators import NumpyOperators
from silvapoint_models.pyramid import Level, build_pyramid
from silvapoint_models.voxel_unet import VoxelUNet
from silvapoint_models.voxels import Voxels


def logits_with_numpy(model: Model, pyramid: list[Level]) -> np.ndarray:
    with threadpool_limits(1, "blas"):
        return VoxelUNet(model.layout, model.weights, NumpyOperators())(pyramid)


def logits_with_torch(model: Model, pyramid: list[Level], device: str) -> np.ndarray:
    import torch

    from silvapoint_models.torch_operators import TorchOperators

    operators = TorchOperators(device)
    try:
        with torch.inference_mode():
            weights = {name: operators.load(values) for name, values in model.weights.items()}
            return VoxelUNet(model.layout, weights, operators)(pyramid).cpu().numpy()
    except torch.OutOfMemoryError:
        return logits_with_numpy(model, pyramid)


def wood_probability(
    voxels: Voxels, model: Model, tile_size: float, device: str, progress: Progress = silent
) -> np.ndarray:
    """The chance (M,), float32, that each voxel is wood."""
    probability = np.empty(len(voxels), np.float32)
    done = 0
    for tile in split_into_tiles(voxels.xyz, tile_size):
        progress(done / len(voxels), "Separating wood and leaves")
        pyramid = build_pyramid(voxels[tile.rows], model.layout.depth)
        if device == "cpu":
            logits = logits_with_numpy(model, pyramid)
        else:
            logits = logits_with_torch(model, pyramid, device)
        del pyramid  # before the next one is built
        probability[tile.rows[tile.core]] = 0.5 + 0.5 * np.tanh(logits[tile.core] / 2)
        done += int(tile.core.sum())
    return probability
