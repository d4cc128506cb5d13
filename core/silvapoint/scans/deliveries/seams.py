"""Tell whether two files continue each other across a straight cut."""

from enum import IntEnum, auto

import numpy as np
from scipy.spatial import KDTree

from silvapoint.scans.deliveries.footprints import UNDERGROWTH, VOXEL, Footprint, centres_of
from silvapoint.scans.deliveries.registration import SIGNIFICANT
from silvapoint.terrain.boxes import box_of, intersection, sides

WIDEST_GAP = 0.5  # metres between files that were cut from one cloud
WIDEST_OVERLAP = 0.3  # metres; a wider one shows in shared points
STRIP = 0.2  # metres on either side of the cut in which the files are compared
STEP = 0.5  # metres along the cut
GROUND_TOLERANCE = 0.3  # metres of height
# A tile has points flush with its box where it was cut; a tree touches its box with a few twigs.
# On real files that was 4 m or more for quarters of plots, and under 2 m for cut-out trees.
LONG_CUT = 2.5  # metres
SHORTEST_CUT = 1.0  # metres, for small tiles
SHIFTS = (-1.0, -0.5, 0.5, 1.0)  # metres along the cut, to see how much continues by chance
REACH = 1.1 * VOXEL  # a voxel continues in the one opposite, or in one next to that
FEWEST_VOXELS = 100  # of vegetation on both sides, from which it can speak against a cut
# Cohen's kappa of continued voxels was 0.30 or more on 23 cuts through eight real plots. Between
# the sides of different cuts it was under 0.13 in 97 of 100 cases.
LEAST_KAPPA = 0.15
LEVEL_SHARE = 1 / 3  # of the steps; in the others, shadows may hide the ground on one side
SIDES_TRIED = 4  # of each outline
SMALLEST_ANGLE = np.radians(0.2)


class Seam(IntEnum):
    """The evidence that two files were cut apart, from none to the strongest."""

    NONE = auto()
    WEAK = auto()  # little speaks against a cut, but as little for one
    BOXES = auto()  # the boxes in the headers share a side
    GROUND = auto()  # the ground continues, and too little vegetation is cut to tell more
    VEGETATION = auto()  # stems and crowns continue
    BUFFER = auto()  # both files hold the points on either side


def turned(xyz: np.ndarray, angle: float) -> np.ndarray:
    """Points (N, 2 or more) as (N, 2), in axes that are turned anticlockwise by ``angle``."""
    x, y, cos, sin = xyz[:, 0], xyz[:, 1], np.cos(angle), np.sin(angle)
    return np.column_stack([x * cos + y * sin, y * cos - x * sin])


def turned_box(footprint: Footprint, angle: float) -> np.ndarray:
    return box_of(turned(footprint.outline, angle)) if angle else footprint.box


def cut_directions(first: Footprint, second: Footprint) -> list[float]:
    """The angles in radians along which files may have been cut: 0, and their longest sides."""
    angles = [0.0]
    for outline in (first.outline, second.outline):
        edges = np.diff(outline, axis=0)
        lengths = np.linalg.norm(edges, axis=1)
        for row in np.argsort(-lengths)[:SIDES_TRIED]:
            angle = float(np.arctan2(edges[row, 1], edges[row, 0]) % (np.pi / 2))
            differences = np.abs(angle - np.array([*angles, np.pi / 2]))
            if lengths[row] >= LONG_CUT and differences.min() > SMALLEST_ANGLE:
                angles.append(angle)
    return angles


