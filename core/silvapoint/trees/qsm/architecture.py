"""Work out a skeleton's branches, and what each of its sections carries."""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.qsm.skeleton import Skeleton
from silvapoint_models.parallel import kernel


@dataclass(frozen=True)
class Architecture:
    """For each of S sections. A section stands for the piece between its parent and itself."""

    parent: np.ndarray
    length: np.ndarray  # metres
    carried: np.ndarray  # metres of branch beyond it
    extension: np.ndarray  # the child that continues its branch, or -1
    branch: np.ndarray  # from 0, the stem
    order: np.ndarray  # 0 for the stem
    position: np.ndarray  # in its branch, from 0; the stem's foot is -1
    to_tip: np.ndarray  # metres to the end of its branch


@kernel
def _carry(parent: np.ndarray, length: np.ndarray) -> np.ndarray:
    carried = np.zeros(len(parent))
    for row in range(len(parent) - 1, 0, -1):
        carried[parent[row]] += carried[row] + length[row]
    return carried


@kernel
def _number(parent: np.ndarray, length: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    count = len(parent)
    extension, to_tip = np.full(count, -1), np.zeros(count)
    for row in range(count - 1, 0, -1):
        rival = extension[parent[row]]
        if rival < 0 or weight[row] > weight[rival]:
            extension[parent[row]] = row
            to_tip[parent[row]] = to_tip[row] + length[row]
    branch, order, position = (
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.full(count, -1),
    )
    branches = 1
    for row in range(1, count):
        before = parent[row]
        if extension[before] == row:
            branch[row], order[row] = branch[before], order[before]
            position[row] = position[before] + 1
        else:
            branch[row], order[row], position[row] = branches, order[before] + 1, 0
            branches += 1
    return extension, branch, order, position, to_tip


def _lengths(xyz: np.ndarray, parent: np.ndarray) -> np.ndarray:
    return np.linalg.norm(xyz - xyz[np.maximum(parent, 0)], axis=1)


def architecture_of(skeleton: Skeleton) -> Architecture:
    """A branch goes on through the child that carries most, and the stem as it was followed."""
    xyz, parent, top = skeleton.track[:, :3], skeleton.parent.copy(), skeleton.tracked - 1
    carried = _carry(parent, _lengths(xyz, parent))
    # Where the stem was lost, the heaviest branch that rises from there takes over.
    rising = np.flatnonzero((parent > top - 4) & (parent <= top) & (xyz[:, 2] > xyz[top, 2]))
    if len(rising := rising[rising > top]):
        parent[rising[carried[rising].argmax()]] = top
    length = _lengths(xyz, parent)
    carried = _carry(parent, length)
    weight = np.where(np.arange(len(parent)) <= top, np.inf, carried + length)
    return Architecture(parent, length, carried, *_number(parent, length, weight))
