"""Group rows by a key."""

import numpy as np


def groups_of(keys: np.ndarray) -> list[np.ndarray]:
    """The ascending rows that share each of ``keys`` (N,), in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def rows_by_key(keys: np.ndarray) -> dict[int, np.ndarray]:
    return {int(keys[rows[0]]): rows for rows in groups_of(keys)}
