"""What is known about one patch."""

from dataclasses import dataclass

import numpy as np

BANDS = ("nir", "red", "green", "blue")  # PureForest's order
GROUND, BUILT = 2, (6, 9, 17)  # LAS classes; buildings, water and bridges are never canopy

# x and y are metres from a nearby origin, which float32 holds to a hundredth of a millimetre.
POINT = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("z", "f4"),
        ("intensity", "u2"),
        ("echoes", "u1"),  # the return number, plus 16 times the number of returns
        ("kind", "u1"),  # the LAS class
    ]
)


@dataclass(frozen=True)
class Reading:
    """How samples are read, which is the same for training and classifying."""

    lidar: bool
    bands: list[str]
    pixel_size: float
    densest: float = 1e9  # returns per square metre
    most_returns: float = 1e9  # per patch
    surroundings: bool = False


@dataclass(frozen=True)
class Returns:
    """N lidar returns inside a patch, in an order that does not depend on the files'."""

    points: np.ndarray  # (N,) POINT, from the patch's south-west corner
    height: np.ndarray  # (N,) metres above the ground
    density: float  # returns per square metre, before any thinning
    coverage: float  # share of the patch that has returns


@dataclass(frozen=True)
class Picture:
    """Imagery over a patch's bounding box, north up."""

    pixels: np.ndarray  # (4, H, W) float32 from 0 to 1, in the order of BANDS; NaN if missing
    inside: np.ndarray  # (H, W) pixels within the patch
    pixel_size: float

    @property
    def seen(self) -> np.ndarray:
        """Pixels (H, W) within the patch that have every band that any pixel has."""
        known = ~np.isnan(self.pixels)
        return self.inside & known[known.any(axis=(1, 2))].all(axis=0) & known.any(axis=0)


@dataclass(frozen=True)
class Sample:
    size: tuple[float, float]  # of the bounding box, east and north, in metres
    returns: Returns | None
    picture: Picture | None
    surroundings: Sample | None = None  # of a patch as small as a crown

    def colours(self) -> np.ndarray:
        """Each return's pixel (N, 4), NaN where there is none."""
        assert self.returns is not None and self.picture is not None
        points, (_, rows, columns) = self.returns.points, self.picture.pixels.shape
        column = np.clip(points["x"] / self.size[0] * columns, 0, columns - 1).astype(int)
        row = np.clip((1 - points["y"] / self.size[1]) * rows, 0, rows - 1).astype(int)
        return self.picture.pixels[:, row, column].T
