"""The network's operators for training, and for GPUs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from silvapoint_models.geometry.pyramid import Links
from silvapoint_models.unet.gather import gather_max, scatter_gradient


class _GatherMax(torch.autograd.Function):
    """The CPU kernels as a differentiable function."""

    @staticmethod
    def forward(context: Any, values: Tensor, bearing: Tensor, links: Links) -> Tensor:
        out = torch.empty(len(links.index), values.shape[1])
        argmax = torch.empty(out.shape, dtype=torch.int32).numpy()
        inputs = (values.detach().contiguous().numpy(), bearing.detach().numpy())
        geometry = (links.source, links.target, links.offset_scale)
        gather_max(0, len(out), *inputs, links.index, *geometry, out.numpy(), argmax)
        context.saved = (argmax, *geometry)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        to_values, to_bearing = scatter_gradient(gradient.contiguous().numpy(), *context.saved)
        return torch.from_numpy(to_values), torch.from_numpy(to_bearing), None


def _padded(x: Tensor) -> Tensor:
    """Zero-padded to one of a few row counts, since a kernel is compiled for each shape."""
    missing = -len(x) % 2 ** max(len(x).bit_length() - 2, 7)
    return torch.cat([x, x.new_zeros(missing, *x.shape[1:])])


class TorchOperators:
    """``bfloat16`` applies on a CPU that has it, where it nearly halves a training step."""

    def __init__(self, device: str = "cpu", bfloat16: bool = False) -> None:
        self.device = torch.device(device)
        self.bfloat16 = bfloat16 and device == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def load(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def by_rows(
        self, function: Callable[..., Tensor], *tensors: Tensor, spare: Tensor | None = None
    ) -> Tensor:
        if not self.bfloat16:
            return function(*tensors)
        with torch.autocast("cpu", torch.bfloat16):
            return function(*map(_padded, tensors))[: len(tensors[0])]

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor, rectify: bool = False) -> Tensor:
        out = torch.addmm(bias, x, weight)
        return out.relu_() if rectify else out

    def normalise(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(1, keepdim=True) + 1e-3).rsqrt()

    def take(self, x: Tensor, rows: Tensor) -> Tensor:
        return x.index_select(0, rows.long())

    def gather_max(self, values: Tensor, bearing: Tensor, links: Links) -> Tensor:
        if self.device.type == "cpu":
            return _GatherMax.apply(values.float(), bearing, links).to(values.dtype)
        return self.stock_gather_max(values, bearing, links)

    def stock_gather_max(self, values: Tensor, bearing: Tensor, links: Links) -> Tensor:
        """The same in stock operators, one link at a time to bound the memory."""
        source, target, offset_scale = (
            self.load(a) for a in (links.source, links.target, links.offset_scale)
        )
        largest = values.new_tensor(-torch.inf)
        for rows in self.load(links.index).long().T:
            offset = (source[rows] - target) * offset_scale[:, None]
            largest = torch.maximum(largest, torch.addmm(values[rows], offset, bearing))
        return largest
