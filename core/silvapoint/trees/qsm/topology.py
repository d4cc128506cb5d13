"""The branching structure of a skeleton: its branches, their orders, and what each section carries.

At a fork, a branch continues through the child with the greatest length of wood beyond it. The
other children start branches of the next order.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.qsm.skeleton import Skeleton
from silvapoint_models.parallel import kernel

LEADER_SECTIONS = 4  # at the top of the tracked stem, from which its leader may rise; set by hand


@dataclass(frozen=True)
class Topology:
    """Arrays (S,) over the sections. Each stands for the wood between its parent and itself."""

    parent: np.ndarray
    length: np.ndarray  # metres
    growth_length: np.ndarray  # metres of all the wood beyond it
    extension: np.ndarray  # the child that continues its branch, or -1
    branch: np.ndarray  # from 0, the stem
    order: np.ndarray  # 0 for the stem
    position: np.ndarray  # in its branch, from 0; the stem's base is -1
    distance_to_tip: np.ndarray  # metres to the end of its branch


@kernel
def _growth_lengths(parent: np.ndarray, length: np.ndarray) -> np.ndarray:
    growth_length = np.zeros(len(parent))
    for row in range(len(parent) - 1, 0, -1):
        growth_length[parent[row]] += growth_length[row] + length[row]
    return growth_length


@kernel
def _extensions(
    parent: np.ndarray, length: np.ndarray, priority: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each section's child of the highest ``priority``, and the distance to the tip that way."""
    extension = np.full(len(parent), -1)
    distance_to_tip = np.zeros(len(parent))
    for row in range(len(parent) - 1, 0, -1):
        sibling = extension[parent[row]]
        if sibling < 0 or priority[row] > priority[sibling]:
            extension[parent[row]] = row
            distance_to_tip[parent[row]] = distance_to_tip[row] + length[row]
    return extension, distance_to_tip


@kernel
def _number_branches(
    parent: np.ndarray, extension: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The branch, order and position of each section."""
    branch = np.zeros(len(parent), np.int64)
    order = np.zeros(len(parent), np.int64)
    position = np.full(len(parent), -1)
    branch_count = 1
    for row in range(1, len(parent)):
        if extension[parent[row]] == row:
            branch[row] = branch[parent[row]]
            order[row] = order[parent[row]]
            position[row] = position[parent[row]] + 1
        else:
            branch[row] = branch_count
            order[row] = order[parent[row]] + 1
            position[row] = 0
            branch_count += 1
    return branch, order, position


def _lengths(xyz: np.ndarray, parent: np.ndarray) -> np.ndarray:
    return np.linalg.norm(xyz - xyz[np.maximum(parent, 0)], axis=1)


def topology_of(skeleton: Skeleton) -> Topology:
    """The stem runs as it was tracked, and from there on through the largest rising branch."""
    xyz = skeleton.sections[:, :3]
    parent = skeleton.parent.copy()
    top = skeleton.stem_sections - 1
    is_tracked = np.arange(len(parent)) <= top
    starts_near_top = ~is_tracked & (parent > top - LEADER_SECTIONS) & (parent <= top)
    leaders = np.flatnonzero(starts_near_top & (xyz[:, 2] > xyz[top, 2]))
    if len(leaders):
        growth_length = _growth_lengths(parent, _lengths(xyz, parent))
        parent[leaders[growth_length[leaders].argmax()]] = top
    length = _lengths(xyz, parent)
    growth_length = _growth_lengths(parent, length)
    priority = np.where(is_tracked, np.inf, growth_length + length)
    extension, distance_to_tip = _extensions(parent, length, priority)
    branch, order, position = _number_branches(parent, extension)
    return Topology(
        parent, length, growth_length, extension, branch, order, position, distance_to_tip
    )
