"""Prepare a sample for the networks, as PureForest's baselines do."""

from dataclasses import dataclass

import numpy as np

from silvapoint.species.data.samples import Picture, Returns, Sample
from silvapoint.species.features.spectra import ndvi
from silvapoint.species.models.methods import Method

VOXEL, SCALE = 0.25, 25.0  # metres
FEWEST_POINTS, MOST_POINTS = 300, 40_000
HIGHEST_GROUND = 2500.0  # metres


@dataclass(frozen=True)
class NetworkInput:
    """What a method does not take is empty."""

    xyz: np.ndarray  # (N, 3) float32, centred and divided by SCALE, in random order
    features: np.ndarray  # (N, 9) float32
    elevation: np.ndarray  # (1,) float32
    image: np.ndarray  # (4, H, W) float16, NaN outside the patch


def _standardised(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean()) / (values.std() + 1e-6)).clip(-3, 3)


def _point_features(returns: Returns, colours: np.ndarray | None) -> np.ndarray:
    echo, echoes = returns.points["echoes"] & 15, returns.points["echoes"] >> 4
    features = np.zeros((len(echo), 9), np.float32)
    features[:, 0] = _standardised(np.log1p(returns.points["intensity"].astype(np.float32)))
    features[:, 1], features[:, 2] = echo / 7, echoes / 7
    if colours is not None:
        nir, red, green, blue = np.nan_to_num(colours.T) * (echo <= 1)  # the camera sees no deeper
        brightness = _standardised((red + green + blue) / 3)
        greenness = np.where(nir > 0, ndvi(nir, red), 0)
        features[:, 3:] = np.column_stack([red, green, blue, nir, brightness, greenness])
    return features


def _image(picture: Picture) -> np.ndarray:
    return np.where(picture.inside, picture.pixels, np.nan).astype(np.float16)


def network_input(sample: Sample, method: Method) -> NetworkInput:
    nothing = np.empty(0, np.float32)
    image = _image(sample.picture) if method.images and sample.picture else nothing
    if not (method.lidar and sample.returns):
        return NetworkInput(nothing, nothing, nothing, image)
    points = sample.returns.points
    lowest = points["z"].min()
    xyz = np.column_stack([points["x"], points["y"], points["z"] - lowest])
    voxel = np.floor(xyz / VOXEL).astype(np.int64) @ [1, 2**20, 2**40]
    # Returns come in random order, so each voxel's first, and the first of those, are fair draws.
    rows = np.sort(np.unique(voxel, return_index=True)[1])[:MOST_POINTS]
    rows = np.resize(rows, max(len(rows), FEWEST_POINTS))
    centre = np.array([*sample.size, 0], np.float32) / 2
    features = _point_features(sample.returns, sample.colours() if method.colour else None)
    elevation = np.array([lowest / HIGHEST_GROUND], np.float32)
    return NetworkInput((xyz[rows] - centre) / np.float32(SCALE), features[rows], elevation, image)
