"""Find the ground and measure heights above it."""

from silvapoint.terrain.ground import Ground, classified_ground, find_ground

__all__ = ["Ground", "classified_ground", "find_ground"]
