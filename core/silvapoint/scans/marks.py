"""What a file says about each of its points, packed into 32 bits to be sorted with them."""

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.labels import GROUND_CLASS, UNLABELLED, Component

CORRECTION_FIELD = "wood_correction"
# Low and high noise, and the withheld flag as LAS and CloudCompare name it.
EXCLUDING_CODES = {"classification": (7, 18), "withheld": (1,), "withheld_flag": (1,)}

# Each flag has a bit of its own, so that a bitwise or gives those of a whole voxel.
CLASS_2 = np.uint32(1 << 0)
IN_BUFFER = np.uint32(1 << 1)  # a tile's copy of a point that belongs to its neighbour
GIVEN = {
    Component.UNUSABLE: np.uint32(1 << 2),
    Component.LEAF: np.uint32(1 << 3),
    Component.WOOD: np.uint32(1 << 4),
    Component.GROUND: np.uint32(1 << 5),
}
CORRECTED = {Component.LEAF: np.uint32(1 << 6), Component.WOOD: np.uint32(1 << 7)}
ANY_GIVEN = np.uint32(sum(GIVEN.values()))
ANY_CORRECTED = np.uint32(sum(CORRECTED.values()))
# The upper 16 bits hold the wood_prob that came with a given label, in steps.
PROBABILITY_SHIFT, PROBABILITY_STEPS = 16, 2**16 - 1


def probability_steps(probability: np.ndarray) -> np.ndarray:
    """Probabilities (N,) as whole numbers up to ``PROBABILITY_STEPS``. NaN counts as 0."""
    clipped = np.clip(np.nan_to_num(probability.astype(np.float32)), 0, 1)
    return np.rint(clipped * np.float32(PROBABILITY_STEPS)).astype(np.uint32)


def excluded_points(cloud: Cloud) -> np.ndarray:
    """Which points (N,) the file calls noise or withholds."""
    excluded = np.zeros(len(cloud), bool)
    for name, codes in EXCLUDING_CODES.items():
        if (values := cloud.get(name)) is not None:
            for code in codes:
                excluded |= values == code
    return excluded


def _given_marks(cloud: Cloud, field: str) -> np.ndarray:
    values = cloud.require(field)
    marks = np.zeros(len(cloud), np.uint32)
    for component, flag in GIVEN.items():
        marks[values == component] = flag
    marks[np.isnan(values) | (values == UNLABELLED)] = GIVEN[Component.UNUSABLE]
    if len(foreign := values[marks == 0]):
        raise SilvapointError(
            f"The field '{field}' holds {foreign[0]:g}, but labels must be 0 leaf, 1 wood, "
            "2 ground or -1. Set 'label_field' to another field, or to nothing to segment the scan."
        )
    probability = cloud.get("wood_prob")
    if probability is None:
        probability = values == Component.WOOD
    return marks | probability_steps(probability) << PROBABILITY_SHIFT


def marks_of(cloud: Cloud, label_field: str | None, use_class_2: bool) -> np.ndarray:
    """The marks (N,) uint32. Corrections count unless ``label_field`` gives finished labels."""
    marks = _given_marks(cloud, label_field) if label_field else np.zeros(len(cloud), np.uint32)
    if not label_field and cloud.get(CORRECTION_FIELD) is not None:
        corrections = cloud.require(CORRECTION_FIELD)
        for component, flag in CORRECTED.items():
            marks[corrections == component] = flag
    if use_class_2 and (classes := cloud.get("classification")) is not None:
        marks[classes == GROUND_CLASS] |= CLASS_2
    return marks
