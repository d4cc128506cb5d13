"""Find the black or white padding of an orthophoto after lossy compression has blurred it."""

from collections.abc import Sequence

import numpy as np
import rasterio
from rasterio.windows import Window
from scipy import ndimage

# As shares of white: how far compression moves flat padding, and padding beside the picture.
_FLAT_ERROR, _EDGE_ERROR = 0.016, 0.2
# In pixels. JPEG codes squares of 16, and errors spread through each that holds some picture.
_SQUARE, _REACH = 15, 24


def is_lossy(file: rasterio.DatasetReader) -> bool:
    """Whether the pixels may differ from those that were written. A VRT may hold any kind."""
    compression = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    return file.driver != "GTiff" or any(name in compression for name in ("JPEG", "WEBP", "JXL"))


def _near(values: np.ndarray, level: float, tolerance: float) -> np.ndarray:
    """The pixels (H, W) of ``values`` (B, H, W) that are close to ``level`` in every band."""
    return np.logical_and.reduce((values >= level - tolerance) & (values <= level + tolerance))


def collar_in(
    file: rasterio.DatasetReader,
    bands: Sequence[int],
    window: Window,
    values: np.ndarray,
    levels: Sequence[float],
) -> np.ndarray:
    """Which pixels (H, W) of ``values`` (B, H, W), read from ``window``, are padding.

    ``levels`` are the values of black and white. A pixel is padding if it is roughly one of them
    and lies near a whole square of that level, so shadows and glints elsewhere stay picture.
    """
    collar, white = np.zeros(values.shape[1:], bool), max(levels)
    for level in levels:
        if _near(values, level, _FLAT_ERROR * white).any():
            padding = _padding(file, bands, window, level, white)
            collar |= _shrunk(padding, collar.shape)
    return collar


def _padding(
    file: rasterio.DatasetReader, bands: Sequence[int], window: Window, level: float, white: float
) -> np.ndarray:
    """The padding in ``window``, in the file's own pixels."""
    margin = _SQUARE + _REACH
    top, left = min(window.row_off, margin), min(window.col_off, margin)
    wider = Window(
        window.col_off - left,
        window.row_off - top,
        left + window.width + margin,
        top + window.height + margin,
    ).crop(file.height, file.width)
    values = file.read([band + 1 for band in bands], window=wider)
    # The filter mirrors the pixels at the file's edge, so that a narrow collar counts too.
    centres = ndimage.minimum_filter(_near(values, level, _FLAT_ERROR * white), _SQUARE)
    if not centres.any():
        return np.zeros((window.height, window.width), bool)
    reached = ndimage.maximum_filter(centres, _SQUARE + 2 * _REACH)
    padding = reached & _near(values, level, _EDGE_ERROR * white)
    return padding[top : top + window.height, left : left + window.width]


def _shrunk(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``mask`` in larger cells of that ``shape``, each true if any of its pixels is."""
    for axis, count in enumerate(shape):
        mask = np.logical_or.reduceat(mask, np.arange(count) * mask.shape[axis] // count, axis)
    return mask
