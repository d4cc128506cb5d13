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
    """The ``fuels`` tool gives the unit of each, and the source of its default."""

    leaf_mass: float = 0.15
    clumping: float = 0.5
    twig_mass: float = 0.4
    wood_density: float = 513.0
    stick_diameter: float = 0.014
    leaf_surface: float = 4000.0
    litter_load: float = 0.0
    litter_depth: float = 0.06
    live_moisture: float = 100.0
    dead_moisture: float = 6.0

    def moisture(self, fuel: str) -> float:
        """Water over dry mass."""
        return (self.dead_moisture if fuel in DEAD else self.live_moisture) / 100

    def surface_to_volume(self, fuel: str) -> float:
        """Per metre."""
        if "foliage" in fuel or fuel == "litter":
            return self.leaf_surface
        thick = {"twigs": TWIG_DIAMETER, "stem": 0.2, "coarse_debris": 0.2}
        return 4 / thick.get(fuel, self.stick_diameter)