def seam_between(first: Footprint, second: Footprint, angle: float) -> Seam:
    """What lies between the files' boxes, in axes that are turned by ``angle``."""
    boxes = turned_box(first, angle), turned_box(second, angle)
    overlap = intersection(*boxes)
    across = int(sides(overlap).argmin())
    if not -WIDEST_GAP <= sides(overlap)[across] <= WIDEST_OVERLAP:
        return Seam.NONE
    near, far = (
        _section(footprint, box, overlap, across, angle)
        for footprint, box in zip((first, second), boxes, strict=True)
    )
    if not len(near) or not len(far):
        return Seam.WEAK
    origin = min(near[:, 0].min(), far[:, 0].min())
    near_step, far_step = (((section[:, 0] - origin) / STEP).astype(int) for section in (near, far))
    lowest = np.full((2, max(near_step.max(), far_step.max()) + 1), np.nan)
    np.fmin.at(lowest[0], near_step, near[:, 1])
    np.fmin.at(lowest[1], far_step, far[:, 1])
    steps_in_both = np.isfinite(lowest).all(axis=0).sum()
    level_steps = np.count_nonzero(np.abs(lowest[0] - lowest[1]) <= GROUND_TOLERANCE)

    top_of_undergrowth = np.fmin(*lowest) + UNDERGROWTH
    smaller, larger = sorted(
        [
            near[near[:, 1] > top_of_undergrowth[near_step]],
            far[far[:, 1] > top_of_undergrowth[far_step]],
        ],
        key=len,
    )
    continued, by_chance = _continued(smaller, larger)
    excess = continued.sum() - by_chance
    kappa = excess / max(len(smaller) - by_chance, 1)
    if kappa >= LEAST_KAPPA and excess >= SIGNIFICANT * np.sqrt(by_chance + 1):
        steps = max(int(level_steps), len(np.unique(smaller[continued, 0] // STEP)))
        return Seam.VEGETATION if is_long_cut(steps * STEP, first, second) else Seam.WEAK
    if len(smaller) >= FEWEST_VOXELS and kappa < LEAST_KAPPA:
        return Seam.NONE
    both_wooded = min(len(first.vegetation), len(second.vegetation)) >= FEWEST_VOXELS
    if both_wooded and len(larger) >= FEWEST_VOXELS and kappa < LEAST_KAPPA:
        return Seam.WEAK  # crowns end at the seam on one side, which level ground cannot outweigh
    if is_long_cut(level_steps * STEP, first, second):
        return Seam.GROUND if level_steps >= LEVEL_SHARE * steps_in_both else Seam.WEAK
    ground_breaks = level_steps == 0 and steps_in_both * STEP >= LONG_CUT
    return Seam.NONE if ground_breaks else Seam.WEAK


def is_long_cut(length: float, first: Footprint, second: Footprint) -> bool:
    """Whether files that meet over ``length`` metres do so by more than a few twigs."""
    smaller_width = min(sides(first.box).max(), sides(second.box).max())
    return bool(length >= np.clip(0.75 * smaller_width, SHORTEST_CUT, LONG_CUT))


def _section(
    footprint: Footprint, box: np.ndarray, overlap: np.ndarray, across: int, angle: float
) -> np.ndarray:
    """Position along the seam and height (N, 2) of the voxels at that side of a file's box."""
    xyz = centres_of(footprint.rim)
    xy, along = turned(xyz, angle), 1 - across
    box_sides = box[[across, across + 2]]
    side = box_sides[np.abs(box_sides - overlap[[across, across + 2]].mean()).argmin()]
    beside = (xy[:, along] > overlap[along] - VOXEL) & (xy[:, along] < overlap[along + 2] + VOXEL)
    rows = beside & (np.abs(xy[:, across] - side) < STRIP)
    return np.column_stack([xy[rows, along], xyz[rows, 2]])


def _continued(section: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, float]:
    """Which voxels of a ``section`` (N, 2) continue in the ``other``, and how many by chance."""
    tree = KDTree(other)
    unshifted, *shifted = (
        np.isfinite(tree.query(section + np.array([shift, 0]), distance_upper_bound=REACH)[0])
        for shift in (0, *SHIFTS)
    )
    return unshifted, float(np.sum(shifted)) / len(SHIFTS)
