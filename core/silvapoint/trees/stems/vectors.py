"""Arithmetic on vectors (3,) for kernels, where NumPy's general routines are slow."""

import numpy as np

from silvapoint_models.parallel import kernel

UP = np.array([0.0, 0.0, 1.0])
_EAST = np.array([1.0, 0.0, 0.0])
_NEARLY_EAST = 0.7  # cosine; any value well inside 0 to 1 keeps a cross product from vanishing


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel
def norm(vector: np.ndarray) -> float:
    return np.sqrt(dot(vector, vector))


@kernel
def normalised(vector: np.ndarray) -> np.ndarray:
    """The unit vector in the same direction. A zero vector stays zero."""
    return vector / (norm(vector) + 1e-12)


@kernel
def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    x = first[1] * second[2] - first[2] * second[1]
    y = first[2] * second[0] - first[0] * second[2]
    z = first[0] * second[1] - first[1] * second[0]
    return np.array([x, y, z])


@kernel
def perpendiculars(axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two unit vectors that form an orthonormal basis with the unit vector ``axis``."""
    x_axis = normalised(cross(axis, UP if abs(axis[0]) > _NEARLY_EAST else _EAST))
    return x_axis, cross(axis, x_axis)
