"""Refuse a scan that is on its side, upside down or in feet."""

import numpy as np


def check_orientation(xyz: np.ndarray, counts: np.ndarray) -> None:
    """Raise if the 16 cm voxels ``xyz`` (C, 3), with ``counts`` (C,) of 2 cm ones, are not z up."""


def check_scale(xyz: np.ndarray, counts: np.ndarray) -> None:
    """Raise if the 16 cm voxels ``xyz`` (C, 3), with ``counts`` (C,) of 2 cm ones, are in feet."""
