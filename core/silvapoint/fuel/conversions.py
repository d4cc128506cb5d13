"""The properties of fuel that lidar cannot measure, and that fire models need."""

from dataclasses import dataclass

import numpy as np

LEAF_PROJECTION = 0.5  # share of its area that a leaf shows to a beam, if it may face any way
# The share of each kind of fuel that burns in the flaming front.
CANOPY_FUEL = {"canopy_foliage": 1.0, "twigs": 0.5}
SURFACE_FUEL = {"surface_foliage": 1.0, "shrub_wood": 1.0, "fine_debris": 1.0, "litter": 1.0}
FINE_FUEL = CANOPY_FUEL | SURFACE_FUEL
DEAD_FUEL = ("coarse_debris", "fine_debris", "litter")
TWIG_DIAMETER = 0.003  # metres, the middle of the 1-hour class
THICK_WOOD_DIAMETER = 0.2  # metres; a nominal value for stems and logs


@dataclass(frozen=True)
class Conversions:
    """The ``fuels`` tool gives the source of each default."""

    leaf_mass: float = 0.15  # kg/m², dry mass per one-sided area
    clumping: float = 0.5  # share of the leaf area that its shoot does not hide
    twig_mass: float = 0.4  # kg per kg of canopy foliage
    wood_density: float = 513.0  # kg/m³
    stick_diameter: float = 0.014  # metres, of branches, shrub wood and fine debris
    leaf_surface: float = 4000.0  # 1/m, surface over volume
    litter_load: float = 0.0  # kg/m²
    litter_depth: float = 0.06  # metres
    live_moisture: float = 100.0  # per cent of dry mass
    dead_moisture: float = 6.0

    def leaf_area(self, silhouette: np.ndarray) -> np.ndarray:
        """The one-sided area of the foliage that shows this ``silhouette`` to a beam."""
        return silhouette / (LEAF_PROJECTION * self.clumping)

    def moisture(self, fuel: str) -> float:
        """Water over dry mass."""
        return (self.dead_moisture if fuel in DEAD_FUEL else self.live_moisture) / 100

    def surface_to_volume(self, fuel: str) -> float:
        """Per metre. For wood it is that of a long cylinder, 4 over the diameter."""
        if fuel in ("canopy_foliage", "surface_foliage", "litter"):
            return self.leaf_surface
        if fuel == "twigs":
            return 4 / TWIG_DIAMETER
        if fuel in ("stem", "coarse_debris"):
            return 4 / THICK_WOOD_DIAMETER
        return 4 / self.stick_diameter
