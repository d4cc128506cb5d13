"""The clouds that training draws its crops from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Example:
    """A cloud ``xyz`` (N, 3) in local float32 metres; ``wood`` (N,) is 1, 0 or -1 for unknown."""

    xyz: np.ndarray
    wood: np.ndarray
    crop_centres: np.ndarray | None = None  # (F, 3) to choose from, if only a part is labelled
    category: str = ""  # of a ShapeNet object; empty for trees and plots


@dataclass(frozen=True)
class ExamplePool:
    """Examples from one source, such as the simulator or the user's labels."""

    examples: Sequence[Example]
    share: float  # of the crops, relative to the other pools
    weights: Sequence[float] | None = None  # for drawing each example; equal if None


def draw_example(rng: np.random.Generator, pools: Sequence[ExamplePool]) -> Example:
    shares = np.array([pool.share for pool in pools])
    pool = pools[rng.choice(len(pools), p=shares / shares.sum())]
    chances = None if pool.weights is None else np.divide(pool.weights, sum(pool.weights))
    return pool.examples[rng.choice(len(pool.examples), p=chances)]
