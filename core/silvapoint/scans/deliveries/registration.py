"""Tell whether two files show the same vegetation at the same coordinates."""

from typing import NamedTuple

import numpy as np

from silvapoint.scans.deliveries.footprints import KEY_STEPS, VOXEL, Footprint, centres_of, keys_of
from silvapoint.terrain.boxes import beyond

SHIFT = 4  # voxels by which a file is moved to see how much coincides by chance
BLOCK = 4  # voxels along the side of the cubes in which that is compared
STEM_REACH = 0.75  # metres
FEWEST_BLOCKS = 15  # that coincide in files which are in register
MANY_BLOCKS = 300  # in an overlap, about a crown; of so many, some would coincide
# Of five placements, chance makes the unshifted one the best in a fifth of the blocks at most.
SHARE_BY_CHANCE = 0.2
# On eight real plots it was 0.41 to 0.87 for interleaved points, and under 0.18 between plots.
SHARE_IN_REGISTER = 0.3
SIGNIFICANT = 3.5  # standard deviations of a count that chance gives
SMALLEST_COMMON_PART = 0.01  # share of the blocks in the overlap


class Coincidence(NamedTuple):
    """Counts of the blocks of the smaller file."""

    in_overlap: int
    compared: int  # where any voxel coincides, shifted or not
    best_unshifted: int

    @property
    def in_register(self) -> bool:
        by_chance = SHARE_BY_CHANCE * self.compared
        return self.best_unshifted >= max(
            FEWEST_BLOCKS,
            by_chance + SIGNIFICANT * by_chance**0.5,
            SHARE_IN_REGISTER * self.compared,
            SMALLEST_COMMON_PART * self.in_overlap,
        )

    @property
    def out_of_register(self) -> bool:
        """Whether there is enough to tell, and no more coincides than by chance."""
        by_chance = SHARE_BY_CHANCE * self.compared
        return self.in_overlap >= MANY_BLOCKS and self.best_unshifted <= by_chance + FEWEST_BLOCKS


def coincidence(first: Footprint, second: Footprint) -> Coincidence:
    """Compare how the vegetation coincides as it lies, and with one file shifted four ways."""
    voxels, others = sorted([_in_overlap(first, second), _in_overlap(second, first)], key=len)
    if not len(voxels):
        return Coincidence(0, 0, 0)
    keys, other_keys = keys_of(voxels), keys_of(others)
    _, rows, block = np.unique(keys_of(voxels // BLOCK), return_index=True, return_inverse=True)
    along_x, along_y = SHIFT * KEY_STEPS[:2]
    unshifted, *shifted = (
        np.bincount(block, _are_among(keys + shift, other_keys))
        for shift in (0, along_x, -along_x, along_y, -along_y)
    )
    best_shifted = np.max(shifted, axis=0)
    best_unshifted, compared = unshifted > best_shifted, unshifted + best_shifted > 0
    if best_unshifted.any():
        # Trees that were each moved to the origin coincide in their stems, and nowhere else.
        xy = voxels[rows, :2] * VOXEL
        stem = np.median(xy[best_unshifted], axis=0)
        compared &= np.linalg.norm(xy - stem, axis=1) > STEM_REACH
    return Coincidence(len(rows), int(compared.sum()), int((best_unshifted & compared).sum()))


def _in_overlap(footprint: Footprint, other: Footprint) -> np.ndarray:
    """The voxels of vegetation in the layers that the ``other`` kept, within reach of its box."""
    voxels = footprint.vegetation
    near = beyond(centres_of(voxels), other.box) < (SHIFT + 1) * VOXEL
    return voxels[near & (voxels[:, 2] % other.layer_step == 0)]


def _are_among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys
