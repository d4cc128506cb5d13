"""Tell from their footprints what two files are to each other."""

from enum import Enum, auto

import numpy as np
from scipy.spatial import KDTree

from silvapoint.scans.footprints import (
    KEY_STEPS,
    VOXEL,
    Footprint,
    keys_of,
    voxel_hash,
    voxels_of,
)
from silvapoint.scans.seams import Seam, cut_directions, seam_between, turned, turned_box
from silvapoint.terrain.boxes import area, beyond, intersection, sides


class Relation(Enum):
    UNRELATED = auto()
    TILES = auto()  # cut from one cloud along x and y, with or without buffers
    ROTATED_TILES = auto()  # likewise, along other lines
    TOUCHING = auto()  # they continue each other, but over too short a seam to be sure
    COPIES = auto()  # of the same points
    FIRST_IN_SECOND = auto()  # the second has all points of the first, and more
    SECOND_IN_FIRST = auto()
    SAME_PLACE = auto()  # in register, with different points


FINEST_TOLERANCE = 0.0002  # metres; covers single precision within a kilometre of the origin
FEWEST_VOXELS = 10  # from which to judge whether points are shared
COPIED_SHARE = 0.99  # of a file's points
SHARED_IN_BUFFER = 0.9  # less than all, since tiles may have been cleaned of noise one by one
# Clips round neighbouring trees share points too, but differ in the corners of their boxes.
MOST_UNSHARED_IN_BUFFER = 0.2  # share of all the points that only one of the files has

SHIFT = 4  # voxels by which a file is moved to see how much coincides by chance
BLOCK = 4  # voxels along the side of the cubes in which that is compared
STEM_REACH = 0.75  # metres
FEWEST_BLOCKS = 15
BLOCKS_IN_REGISTER = 0.4  # share of those where anything coincides; chance gives 0.2 at most
SMALLEST_COMMON_PART = 0.03  # share of the blocks of the smaller file


def relation_of(first: Footprint, second: Footprint) -> Relation:
    if area(intersection(first.box, second.box)) > 0:
        first_sample, second_sample = SharedPoints(first, second), SharedPoints(second, first)
        relation = _by_shared_points(first, second, first_sample, second_sample)
        if relation is not None:
            return relation
    for angle in cut_directions(first, second):
        seam = seam_between(first, second, angle)
        if seam is Seam.CUT:
            return Relation.ROTATED_TILES if angle else Relation.TILES
        if seam is Seam.SHORT and not angle:
            return Relation.TOUCHING
    return Relation.SAME_PLACE if in_register(first, second) else Relation.UNRELATED


class SharedPoints:
    """One point ``xyz`` (N, 3) of each sampled voxel of a file, and whether another has it too.

    Voxels count alike, since in dense parts any point has another within the rounding error.
    """

    def __init__(self, footprint: Footprint, other: Footprint) -> None:
        # Just under the largest error, so that the next point on one grid is not the same point.
        tolerance = np.maximum(0.499 * (footprint.rounding + other.rounding), FINEST_TOLERANCE)
        xyz = footprint.sample
        voxels = voxels_of(xyz)
        # Rounding may have moved a point's twin into a voxel that was not sampled.
        inner = (np.abs(xyz - (voxels + 0.5) * VOXEL) < VOXEL / 2 - tolerance).all(axis=1)
        rows = np.flatnonzero(inner & (voxel_hash(voxels) < other.sample_share))
        self.xyz = xyz[rows[np.unique(keys_of(voxels[rows]), return_index=True)[1]]]
        self.shared = np.zeros(len(self.xyz), bool)
        within = beyond(self.xyz, other.box) < VOXEL
        candidates = other.sample[beyond(other.sample, footprint.box) < VOXEL]
        if within.any() and len(candidates):
            tree = KDTree(candidates / tolerance, balanced_tree=False)
            distance, _ = tree.query(self.xyz[within] / tolerance, p=np.inf, distance_upper_bound=1)
            self.shared[within] = np.isfinite(distance)

    @property
    def all_shared(self) -> bool:
        return len(self.shared) > 0 and self.shared.mean() >= COPIED_SHARE


def _by_shared_points(
    first: Footprint, second: Footprint, first_sample: SharedPoints, second_sample: SharedPoints
) -> Relation | None:
    """The relation of files that have the same points where they overlap, else None."""
    if first_sample.all_shared or second_sample.all_shared:
        if sides(intersection(first.unflagged_box, second.unflagged_box)).min() < VOXEL:
            return Relation.TILES
        if first_sample.all_shared and second_sample.all_shared:
            return Relation.COPIES
        return Relation.FIRST_IN_SECOND if first_sample.all_shared else Relation.SECOND_IN_FIRST
    xyz = np.vstack([first_sample.xyz, second_sample.xyz])
    shared = np.r_[first_sample.shared, second_sample.shared]
    if shared.sum() < FEWEST_VOXELS:
        return None
    for angle in cut_directions(first, second):
        overlap = intersection(turned_box(first, angle), turned_box(second, angle))
        inside = beyond(turned(xyz, angle), overlap) < (-VOXEL if angle else 0)
        unshared = np.count_nonzero(inside & ~shared)
        if (
            inside.sum() >= FEWEST_VOXELS
            and unshared <= (1 - SHARED_IN_BUFFER) * inside.sum()
            and unshared <= MOST_UNSHARED_IN_BUFFER * np.count_nonzero(~shared)
            and not (_is_round(first) and _is_round(second))
        ):
            return Relation.ROTATED_TILES if angle else Relation.TILES
    # Clips of one cloud share all the points of the voxels that both of them reach.
    _, rows, _ = np.intersect1d(
        keys_of(voxels_of(first_sample.xyz)),
        keys_of(voxels_of(second_sample.xyz)),
        return_indices=True,
    )
    are_clips = len(rows) > 0 and first_sample.shared[rows].mean() >= SHARED_IN_BUFFER
    return Relation.UNRELATED if are_clips else None


def _is_round(footprint: Footprint) -> bool:
    return False


def in_register(first: Footprint, second: Footprint) -> bool:
    """Whether the vegetation coincides better as it lies than when one file is shifted."""
    won, contested, blocks = register_scores(first, second)
    return won >= max(FEWEST_BLOCKS, BLOCKS_IN_REGISTER * contested, SMALLEST_COMMON_PART * blocks)


def register_scores(first: Footprint, second: Footprint) -> tuple[int, int, int]:
    step = max(first.layer_step, second.layer_step)
    voxels, others = sorted(
        (part.vegetation[part.vegetation[:, 2] % step == 0] for part in (first, second)), key=len
    )
    if not len(voxels):
        return 0, 0, 0
    keys, other_keys = keys_of(voxels), keys_of(others)
    _, rows, block = np.unique(keys_of(voxels // BLOCK), return_index=True, return_inverse=True)
    along_x, along_y = SHIFT * KEY_STEPS[:2]
    matches = np.array(
        [
            np.bincount(block, _are_among(keys + shift, other_keys))
            for shift in (0, along_x, -along_x, along_y, -along_y)
        ]
    )
    won, contested = matches[0] > matches[1:].max(axis=0), matches.any(axis=0)
    if won.any():
        # Trees that were each moved to the origin coincide in their stems, and nowhere else.
        xy = voxels[rows, :2] * VOXEL
        contested &= np.linalg.norm(xy - np.median(xy[won], axis=0), axis=1) > STEM_REACH
    return int((won & contested).sum()), int(contested.sum()), len(rows)


def _are_among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys
