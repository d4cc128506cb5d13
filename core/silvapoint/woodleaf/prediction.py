"""Run a model over voxels, on a GPU if there is one."""

import ctypes
import sys
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from silvapoint.errors import SilvapointError
from silvapoint.learning.model_file import Model
from silvapoint.progress import Progress, silent
from silvapoint.woodleaf.tiles import split_into_tiles
from silvapoint_models.numpy_operators import NumpyOperators
from silvapoint_models.pyramid import Level, build_pyramid
from silvapoint_models.voxel_unet import VoxelUNet
from silvapoint_models.voxels import Voxels


def _has_cuda() -> bool:
    """Importing torch takes a second, so first see whether there is a driver for it to use."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if version("torch").endswith("+cpu"):
        return False
    import torch

    return torch.cuda.is_available()


def choose_device(wanted: str = "auto") -> str:
    """ "cpu" or "cuda", for ``wanted`` of "auto", "cpu" or "cuda"."""
    if wanted != "cpu" and _has_cuda():
        return "cuda"
    if wanted == "cuda":
        raise SilvapointError("No CUDA device is available to torch. Set 'device' to auto or cpu.")
    return "cpu"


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
