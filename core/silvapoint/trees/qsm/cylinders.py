"""A tree as cylinders: one between each section of its skeleton and that section's parent."""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.qsm.radii import find_radii
from silvapoint.trees.qsm.skeleton import Skeleton
from silvapoint.trees.qsm.topology import topology_of
from silvapoint.trees.stems.tracks import COVERAGE, RADIUS, RELATIVE_ERROR, SCATTER
from silvapoint.trees.stems.vectors import UP

# These were set by hand.
SEEN_LENGTH_PER_FIT = 0.3  # metres of a cylinder that count as measured by a fit at one end
MIN_LENGTH = 1e-4  # metres; a shorter cylinder has no direction, and is set upright
MIN_BRANCH_SINE = 0.3  # of the angle to the parent, in finding where a branch leaves its bark
MAX_BURIED_SHARE = 0.9  # of a branch's first cylinder, that may lie inside its parent


@dataclass(frozen=True)
class Cylinders:
    """C cylinders in metres, parents before children. Rows count from 0, and -1 is none."""

    start: np.ndarray  # (C, 3)
    axis: np.ndarray  # (C, 3) unit vectors
    length: np.ndarray
    radius: np.ndarray
    parent: np.ndarray
    extension: np.ndarray  # the child that continues the branch
    branch: np.ndarray  # from 0, the stem
    order: np.ndarray  # 0 for the stem
    position: np.ndarray  # in the branch, from 0
    seen: np.ndarray  # share of the length whose radius was measured
    fitted_radius: np.ndarray  # before smoothing and taper; the radius where nothing fitted
    scatter: np.ndarray  # of the points about the fitted surface
    cover: np.ndarray  # share of the circumference with points: the fit's coverage

    def __len__(self) -> int:
        return len(self.length)

    @property
    def end(self) -> np.ndarray:
        return self.start + self.axis * self.length[:, None]

    @property
    def volume(self) -> np.ndarray:
        return np.pi * self.radius**2 * self.length


def cylinders_of(skeleton: Skeleton, twig_radius: float) -> Cylinders:
    """The model of a tree whose branches end at ``twig_radius`` metres."""
    sections = skeleton.sections
    topology = topology_of(skeleton)
    radii = find_radii(sections, topology, twig_radius)
    # The sections at the two ends of each cylinder. Section n ends cylinder n - 1.
    end = np.arange(1, len(sections))
    start = topology.parent[end]
    parent = start - 1
    starts_branch = (topology.position[end] == 0) & (topology.order[end] > 0)

    span = np.maximum(topology.length[end], MIN_LENGTH)
    axis = (sections[end, :3] - sections[start, :3]) / span[:, None]
    axis[topology.length[end] < MIN_LENGTH] = UP
    # A branch's wood begins at its parent's bark.
    sine = np.linalg.norm(np.cross(axis, axis[np.maximum(parent, 0)]), axis=1)
    to_bark = radii.radius[start] / np.maximum(sine, MIN_BRANCH_SINE)
    buried = np.where(starts_branch, np.minimum(to_bark, MAX_BURIED_SHARE * span), 0.0)

    # The first cylinder of a branch takes no measurement from the wood that it grows from.
    start_in_branch = np.where(starts_branch, end, start)
    start_radius = radii.radius[start_in_branch]
    end_radius = radii.radius[end]
    # The cylinder has the volume of the frustum between the two.
    radius = np.sqrt((start_radius**2 + start_radius * end_radius + end_radius**2) / 3)
    measured_ends = np.count_nonzero([radii.measured[end], radii.measured[start_in_branch]], axis=0)
    has_fit = np.isfinite(sections[:, RELATIVE_ERROR])
    fit = np.where(has_fit[end], end, start_in_branch)
    return Cylinders(
        start=sections[start, :3] + axis * buried[:, None],
        axis=axis,
        length=span - buried,
        radius=radius,
        parent=parent,
        extension=np.maximum(topology.extension[end] - 1, -1),
        branch=topology.branch[end],
        order=topology.order[end],
        position=topology.position[end],
        seen=np.minimum(measured_ends * SEEN_LENGTH_PER_FIT / span, 1.0),
        fitted_radius=np.where(has_fit[fit], sections[fit, RADIUS], radius),
        scatter=sections[fit, SCATTER],
        cover=sections[fit, COVERAGE],
    )
