"""The lidar returns and the pixels of one patch."""

from dataclasses import dataclass

import numpy as np

BANDS = ("nir", "red", "green", "blue")  # PureForest's order
GROUND = 2  # the LAS class
NEVER_CANOPY = (6, 9, 17)  # the LAS classes of buildings, water and bridges

# x and y are metres from a nearby origin, which float32 holds to a hundredth of a millimetre.
POINT_DTYPE = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("z", "f4"),
        ("intensity", "u2"),
        ("echoes", "u1"),  # the return number, plus 16 times the number of returns
        ("classification", "u1"),
    ]
)


def unpack_echoes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The return number (N,) of ``points``, and the number of returns of their pulses."""
    return points["echoes"] & 15, points["echoes"] >> 4


@dataclass(frozen=True)
class ReadSettings:
    """How samples are read, which is the same for training and classifying."""

    lidar: bool
    bands: list[str]
    pixel_size: float  # metres
    max_density: float = 1e9  # returns per square metre
    max_returns: float = 1e9  # per patch
    surroundings: bool = False  # also read a wider window, for patches as small as a crown


@dataclass(frozen=True)
class PatchReturns:
    """N lidar returns inside a patch, in an order that does not depend on the files'."""

    points: np.ndarray  # (N,) POINT_DTYPE, from the patch's south-west corner
    height: np.ndarray  # (N,) metres above the ground
    density: float  # returns per square metre, before any thinning
    coverage: float  # share of the patch that has returns


@dataclass(frozen=True)
class PatchImage:
    """Imagery over a patch's bounding box, north up."""

    pixels: np.ndarray  # (4, H, W) float32 from 0 to 1, in the order of BANDS; NaN if missing
    inside: np.ndarray  # (H, W) pixels within the patch
    pixel_size: float

    @property
    def valid(self) -> np.ndarray:
        """Pixels (H, W) within the patch that have every band that any pixel has."""
        known = ~np.isnan(self.pixels)
        return self.inside & known[known.any(axis=(1, 2))].all(axis=0) & known.any(axis=0)


@dataclass(frozen=True)
class PatchSample:
    size: tuple[float, float]  # of the bounding box, east and north, in metres
    returns: PatchReturns | None
    image: PatchImage | None
    surroundings: PatchSample | None = None  # of a patch as small as a crown

    def colours(self) -> np.ndarray:
        """Each return's pixel (N, 4), NaN where there is none."""
        assert self.returns is not None and self.image is not None
        points, (_, rows, columns) = self.returns.points, self.image.pixels.shape
        column = np.clip(points["x"] / self.size[0] * columns, 0, columns - 1).astype(int)
        row = np.clip((1 - points["y"] / self.size[1]) * rows, 0, rows - 1).astype(int)
        return self.image.pixels[:, row, column].T
