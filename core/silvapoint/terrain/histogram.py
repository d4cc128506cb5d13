"""The median of more heights than memory holds."""

from collections.abc import Iterable

import numpy as np

_RANGE = 0.5  # metres up and down; heights beyond count as the nearest limit
_BIN = 1e-5  # metres


def median_height(chunks: Iterable[np.ndarray]) -> float:
    """The median of chunks of heights (N,) that lie near zero, or 0 if there are none."""
    middle_bin = round(_RANGE / _BIN)
    counts = np.zeros(2 * middle_bin + 1, np.int64)
    for heights in chunks:
        bins = np.rint(np.clip(heights, -_RANGE, _RANGE) / _BIN).astype(np.intp) + middle_bin
        counts += np.bincount(bins, minlength=len(counts))
    if not counts.any():
        return 0.0
    return float(np.searchsorted(np.cumsum(counts), counts.sum() / 2) - middle_bin) * _BIN
