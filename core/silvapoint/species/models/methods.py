"""The ways of classifying a patch, and what each one takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpeciesMethod:
    """``lidar`` and ``imagery`` are None where a source is used if the user has it."""

    lidar: bool | None
    imagery: bool | None
    network: bool = True  # a neural network, and not kernel ridge regression
    colour: bool = False  # the imagery colours the points
    elevation: bool = False

    @property
    def images(self) -> bool:
        """Whether the imagery goes into an image encoder."""
        return bool(self.imagery) and not self.colour


DEFAULT_METHOD = "descriptors"
METHODS = {
    DEFAULT_METHOD: SpeciesMethod(lidar=None, imagery=None, network=False),
    "randla": SpeciesMethod(lidar=True, imagery=False),
    "randla-colour": SpeciesMethod(lidar=True, imagery=True, colour=True),
    "randla-elevation": SpeciesMethod(lidar=True, imagery=False, elevation=True),
    "resnet": SpeciesMethod(lidar=False, imagery=True),
    "fusion": SpeciesMethod(lidar=True, imagery=True),
}
