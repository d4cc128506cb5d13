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


FUEL_COLOURS = {
    Fuel.UNUSABLE: "#b0b0b0",
    Fuel.GROUND: "#d9b86a",
    Fuel.STEM: "#5c3317",
    Fuel.BRANCH: "#c8742c",
    Fuel.CANOPY_FOLIAGE: "#2e8b57",
    Fuel.SURFACE_FOLIAGE: "#a6d854",
    Fuel.SHRUB_WOOD: "#8a5fbf",
    Fuel.COARSE_DEBRIS: "#d62728",
    Fuel.FINE_DEBRIS: "#1f9bd7",
}
COARSE_DIAMETER = 0.076  # metres: where 1000-hour fuels begin
COMPONENT_COLOURS = {
    Component.UNUSABLE: "#b0b0b0",
    Component.LEAF: "#4daf6a",
    Component.WOOD: "#b5541c",
    Component.GROUND: "#d9b86a",
}
