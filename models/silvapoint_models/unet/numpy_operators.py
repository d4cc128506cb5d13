"""The network's operators for prediction on a CPU."""

from collections.abc import Callable

import numpy as np

from silvapoint_models.geometry.pyramid import Links
from silvapoint_models.parallel import kernel, over_rows
from silvapoint_models.unet.gather import gather_max

_VALUES_PER_CHUNK = 2**16  # so that a chain of layers stays in one core's cache


@kernel
def _add_bias(x: np.ndarray, bias: np.ndarray, least: np.float32) -> None:
    for row in range(len(x)):
        for channel in range(x.shape[1]):
            x[row, channel] = max(x[row, channel] + bias[channel], least)


@kernel
def _divided_by_rms(x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for row in range(len(x)):
        squares = np.float32(0)
        for channel in range(x.shape[1]):
            squares += x[row, channel] * x[row, channel]
        scale = np.float32(1 / np.sqrt(squares / x.shape[1] + 1e-3))
        for channel in range(x.shape[1]):
            out[row, channel] = x[row, channel] * scale
    return out


class NumpyOperators:
    """Run with BLAS limited to one thread: the rows are already spread over the cores."""

    def load(self, array: np.ndarray) -> np.ndarray:
        return array

    def by_rows(
        self,
        function: Callable[..., np.ndarray],
        *tensors: np.ndarray,
        spare: np.ndarray | None = None,
    ) -> np.ndarray:
        width = function(*(tensor[:1] for tensor in tensors)).shape[1]
        # Fresh memory costs a page fault for every few rows.
        out = np.empty((len(tensors[0]), width), np.float32) if spare is None else spare

        def fill(start: int, stop: int) -> None:
            out[start:stop] = function(*(tensor[start:stop] for tensor in tensors))

        over_rows(fill, len(out), chunk=_VALUES_PER_CHUNK // max(width, tensors[0].shape[1]))
        return out

    def affine(
        self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool = False
    ) -> np.ndarray:
        out = x @ weight
        _add_bias(out, bias, np.float32(0 if rectify else -np.inf))
        return out

    def normalise(self, x: np.ndarray) -> np.ndarray:
        return _divided_by_rms(x)

    def take(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return x.take(rows, axis=0)

    def gather_max(self, values: np.ndarray, bearing: np.ndarray, links: Links) -> np.ndarray:
        out = np.empty((len(links.index), values.shape[1]), np.float32)
        geometry = (links.index, links.source, links.target, links.offset_scale)
        over_rows(gather_max, len(out), values, bearing, *geometry, out, None, chunk=4096)
        return out
