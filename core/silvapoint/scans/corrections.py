"""Labels that a user marked by hand, which outlast any later labelling."""

import numpy as np

from silvapoint import messages
from silvapoint.io import Cloud
from silvapoint.labels import Component

FIELD = "wood_correction"
UNMARKED = -1
SPILL_SHIFT = 3  # a spilt point's mark holds its correction plus 1 in two bits from this one up


def corrections_of(cloud: Cloud) -> np.ndarray | None:
    """(N,) int8: 1 wood, 0 leaf or ``UNMARKED``. None if the cloud has no such field."""
    if cloud.get(FIELD) is None:
        return None
    values = cloud.require(FIELD)
    marked = np.isin(values, (Component.LEAF, Component.WOOD))
    return np.where(marked, values, np.int8(UNMARKED)).astype(np.int8)


def apply_corrections(corrections: np.ndarray, component: np.ndarray) -> int:
    """Put ``corrections`` (N,) into ``component`` (N,), and return how many there are."""
    marked = (corrections != UNMARKED) & (component != Component.UNUSABLE)
    component[marked] = corrections[marked]
    return int(marked.sum())


def note_corrections(count: int) -> None:
    if count:
        messages.note(f"{count:,} points keep the labels that were marked in '{FIELD}'.")
