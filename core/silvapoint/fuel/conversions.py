"""What lidar cannot measure, and fire models need."""

from dataclasses import dataclass

LEAF_PROJECTION = 0.5  # share of its area that a leaf shows to a beam, if it may face any way
# The share of each kind of fuel that burns in the flaming front.
CANOPY_FUEL = {"canopy_foliage": 1.0, "twigs": 0.5}
SURFACE_FUEL = dict.fromkeys(("surface_foliage", "shrub_wood", "fine_debris", "litter"), 1.0)
FINE_FUEL = CANOPY_FUEL | SURFACE_FUEL
DEAD = ("coarse_debris", "fine_debris", "litter")
TWIG_DIAMETER = 0.003  # metres, the middle of the 1-hour class


@dataclass(frozen=True)
class Conversions:
    """The ``fuels`` tool declares the unit, the default and the source of each."""

    leaf_mass: float
    clumping: float
    twig_mass: float
    wood_density: float
    stick_diameter: float
    leaf_surface: float
    litter_load: float
    litter_depth: float
    live_moisture: float
    dead_moisture: float

    def moisture(self, fuel: str) -> float:
        """Water over dry mass."""
        return (self.dead_moisture if fuel in DEAD else self.live_moisture) / 100

    def surface_to_volume(self, fuel: str) -> float:
        """Per metre."""
        if "foliage" in fuel or fuel == "litter":
            return self.leaf_surface
        thick = {"twigs": TWIG_DIAMETER, "stem": 0.2, "coarse_debris": 0.2}
        return 4 / thick.get(fuel, self.stick_diameter)
