"""A tree as cylinders."""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.qsm.architecture import architecture_of
from silvapoint.trees.qsm.radii import find_radii
from silvapoint.trees.qsm.skeleton import Skeleton
from silvapoint.trees.stems.tracks import COVER, ERROR, RADIUS, SCATTER

SEEN_PER_FIT = 0.3  # metres of a cylinder that a fit at one end vouches for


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
    cover: np.ndarray  # share of the girth with points

    def __len__(self) -> int:
        return len(self.length)

    @property
    def end(self) -> np.ndarray:
        return self.start + self.axis * self.length[:, None]

    @property
    def volume(self) -> np.ndarray:
        return np.pi * self.radius**2 * self.length


def cylinders_of(skeleton: Skeleton, twig_radius: float) -> Cylinders:
    """One cylinder between each section and its parent."""
    track, tree = skeleton.track, architecture_of(skeleton)
    radii = find_radii(track, tree, twig_radius)
    own, before = slice(1, None), tree.parent[1:]
    starts_branch = (tree.position[own] == 0) & (tree.order[own] > 0)
    thin = radii.radius[own]
    thick = np.where(starts_branch, thin, radii.radius[before])
    span = np.maximum(tree.length[own], 1e-4)
    axis = (track[own, :3] - track[before, :3]) / span[:, None]
    axis[tree.length[own] < 1e-4] = [0, 0, 1]
    # A branch's wood begins at its parent's bark.
    sine = np.linalg.norm(np.cross(axis, axis[np.maximum(before - 1, 0)]), axis=1)
    buried = np.minimum(radii.radius[before] / np.maximum(sine, 0.3), 0.9 * span) * starts_branch
    radius = np.sqrt((thick**2 + thick * thin + thin**2) / 3)
    near = np.where(starts_branch, np.arange(1, len(track)), before)  # its other section
    fitted = np.where(np.isfinite(track[own, ERROR]), np.arange(1, len(track)), near)
    measured_ends = radii.measured[own].astype(float) + radii.measured[near]
    return Cylinders(
        start=track[before, :3] + axis * buried[:, None],
        axis=axis,
        length=span - buried,
        radius=radius,
        parent=before - 1,
        extension=np.maximum(tree.extension[own] - 1, -1),
        branch=tree.branch[own],
        order=tree.order[own],
        position=tree.position[own],
        seen=np.minimum(measured_ends * SEEN_PER_FIT / span, measured_ends > 0),
        fitted_radius=np.where(np.isfinite(track[fitted, ERROR]), track[fitted, RADIUS], radius),
        scatter=track[fitted, SCATTER],
        cover=track[fitted, COVER],
    )
