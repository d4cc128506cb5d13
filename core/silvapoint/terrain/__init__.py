"""Find the ground and measure heights above it."""

from silvapoint.terrain.detection import Ground, detect_ground
from silvapoint.terrain.ground import classified_ground, find_ground
from silvapoint.terrain.surface import Surface, surface_through

__all__ = [
    "Ground",
    "Surface",
    "classified_ground",
    "detect_ground",
    "find_ground",
    "surface_through",
]
