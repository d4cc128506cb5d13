"""Map the values of a truth field to classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.labels import UNLABELLED

ClassCodes = Sequence[Sequence[float]]  # for each class in order, the values that mean it
_MOST_REPORTED = 20  # unused values


def class_codes(
    leaf: tuple[float, ...], wood: tuple[float, ...], ground: tuple[float, ...] = ()
) -> list[tuple[float, ...]]:
    """The codes of leaf, wood and, if it has any, ground. No two classes may share a code."""
    codes = [leaf, wood, ground] if ground else [leaf, wood]
    uses = Counter(code for of_class in codes for code in set(of_class))
    if shared := [code for code, count in uses.items() if count > 1]:
        raise SilvapointError(f"The code {shared[0]:g} is given for two classes. Set both of them.")
    return codes


def recode(values: np.ndarray, codes: ClassCodes) -> np.ndarray:
    """For each of ``values`` (N,), the index of the list in ``codes`` that holds it, or -1."""
    index = np.full(len(values), -1, np.int8)
    for position, of_class in enumerate(codes):
        index[np.isin(values, of_class)] = position
    return index


def unused_codes(values: np.ndarray, classes: np.ndarray) -> set[float]:
    """Some of the ``values`` (N,) that got no class, leaving out those that mean unlabelled."""
    unused = np.unique(values[classes < 0])[:_MOST_REPORTED]
    return {value for value in unused if value >= 0 and value != UNLABELLED}
