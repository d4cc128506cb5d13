"""Prepare a sample for the networks, as PureForest's baselines do."""

from dataclasses import dataclass

import numpy as np

from silvapoint.species.data.samples import PatchImage, PatchReturns, PatchSample, unpack_echoes
from silvapoint.species.features.spectra import ndvi
from silvapoint.species.models.methods import SpeciesMethod

VOXEL = 0.25  # metres; one return is kept in each
MIN_POINTS, MAX_POINTS = 300, 40_000  # per patch; fewer are repeated
# The values that inputs are divided by.
SCALE = 25.0  # metres
HIGHEST_GROUND = 2500.0  # metres
MAX_RETURN_NUMBER = 7


@dataclass(frozen=True)
class NetworkInput:
    """What a method does not take is empty."""

    xyz: np.ndarray  # (N, 3) float32, centred and divided by SCALE, in random order
    features: np.ndarray  # (N, 9) float32
    elevation: np.ndarray  # (1,) float32
    image: np.ndarray  # (4, H, W) float16, NaN outside the patch


def _standardised(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean()) / (values.std() + 1e-6)).clip(-3, 3)


def _point_features(returns: PatchReturns, colours: np.ndarray | None) -> np.ndarray:
    return_number, return_count = unpack_echoes(returns.points)
    features = np.zeros((len(return_number), 9), np.float32)
    features[:, 0] = _standardised(np.log1p(returns.points["intensity"].astype(np.float32)))
    features[:, 1] = return_number / MAX_RETURN_NUMBER
    features[:, 2] = return_count / MAX_RETURN_NUMBER
    if colours is not None:
        # Only first returns are visible to the camera.
        nir, red, green, blue = np.nan_to_num(colours.T) * (return_number <= 1)
        brightness = _standardised((red + green + blue) / 3)
        greenness = np.where(nir > 0, ndvi(nir, red), 0)
        features[:, 3:] = np.column_stack([red, green, blue, nir, brightness, greenness])
    return features


def _image(image: PatchImage) -> np.ndarray:
    return np.where(image.inside, image.pixels, np.nan).astype(np.float16)


def network_input(sample: PatchSample, method: SpeciesMethod) -> NetworkInput:
    nothing = np.empty(0, np.float32)
    image = _image(sample.image) if method.images and sample.image else nothing
    if not (method.lidar and sample.returns):
        return NetworkInput(nothing, nothing, nothing, image)
    points = sample.returns.points
    lowest = points["z"].min()
    xyz = np.column_stack([points["x"], points["y"], points["z"] - lowest])
    voxel = np.floor(xyz / VOXEL).astype(np.int64) @ [1, 2**20, 2**40]
    # Returns come in random order, so taking the first ones is random sampling.
    rows = np.sort(np.unique(voxel, return_index=True)[1])[:MAX_POINTS]
    rows = np.resize(rows, max(len(rows), MIN_POINTS))
    centre = np.array([*sample.size, 0], np.float32) / 2
    features = _point_features(sample.returns, sample.colours() if method.colour else None)
    elevation = np.array([lowest / HIGHEST_GROUND], np.float32)
    return NetworkInput((xyz[rows] - centre) / np.float32(SCALE), features[rows], elevation, image)
