"""A toy landscape of pure stands, as airborne lidar and an orthophoto see it.

It is for tutorials and tests. Its species are far easier to tell apart than real ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

STAND, PIXEL = 100, 0.5  # metres
PULSES = 3  # per square metre


@dataclass(frozen=True)
class SimulatedSpecies:
    radius: float  # of a crown, in metres
    depth: float  # from its top to its rim
    roundness: float  # 1 for a cone
    gap_fraction: float  # the chance that a pulse also reaches the ground
    colour: tuple[float, float, float, float]  # near infrared, red, green, blue


SPECIES = {
    "Beech": SimulatedSpecies(4.5, 4, 2.5, 0.3, (0.78, 0.33, 0.48, 0.24)),
    "Scots pine": SimulatedSpecies(3.2, 3.5, 2, 0.6, (0.58, 0.30, 0.39, 0.29)),
    "Spruce": SimulatedSpecies(2.8, 8, 1.1, 0.4, (0.52, 0.21, 0.33, 0.24)),
}
_MEADOW = (0.66, 0.55, 0.58, 0.36)


@dataclass(frozen=True)
class Landscape:
    """Rows run from south to north, and positions are metres from the south-west corner."""

    stands: np.ndarray  # (S, S) species names, "" for a meadow
    image: np.ndarray  # (4, H, W) uint8
    xyz: np.ndarray  # (N, 3)
    fields: dict[str, np.ndarray]  # as LAS names them


def _ground(xy: np.ndarray) -> np.ndarray:
    return 400 + 0.05 * xy[:, 0] + 6 * np.sin(xy[:, 1] / 70)


def _grow(species: SimulatedSpecies, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A stand's canopy height (P, P) and colour (4, P, P)."""
    side, age = round(STAND / PIXEL), rng.uniform(0.8, 1.2)
    height = np.zeros((side, side))
    colour = np.broadcast_to(0.4 * np.reshape(_MEADOW, (4, 1, 1)), (4, side, side)).copy()
    tint = species.colour * rng.normal(1, 0.05, 4)
    for centre in rng.uniform(0, side, (int(0.6 * (STAND / (age * species.radius)) ** 2), 2)):
        size = age * rng.uniform(0.8, 1.2)
        reach = size * species.radius / PIXEL
        window = tuple(slice(max(int(c - reach), 0), min(int(c + reach) + 1, side)) for c in centre)
        row, column = np.ogrid[window]
        out = np.hypot(row - centre[0], column - centre[1]) / reach
        crown = size * (22 - species.depth * out**species.roundness)
        above = (out < 1) & (crown > height[window])
        height[window][above] = crown[above]
        colour[:, *window][:, above] = (tint * rng.normal(1, 0.06))[:, None]
    return height, colour


def simulate_landscape(stands_across: int, seed: int) -> Landscape:
    rng, side = np.random.default_rng(seed), round(STAND / PIXEL)
    names = np.resize(np.array([*SPECIES] * 4 + [""])[::-1], stands_across**2)
    stands = rng.permutation(names).reshape(stands_across, stands_across)
    height, gaps = np.zeros((2, stands_across * side, stands_across * side))
    colour = np.reshape(_MEADOW, (4, 1, 1)) + height
    for (row, column), name in np.ndenumerate(stands):
        if name:
            window = np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]
            height[window], colour[:, *window] = _grow(SPECIES[name], rng)
            gaps[window] = SPECIES[name].gap_fraction * rng.normal(1, 0.15)
    sun = 1 + 0.35 * np.tanh(np.gradient(ndimage.gaussian_filter(height, 0.7), axis=0))
    image = (255 * colour * sun * rng.normal(1, 0.04, height.shape)).clip(1, 254).astype(np.uint8)

    xy = (
        rng.integers(0, 100 * STAND * stands_across, (PULSES * (STAND * stands_across) ** 2, 2))
        / 100
    )
    xy = xy[np.argsort(xy[:, 1] // 1 * 1e4 + xy[:, 0])]  # as scan lines
    cell = tuple((xy[:, ::-1] / PIXEL).astype(int).T)
    first = np.maximum(height[cell] - rng.exponential(0.1 + gaps[cell]), 0)
    two_returns = (first > 0) & (rng.random(len(xy)) < gaps[cell])
    pulse = np.repeat(np.arange(len(xy)), 1 + two_returns)
    second = np.diff(pulse, prepend=-1) == 0
    above = np.where(second, 0, first[pulse])
    xyz = np.column_stack([xy[pulse], np.round(_ground(xy[pulse]) + above, 2)])
    intensity = (
        2000 * colour[0][cell][pulse] / (1 + two_returns[pulse]) * rng.lognormal(0, 0.2, len(pulse))
    )
    fields = {
        "intensity": intensity.astype(np.uint16),
        "return_number": (1 + second).astype(np.uint8),
        "number_of_returns": (1 + two_returns[pulse]).astype(np.uint8),
        "classification": np.where(above > 0, 5, 2).astype(np.uint8),
    }
    return Landscape(stands, image, xyz, fields)
