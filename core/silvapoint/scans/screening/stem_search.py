"""Find bare stems along the z axis of a coarse overview, with no ground and no labels.

The overview is cut into slices. A stem is a straight stack of compact pieces of like size, each
of which touches nothing else in its slice. This is evidence about the scan as a whole, and no
inventory: stems hidden by branches are missed. Lengths are metres. Constants marked "fitted"
were chosen on real scans of the test data, upright and turned.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from silvapoint.scans.screening.clusters import centroids, linked_clusters

SLICE = 0.48  # three voxels
CELL = 0.32  # two voxels; occupied cells that touch are one piece
FEWEST_VOXELS = 3  # in a piece, as the thinnest pole has
LARGEST_RADIUS = 2.0  # enough for a stem of 1.2 m that is given in feet
LARGEST_SHIFT = 0.25  # between slices, which allows a lean of over 25°
RADIUS_TOLERANCE = 0.08  # between slices, on top of the ratio below; half a voxel
RADIUS_RATIO = 1.3
EVEN_RADIUS = 0.025  # change between slices that bark seldom exceeds; fitted
FEWEST_SLICES = 5  # fitted
SLENDERNESS = 4.0  # least length over diameter, which rules out strips of ground; fitted

LARGEST_STEM_SHARE = 0.7  # of the surface; with more there are no crowns, as among logs
NARROWEST_CROWN = 4.0  # stem diameters; a narrow crown can itself look like a stem

MOST_VOXELS = 2_000_000  # that are searched: some 80 by 80 m of dense forest
LONGEST_REACH = 250.0  # from the middle of the scan, which bounds the size of grids


@dataclass(frozen=True)
class Stems:
    """S bare lengths of stem. One tree may give several."""

    middle: np.ndarray  # (S, 3)
    length: np.ndarray  # (S,) along z
    diameter: np.ndarray  # (S,) too small where only one side was seen
    surface: np.ndarray  # (S,) occupied 2 cm voxels
    taper: np.ndarray  # (S,) correlation of surface with z, negated: 1 if it thins upwards
    even_length: np.ndarray  # (S,) over which the radius hardly changes, unlike a leafy top's

    def __len__(self) -> int:
        return len(self.length)

    def mirrored(self, height: float) -> Stems:
        """The stems of the same scan with ``height - z`` for z."""
        return replace(self, middle=self.middle * [1, 1, -1] + [0, 0, height], taper=-self.taper)


def find_stems(xyz: np.ndarray, counts: np.ndarray) -> Stems:
    """The stems among 16 cm voxels ``xyz`` (C, 3) with ``counts`` (C,) of 2 cm voxels."""
    piece = _pieces(xyz)
    centre = centroids(xyz, piece)
    voxels = np.bincount(piece)
    squared = sum((xyz[:, axis] - centre[piece, axis]) ** 2 for axis in (0, 1))
    radius = np.sqrt(np.bincount(piece, squared) / voxels)
    compact = (voxels >= FEWEST_VOXELS) & (radius <= LARGEST_RADIUS)
    centre, radius = centre[compact], radius[compact]
    below, above = _stacked_pairs(centre, radius)
    stack = linked_clusters(len(centre), below, above)
    slices = np.bincount(stack)
    mean_diameter = 2 * np.bincount(stack, radius) / slices
    # Branch stubs only ever widen a piece, so the lower quartile is nearer to the bark.
    lower_quartile = np.cumsum(slices) - slices + slices // 4
    diameter = 2 * radius[np.lexsort((radius, stack))[lower_quartile]]
    surface = np.bincount(piece, counts)[compact]
    length = slices * SLICE
    even = abs(radius[above] - radius[below]) <= EVEN_RADIUS
    stem = (slices >= FEWEST_SLICES) & (length >= SLENDERNESS * mean_diameter)
    return Stems(
        middle=centroids(centre, stack)[stem],
        length=length[stem],
        diameter=diameter[stem],
        surface=np.bincount(stack, surface)[stem],
        taper=-_correlation(centre[:, 2], np.log(surface), stack)[stem],
        even_length=SLICE * np.bincount(stack[below], even, len(slices))[stem],
    )


def _correlation(first: np.ndarray, second: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Pearson's correlation (G,) of two variables (N,) in each ``group`` (N,); 0 if constant."""
    both = np.column_stack([first, second])
    first, second = (both - centroids(both, group)[group]).T
    spread = np.sqrt(np.bincount(group, first**2) * np.bincount(group, second**2))
    return np.asarray(np.bincount(group, first * second) / np.maximum(spread, 1e-9))


def _pieces(xyz: np.ndarray) -> np.ndarray:
    """The connected piece (C,) of its slice that each voxel belongs to."""
    index = np.floor(xyz / np.array([CELL, CELL, SLICE], np.float32)).astype(np.int64)
    # The spare row and column keep the neighbours of a cell at the edge from wrapping round.
    width, depth = index[:, 0].max() + 2, index[:, 1].max() + 2
    keys, cell = np.unique(
        (index[:, 2] * depth + index[:, 1]) * width + index[:, 0], return_inverse=True
    )
    first, second = [], []
    for step in (1, width - 1, width, width + 1):
        place = np.minimum(np.searchsorted(keys, keys + step), len(keys) - 1)
        touching = np.flatnonzero(keys[place] == keys + step)
        first.append(touching)
        second.append(place[touching])
    return linked_clusters(len(keys), np.concatenate(first), np.concatenate(second))[cell]


def _stacked_pairs(centre: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper (L,) of like pieces that stand on each other, of P with ``centre`` (P, 3)."""
    # With slices a unit apart, the search below can only reach into the next one.
    place = np.column_stack([centre[:, :2], np.floor(centre[:, 2] / SLICE)])
    one_up = place + np.array([0, 0, 1])
    shift, above = KDTree(place).query(one_up, distance_upper_bound=LARGEST_SHIFT)
    below = np.flatnonzero(np.isfinite(shift))
    above = above[below]
    thinner, thicker = np.sort([radius[below], radius[above]], axis=0)
    alike = thicker <= RADIUS_RATIO * thinner + RADIUS_TOLERANCE
    return below[alike], above[alike]


def central_part(xyz: np.ndarray) -> np.ndarray:
    """The rows of ``xyz`` (C, D) in a cube about the median, if all would be too many or wide."""
    centre = np.median(xyz[:: max(len(xyz) // 1000, 1)], axis=0)
    distance = np.zeros(len(xyz), np.float32)
    for axis, middle in enumerate(centre):
        np.maximum(distance, abs(xyz[:, axis] - middle), out=distance)
    reach = LONGEST_REACH
    if len(xyz) > MOST_VOXELS:
        reach = min(reach, float(np.partition(distance, MOST_VOXELS)[MOST_VOXELS]))
    return np.flatnonzero(distance <= max(reach, float(distance.min())))
