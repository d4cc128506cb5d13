"""Boxes on the map: west, south, east and north, in metres."""

import numpy as np


def beyond(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Metres (N,) that points lie outside a ``box``; negative within it."""
    return np.maximum(box[..., :2] - xyz[..., :2], xyz[..., :2] - box[..., 2:]).max(axis=-1)
