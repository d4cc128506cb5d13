"""Find the ground and measure heights above it."""

from silvapoint.terrain.detection import Ground, Surface, detect_ground, surface_through
from silvapoint.terrain.ground import classified_ground, find_ground

__all__ = [
    "Ground",
    "Surface",
    "classified_ground",
    "detect_ground",
    "find_ground",
    "surface_through",
]
