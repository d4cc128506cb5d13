"""Find banks: ground too steep for the lowest points of columns to describe.

A bank is a wide, flat face that leans back, rises from the ground and has no lower ground behind
it. A wall does not lean, and the ground behind a trunk, log or shrub is as low as that before it.
The limits are chosen by that reasoning and checked on constructed scenes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from silvapoint.terrain.cells import Cells
from silvapoint.terrain.planes import BATCH
from silvapoint_models.parallel import core_count

# Lengths are in metres.
LEAST_STEP, GREATEST_STEP = 0.3, 2.0  # from a column's lowest point to its neighbour's
WIDEST_BREAK = 0.3  # up a column
FACET_POINTS, FEWEST_FACET_POINTS = 20, 12  # before and after those on plants are left out
FITS = 3  # each without the points in front of the last
PLANT_OFFSET = 0.05  # in front of the face
GREATEST_ROUGHNESS = 0.045
LEAST_BREADTH = 0.15
GENTLEST, STEEPEST = np.radians(48), np.radians(84)
LINK_LENGTH, LINK_ANGLE = 0.45, np.radians(30)  # between facets of one face
LEAST_WIDTH, LEAST_HEIGHT = 1.5, 0.6
WIDER_THAN_TRUNKS = 4.0  # a face this wide needs no ground in sight above it
FOOT_GAP = 1.0  # from the face to the ground
BEHIND = 1.0  # where the ground behind a facet is looked up
LEVEL_MARGIN = 0.2  # by which that ground counts as higher or lower
MOST_LOWER, FEWEST_HIGHER = 0.1, 0.3  # shares of the facets with such ground behind them
BAND_PER_ROUGHNESS, BAND_LIMITS = 3, (0.05, 0.12)
FACET_REACH = 0.5
FACETS_TRIED = 3


@dataclass(frozen=True)
class Facets:
    """F small planes of any slope."""

    centre: np.ndarray  # (F, 3)
    normal: np.ndarray  # (F, 3) of unit length, pointing up
    band: np.ndarray  # (F,) metres from the plane within which points lie on it

    def __len__(self) -> int:
        return len(self.band)

    def __getitem__(self, rows: np.ndarray) -> Facets:
        return Facets(self.centre[rows], self.normal[rows], self.band[rows])

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.centre)

    def contain(self, xyz: np.ndarray) -> np.ndarray:
        """Which of ``xyz`` (N, 3) lie on one of the facets nearest to them."""
        _, nearest = self.tree.query(
            xyz, FACETS_TRIED, distance_upper_bound=FACET_REACH, workers=core_count()
        )
        is_on = np.zeros(len(xyz), bool)
        for facet in nearest.T:
            rows = np.flatnonzero(facet < len(self))
            near = self[facet[rows]]
            is_on[rows] |= np.abs(((xyz[rows] - near.centre) * near.normal).sum(axis=1)) < near.band
        return is_on


def join_facets(parts: list[Facets]) -> Facets:
    return Facets(
        np.concatenate([part.centre for part in parts]),
        np.concatenate([part.normal for part in parts]),
        np.concatenate([part.band for part in parts]),
    )


def _points_on_steps(cells: Cells) -> np.ndarray:
    """The lowest points (P, 3) of the cells between a column's floor and its neighbour's."""
    floor = cells.floor[:, 2]
    steps = np.where(cells.neighbours >= 0, floor[cells.neighbours] - floor[:, None], 0)
    step = np.where(steps < 2 * GREATEST_STEP, steps, 0).max(axis=1)
    ceiling = np.where(step > LEAST_STEP, floor + np.minimum(step, GREATEST_STEP), -np.inf)
    # A face is unbroken from the floor up, unlike the underside of a crown.
    breaks = np.cumsum(cells.clearance > WIDEST_BREAK)
    is_unbroken = breaks == breaks[cells.first][cells.column]
    reached = np.maximum.reduceat(np.where(is_unbroken, cells.top, -np.inf), cells.first)
    ceiling[reached < floor + LEAST_STEP / 2] = -np.inf
    is_on_step = is_unbroken & (cells.lowest[:, 2] < ceiling[cells.column])
    return cells.lowest[is_on_step].astype(np.float64)


def _steep_facets(places: np.ndarray, tree: KDTree) -> Facets:
    """Planes at those ``places`` (P, 3) whose neighbours in ``tree`` form a steep, flat face."""
    distance, near = tree.query(
        places, FACET_POINTS, distance_upper_bound=2 * FACET_REACH, workers=core_count()
    )
    has_company = np.isfinite(distance[:, FEWEST_FACET_POINTS - 1])
    places, kept = places[has_company], np.isfinite(distance[has_company])
    around = tree.data.take(near[has_company], axis=0, mode="clip") - places[:, None]
    for _ in range(FITS):
        count = kept.sum(axis=1)
        weights = (kept / count[:, None])[:, None]
        offsets = around - weights @ around
        variances, axes = np.linalg.eigh((offsets.mT * weights) @ offsets)
        normal = axes[:, :, 0] * np.where(axes[:, 2:, 0] < 0, -1, 1)
        in_front = (offsets @ normal[:, :, None])[:, :, 0]
        kept &= in_front < PLANT_OFFSET
    roughness, breadth = np.sqrt(np.maximum(variances[:, :2], 0)).T
    is_face = (
        (count >= FEWEST_FACET_POINTS)
        & (roughness < GREATEST_ROUGHNESS)
        & (breadth > LEAST_BREADTH)
        & (normal[:, 2] < np.cos(GENTLEST))
        & (np.abs(in_front[:, 0]) < PLANT_OFFSET)
    )
    band = np.clip(BAND_PER_ROUGHNESS * roughness, *BAND_LIMITS)
    return Facets(places - in_front[:, :1] * normal, normal, band)[is_face]


def _faces(points: np.ndarray) -> list[Facets]:
    """The large groups of steep facets at ``points`` (P, 3) that touch and face the same way."""
    if len(points) < FACET_POINTS:
        return []
    tree, batches = KDTree(points), np.split(points, range(BATCH, len(points), BATCH))
    facets = join_facets([_steep_facets(batch, tree) for batch in batches])
    pairs = facets.tree.query_pairs(LINK_LENGTH, output_type="ndarray")
    cosine = (facets.normal[pairs[:, 0]] * facets.normal[pairs[:, 1]]).sum(axis=1)
    pairs = pairs[np.abs(cosine) > np.cos(LINK_ANGLE)]
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(facets), len(facets)))
    face = connected_components(links, directed=False)[1]
    large = np.flatnonzero(np.bincount(face) >= FACET_POINTS)
    return [facets[face == number] for number in large]


def _is_bank(face: Facets, ground: KDTree, floor: np.ndarray, floor_in_plan: KDTree) -> bool:
    uphill = -face.normal[:, :2] / np.linalg.norm(face.normal[:, :2], axis=1, keepdims=True)
    east, north = np.linalg.eigh(uphill.T @ uphill)[1][:, 0]  # along the contour
    width = np.ptp(face.centre[:, 0] * east + face.centre[:, 1] * north)
    if (
        width < LEAST_WIDTH
        or np.ptp(face.centre[:, 2]) < LEAST_HEIGHT
        or np.median(face.normal[:, 2]) < np.cos(STEEPEST)
        or ground.query(face.centre)[0].min() > FOOT_GAP
    ):
        return False
    gap, nearest = floor_in_plan.query(face.centre[:, :2] + BEHIND * uphill)
    offset = floor[nearest] - face.centre
    is_behind = (gap < 2 * BEHIND) & ((offset[:, :2] * uphill).sum(axis=1) > BEHIND / 2)
    higher = np.mean(is_behind & (offset[:, 2] > LEVEL_MARGIN))
    lower = np.mean(is_behind & (offset[:, 2] < -LEVEL_MARGIN))
    return bool(lower < MOST_LOWER and (higher > FEWEST_HIGHER or width > WIDER_THAN_TRUNKS))


def find_banks(cells: Cells, samples: np.ndarray, smooth: np.ndarray) -> Facets | None:
    """The banks that rise from the ground ``samples`` (S, 3), if there are any.

    ``smooth`` (K, 3) are points of smooth floor that may be ground at the top of a bank.
    """
    points = _points_on_steps(cells)
    ground = KDTree(samples)
    # Most scans have no face near the ground, and then their crowns need not be searched.
    gap = ground.query(points, distance_upper_bound=2 * FOOT_GAP, workers=core_count())[0]
    if not _faces(points[np.isfinite(gap)]):
        return None
    floor = np.concatenate([samples, smooth])
    floor_in_plan = KDTree(floor[:, :2])
    banks = [face for face in _faces(points) if _is_bank(face, ground, floor, floor_in_plan)]
    return join_facets(banks) if banks else None
