"""The default network: a U-Net over a voxel pyramid.

The layers are written once, against a small set of operators. Torch supplies them for training
and for GPUs; NumPy supplies them for prediction on a CPU, which then need not import torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from silvapoint_models.architectures import Layout
from silvapoint_models.geometry.pyramid import Level, Links
from silvapoint_models.geometry.shape import SHAPE_FEATURES

Tensor = Any  # a NumPy array or a torch tensor, as the operators have it


class Operators(Protocol):
    def load(self, array: np.ndarray) -> Tensor:
        """An input array as a tensor."""

    def by_rows(
        self, function: Callable[..., Tensor], *tensors: Tensor, spare: Tensor | None = None
    ) -> Tensor:
        """``function(*tensors)``, for a function that treats each row separately.

        The result may be written over ``spare``, which has its shape and is no longer needed.
        """

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor, rectify: bool = False) -> Tensor:
        """``x @ weight + bias``, with negative values set to zero if ``rectify``."""

    def normalise(self, x: Tensor) -> Tensor:
        """Each row scaled to a mean square of about 1."""

    def take(self, x: Tensor, rows: Tensor) -> Tensor:
        """``x[rows]``."""

    def gather_max(self, values: Tensor, bearing: Tensor, links: Links) -> Tensor:
        """See ``silvapoint_models.unet.gather``."""


def initial_weights(layout: Layout, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random float32 weights. Residual branches start small, so no normalisation is needed."""
    weights = {}

    def matrix(name: str, rows: int, columns: int, gain: float = 1.0) -> None:
        weights[name] = rng.normal(0, gain / np.sqrt(rows), (rows, columns))

    def perceptron(name: str, inputs: int, hidden: int, outputs: int, gain: float) -> None:
        matrix(f"{name}.in", inputs, hidden)
        matrix(f"{name}.out", hidden, outputs, gain)
        weights[f"{name}.in_bias"] = np.zeros(hidden)
        weights[f"{name}.out_bias"] = np.zeros(outputs)

    for depth, width in enumerate(layout.widths):
        perceptron(f"{depth}.shape", SHAPE_FEATURES, 2 * width, width, 1.0)
        if depth:
            below = layout.widths[depth - 1]
            matrix(f"{depth}.pool.bearing", 3, below, 0.3)
            matrix(f"{depth}.pool", below, width, 0.5)
            matrix(f"{depth}.unpool", width, below, 0.5)
        encoder, decoder = layout.blocks(depth)
        for block in encoder + decoder:
            matrix(f"{block}.message", width, width, 0.2)
            matrix(f"{block}.bearing", 3, width, 0.2)
            perceptron(block, width, 2 * width, width, 0.2)
    perceptron("head", layout.widths[0], 2 * layout.widths[0], 1, 0.1)
    return {name: values.astype(np.float32) for name, values in weights.items()}


@dataclass(frozen=True)
class VoxelUNet:
    layout: Layout
    weights: Mapping[str, Tensor]
    operators: Operators

    def __call__(self, pyramid: list[Level]) -> Tensor:
        """The log-odds of wood (M,) for the finest voxels."""
        x = self.features(pyramid)
        return self.operators.by_rows(lambda x: self._perceptron("head", x), x)[:, 0]

    def features(self, pyramid: list[Level]) -> Tensor:
        skips: list[Tensor] = []
        for depth, level in enumerate(pyramid):
            x = self._embed(depth, level, pyramid[depth - 1].upward, skips)
            for block in self.layout.blocks(depth)[0]:
                x = self._block(block, x, level.neighbours)
            skips.append(x)
        x = skips.pop()
        for depth in reversed(range(len(skips))):
            x = self._unpool(depth + 1, x, skips.pop(), pyramid[depth].parent)
            for block in self.layout.blocks(depth)[1]:
                x = self._block(block, x, pyramid[depth].neighbours)
        return x

    def _perceptron(self, name: str, x: Tensor) -> Tensor:
        weights, affine = self.weights, self.operators.affine
        hidden = affine(x, weights[f"{name}.in"], weights[f"{name}.in_bias"], rectify=True)
        return affine(hidden, weights[f"{name}.out"], weights[f"{name}.out_bias"])

    def _normalised(self, x: Tensor) -> Tensor:
        return self.operators.normalise(x) if self.layout.normalised else x

    def _embed(self, depth: int, level: Level, children: Links, below: list[Tensor]) -> Tensor:
        """A level's shape features, plus the pooled features of its children."""
        operators, name = self.operators, f"{depth}.shape"
        features = operators.load(level.features)
        if not below:
            return operators.by_rows(lambda shape: self._perceptron(name, shape), features)
        pool = self.weights[f"{depth}.pool"]
        pooled = operators.gather_max(below[-1], self.weights[f"{depth}.pool.bearing"], children)
        return operators.by_rows(
            lambda shape, pooled: self._perceptron(name, shape) + self._normalised(pooled) @ pool,
            features,
            pooled,
        )

    def _unpool(self, depth: int, x: Tensor, skip: Tensor, parent: np.ndarray) -> Tensor:
        operators = self.operators
        above = operators.by_rows(
            lambda x: self._normalised(x) @ self.weights[f"{depth}.unpool"], x
        )
        return operators.by_rows(
            lambda skip, parent: skip + operators.take(above, parent), skip, operators.load(parent)
        )

    def _block(self, name: str, x: Tensor, neighbours: Links) -> Tensor:
        """Add how far the neighbours' messages exceed the voxel's, then mix channels."""

        def mix(x: Tensor, message: Tensor, largest: Tensor) -> Tensor:
            x = x + largest - message
            return x + self._perceptron(name, x)

        operators = self.operators
        message = operators.by_rows(lambda x: x @ self.weights[f"{name}.message"], x)
        largest = operators.gather_max(message, self.weights[f"{name}.bearing"], neighbours)
        return operators.by_rows(mix, x, message, largest, spare=message)
