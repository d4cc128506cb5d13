"""Find the ground and measure heights above it."""

from silvapoint.terrain.ground import Ground, detect_ground
from silvapoint.terrain.surface import Surface, surface_through

__all__ = ["Ground", "Surface", "detect_ground", "surface_through"]
