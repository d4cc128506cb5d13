"""Describe a patch's imagery: colour, greenness and texture."""

import numpy as np

from silvapoint.species.data.samples import PatchImage
from silvapoint.species.features.canopy import distribution_summary

MAX_PIXELS = 4000  # sampled from a patch for its colour statistics
LAGS = (1, 2, 4, 8)  # pixels; the distances at which texture is measured


def ndvi(nir: np.ndarray, red: np.ndarray) -> np.ndarray:
    return (nir - red) / (nir + red + 1e-6)


def _contrast(brightness: np.ndarray, lag: int) -> float:
    """Mean difference between pixels ``lag`` apart; NaN pixels are left out."""
    pairs = ((brightness[lag:], brightness[:-lag]), (brightness[:, lag:], brightness[:, :-lag]))
    steps = np.concatenate([np.abs(ahead - behind).ravel() for ahead, behind in pairs])
    steps = steps[~np.isnan(steps)]
    return float(steps.mean()) if len(steps) else np.nan


def describe_spectra(image: PatchImage, bands: list[int]) -> np.ndarray:
    """Descriptors of the ``bands`` (indices) of an image that has at least one pixel."""
    valid, planes = image.valid, np.maximum(image.pixels[bands], 0)
    brightness = np.where(valid, planes.mean(axis=0), np.nan)
    where = np.flatnonzero(valid)
    where = where[np.linspace(0, len(where) - 1, min(len(where), MAX_PIXELS)).astype(int)]
    values = planes.reshape(len(bands), -1)[:, where]
    luminance = values.mean(axis=0)
    chromaticity = values / (luminance + 1e-3)
    # Sunlit foliage shows its colour; shade shows the sky's.
    sunlit, shaded = luminance >= np.median(luminance), luminance <= np.median(luminance)
    ratios = [ndvi(values[a], values[b]) for a in range(len(bands)) for b in range(a)]
    contrasts = np.array([_contrast(brightness, lag) for lag in LAGS])
    return np.concatenate(
        [
            *(distribution_summary(band) for band in (*values, *chromaticity)),
            *(distribution_summary(ratio[sunlit]) for ratio in ratios),
            *(chromaticity[:, chosen].mean(axis=1) for chosen in (sunlit, shaded)),
            contrasts / (luminance.mean() + 1e-3),
            contrasts / (luminance.std() + 1e-3),
        ],
        dtype=np.float32,
    )
