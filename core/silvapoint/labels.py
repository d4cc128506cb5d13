"""The label codes that outputs carry."""

from enum import IntEnum

UNLABELLED = 255  # in a field of labels that cannot hold -1
GROUND_CLASS = 2  # in the classification of LAS files


class Component(IntEnum):
    """Values of the ``component`` field."""

    UNUSABLE = -1
    LEAF = 0
    WOOD = 1
    GROUND = 2


class Fuel(IntEnum):
    """Values of the ``fuel_class`` field."""

    UNUSABLE = -1
    GROUND = 1
    STEM = 2
    BRANCH = 3
    CANOPY_FOLIAGE = 4
    SURFACE_FOLIAGE = 5
    SHRUB_WOOD = 6
    COARSE_DEBRIS = 7
    FINE_DEBRIS = 8


COMPONENT_COLOURS = {
    Component.UNUSABLE: "#b0b0b0",
    Component.LEAF: "#4daf6a",
    Component.WOOD: "#b5541c",
    Component.GROUND: "#d9b86a",
}
