"""The two solids that simulated forests are made of.

A rod is a truncated cone, for wood and shoots. A blade is a flat ellipse, for leaves and soil.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from silvapoint.labels import Fuel

UP = np.array([0.0, 0.0, 1.0])

# A truncated cone. Tree 0 is "no tree".
ROD = np.dtype(
    [
        ("start", "f4", 3),
        ("end", "f4", 3),
        ("start_radius", "f4"),
        ("end_radius", "f4"),
        ("fuel", "i1"),
        ("tree", "i4"),
    ],
    align=True,
)
# A flat ellipse, given by its two perpendicular half-axes.
BLADE = np.dtype(
    [("centre", "f4", 3), ("along", "f4", 3), ("across", "f4", 3), ("fuel", "i1"), ("tree", "i4")],
    align=True,
)


@dataclass(frozen=True)
class Scene:
    """Solids in metres, z up: ``rods`` of dtype ``ROD`` and ``blades`` of dtype ``BLADE``."""

    rods: np.ndarray
    blades: np.ndarray

    @staticmethod
    def of(*parts: np.ndarray) -> Scene:
        """Gather any mix of rod and blade arrays."""
        rods, blades = (
            np.concatenate([np.empty(0, kind), *(p for p in parts if p.dtype == kind)], dtype=kind)
            for kind in (ROD, BLADE)
        )
        return Scene(rods, blades)

    @staticmethod
    def join(scenes: Sequence[Scene]) -> Scene:
        return Scene.of(*(part for scene in scenes for part in (scene.rods, scene.blades)))

    def placed(self, position: np.ndarray, tree: int = 0) -> Scene:
        """A copy moved by ``position`` (3,) that belongs to ``tree``."""
        rods, blades = self.rods.copy(), self.blades.copy()
        rods["start"] += position
        rods["end"] += position
        blades["centre"] += position
        rods["tree"] = blades["tree"] = tree
        return Scene(rods, blades)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors (..., 3) to length 1."""
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-12)


def make_rods(nodes: np.ndarray, radii: np.ndarray, fuel: Fuel) -> np.ndarray:
    """Rods along polylines ``nodes`` (B, S + 1, 3) with ``radii`` (B, S + 1), line by line."""
    rods = np.zeros(radii[:, 1:].size, ROD)
    rods["start"], rods["end"] = nodes[:, :-1].reshape(-1, 3), nodes[:, 1:].reshape(-1, 3)
    rods["start_radius"], rods["end_radius"] = radii[:, :-1].ravel(), radii[:, 1:].ravel()
    rods["fuel"] = fuel
    return rods


def make_blades(
    centre: np.ndarray,
    heading: np.ndarray,
    normal: np.ndarray,
    length: np.ndarray,
    width: np.ndarray,
    fuel: Fuel,
) -> np.ndarray:
    """Ellipses at ``centre`` (N, 3) that point along ``heading`` and face ``normal`` if they can.

    ``length`` and ``width`` (N,) are the full axes in metres.
    """
    blades = np.zeros(len(centre), BLADE)
    blades["centre"] = centre
    blades["along"] = unit(heading) * length[:, None] / 2
    blades["across"] = unit(np.cross(normal, heading)) * width[:, None] / 2
    blades["fuel"] = fuel
    return blades


def make_discs(
    centre: np.ndarray, normal: np.ndarray, diameter: np.ndarray, fuel: Fuel
) -> np.ndarray:
    """Round blades at ``centre`` (N, 3) that face ``normal`` (N, 3)."""
    heading = np.cross(normal, [0.31, 0.87, 0.38])
    return make_blades(centre, heading, normal, diameter, diameter, fuel)


def rod_volumes(rods: np.ndarray) -> np.ndarray:
    """Volume of each rod in cubic metres."""
    a, b = rods["start_radius"].astype(float), rods["end_radius"].astype(float)
    return np.pi / 3 * np.linalg.norm(rods["end"] - rods["start"], axis=1) * (a * a + a * b + b * b)


def blade_areas(blades: np.ndarray) -> np.ndarray:
    """One-sided area of each blade in square metres."""
    along, across = (np.linalg.norm(blades[axis], axis=1) for axis in ("along", "across"))
    return np.pi * along.astype(float) * across
