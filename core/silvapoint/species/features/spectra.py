"""Describe a patch's imagery: colour, greenness and texture."""

import numpy as np

from silvapoint.species.data.samples import Picture
from silvapoint.species.features.canopy import spread

_MOST_PIXELS = 4000
LAGS = (1, 2, 4, 8)  # pixels


def ndvi(nir: np.ndarray, red: np.ndarray) -> np.ndarray:
    return (nir - red) / (nir + red + 1e-6)


def _contrast(brightness: np.ndarray, lag: int) -> float:
    """Mean difference between pixels ``lag`` apart; NaN pixels are left out."""
    pairs = ((brightness[lag:], brightness[:-lag]), (brightness[:, lag:], brightness[:, :-lag]))
    steps = np.concatenate([np.abs(ahead - behind).ravel() for ahead, behind in pairs])
    steps = steps[~np.isnan(steps)]
    return float(steps.mean()) if len(steps) else np.nan


def describe_spectra(picture: Picture, bands: list[int]) -> np.ndarray:
    """Descriptors of the ``bands`` (indices) of a picture that has at least one pixel."""
    seen, planes = picture.seen, np.maximum(picture.pixels[bands], 0)
    brightness = np.where(seen, planes.mean(axis=0), np.nan)
    where = np.flatnonzero(seen)
    where = where[np.linspace(0, len(where) - 1, min(len(where), _MOST_PIXELS)).astype(int)]
    values = planes.reshape(len(bands), -1)[:, where]
    light = values.mean(axis=0)
    shares = values / (light + 1e-3)
    # Sunlit foliage shows its colour; shade shows the sky's.
    sunlit, shaded = light >= np.median(light), light <= np.median(light)
    ratios = [ndvi(values[a], values[b]) for a in range(len(bands)) for b in range(a)]
    contrasts = np.array([_contrast(brightness, lag) for lag in LAGS])
    return np.concatenate(
        [
            *(spread(band) for band in (*values, *shares)),
            *(spread(ratio[sunlit]) for ratio in ratios),
            *(shares[:, chosen].mean(axis=1) for chosen in (sunlit, shaded)),
            contrasts / (light.mean() + 1e-3),
            contrasts / (light.std() + 1e-3),
        ],
        dtype=np.float32,
    )
