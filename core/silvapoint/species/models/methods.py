"""The ways of classifying a patch, and what each one takes."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Method:
    """``lidar`` and ``imagery`` are None where a source is used if the user has it."""

    lidar: bool | None
    imagery: bool | None
    network: bool = True
    colour: bool = False  # the imagery colours the points
    elevation: bool = False

    @property
    def images(self) -> bool:
        """Whether the imagery goes into an image encoder."""
        return bool(self.imagery) and not self.colour


INFRARED_ROLES = "nir,red,green"  # of a false-colour product
DEFAULT = "descriptors"
METHODS = {
    DEFAULT: Method(None, None, network=False),
    "randla": Method(True, False),
    "randla-colour": Method(True, True, colour=True),
    "randla-elevation": Method(True, False, elevation=True),
    "resnet": Method(False, True),
    "fusion": Method(True, True),
}


@dataclass(frozen=True)
class Recipe:
    method: str
    seed: int = 0
    epochs: int = 100
    device: str = "cpu"
    imagenet: Path | None = None  # a folder with the ResNet's weights, for sites without a network
    checkpoint: Path | None = None
