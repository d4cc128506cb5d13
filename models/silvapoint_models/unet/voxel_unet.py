"""The default network: a U-Net over a voxel pyramid.

The layers are written once, against a small set of operators. Torch supplies them for training
and for GPUs; NumPy supplies them for prediction on a CPU, which then need not import torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from silvapoint_models.geometry.pyramid import Level, Links
from silvapoint_models.geometry.shape import SHAPE_FEATURES

Tensor = Any  # a NumPy array or a torch tensor, as the operators have it


class Operators(Protocol):
    def load(self, array: np.ndarray) -> Tensor:
        """An input array as a tensor."""

    def by_rows(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """``function(*tensors)``, for a function that treats each row on its own."""

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor, rectify: bool = False) -> Tensor:
        """``x @ weight + bias``, with negative values set to zero if ``rectify``."""

    def normalise(self, x: Tensor) -> Tensor:
        """Each row scaled to a mean square of about 1."""

    def take(self, x: Tensor, rows: Tensor) -> Tensor:
        """``x[rows]``."""

    def gather_max(self, values: Tensor, bearing: Tensor, links: Links) -> Tensor:
        """See ``silvapoint_models.unet.gather``."""


@dataclass(frozen=True)
class Layout:
    """Channels, and blocks on the way up and on the way down, per level from the finest.

    If ``normalised``, what passes between levels is bounded. Otherwise the coarsest levels can
    drown the finest, and a whole crown gets one label.
    """

    widths: tuple[int, ...] = (16, 32, 48, 64, 96, 96, 96)
    encoder: tuple[int, ...] = (1, 1, 2, 2, 2, 2, 2)
    decoder: tuple[int, ...] = (0, 1, 1, 1, 1, 1, 0)
    normalised: bool = True

    @property
    def depth(self) -> int:
        return len(self.widths)

    def blocks(self, height: int) -> tuple[list[str], list[str]]:
        """Names of the encoder's and the decoder's blocks at one level."""
        return (
            [f"{height}.encoder{number}" for number in range(self.encoder[height])],
            [f"{height}.decoder{number}" for number in range(self.decoder[height])],
        )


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

    for height, width in enumerate(layout.widths):
        perceptron(f"{height}.shape", SHAPE_FEATURES, 2 * width, width, 1.0)
        if height:
            below = layout.widths[height - 1]
            matrix(f"{height}.pool.bearing", 3, below, 0.3)
            matrix(f"{height}.pool", below, width, 0.5)
            matrix(f"{height}.unpool", width, below, 0.5)
        encoder, decoder = layout.blocks(height)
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
        for height, level in enumerate(pyramid):
            x = self._describe(height, level, pyramid[height - 1].upward, skips)
            for block in self.layout.blocks(height)[0]:
                x = self._block(block, x, level.neighbours)
            skips.append(x)
        x = skips.pop()
        for height in reversed(range(len(skips))):
            x = self._unpool(height + 1, x, skips.pop(), pyramid[height].parent)
            for block in self.layout.blocks(height)[1]:
                x = self._block(block, x, pyramid[height].neighbours)
        return x

    def _perceptron(self, name: str, x: Tensor) -> Tensor:
        weights, affine = self.weights, self.operators.affine
        hidden = affine(x, weights[f"{name}.in"], weights[f"{name}.in_bias"], rectify=True)
        return affine(hidden, weights[f"{name}.out"], weights[f"{name}.out_bias"])

    def _passed(self, x: Tensor) -> Tensor:
        return self.operators.normalise(x) if self.layout.normalised else x

    def _describe(self, height: int, level: Level, children: Links, below: list[Tensor]) -> Tensor:
        """A level's own shape features, joined with what its children found."""
        operators, name = self.operators, f"{height}.shape"
        features = operators.load(level.features)
        if not below:
            return operators.by_rows(lambda own: self._perceptron(name, own), features)
        pool = self.weights[f"{height}.pool"]
        pooled = operators.gather_max(below[-1], self.weights[f"{height}.pool.bearing"], children)
        return operators.by_rows(
            lambda own, pooled: self._perceptron(name, own) + self._passed(pooled) @ pool,
            features,
            pooled,
        )

    def _unpool(self, height: int, x: Tensor, skip: Tensor, parent: np.ndarray) -> Tensor:
        operators = self.operators
        above = operators.by_rows(lambda x: self._passed(x) @ self.weights[f"{height}.unpool"], x)
        return operators.by_rows(
            lambda skip, parent: skip + operators.take(above, parent), skip, operators.load(parent)
        )

    def _block(self, name: str, x: Tensor, neighbours: Links) -> Tensor:
        """Add how far the neighbours' messages exceed a voxel's own, then mix channels."""

        def mix(x: Tensor, own: Tensor, most: Tensor) -> Tensor:
            x = x + most - own
            return x + self._perceptron(name, x)

        operators = self.operators
        own = operators.by_rows(lambda x: x @ self.weights[f"{name}.message"], x)
        most = operators.gather_max(own, self.weights[f"{name}.bearing"], neighbours)
        return operators.by_rows(mix, x, own, most)
