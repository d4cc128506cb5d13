"""Tell from their footprints what two files are to each other."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import shapely

from silvapoint.scans.deliveries.footprints import VOXEL, Footprint
from silvapoint.scans.deliveries.registration import coincidence
from silvapoint.scans.deliveries.seams import (
    WIDEST_OVERLAP,
    Seam,
    cut_directions,
    is_long_cut,
    seam_between,
    turned,
    turned_box,
)
from silvapoint.scans.deliveries.shared_points import SharedPoints, shared_points
from silvapoint.terrain.boxes import area, beyond, box_of, intersection, sides

FEWEST_POINTS = 5  # from which to judge whether points are shared
COPIED_SHARE = 0.99  # of a file's points
SHARED_IN_BUFFER = 0.9  # less than all, since tiles may have been cleaned of noise one by one
# Clips round neighbouring trees share points too, but differ in the corners of their boxes.
MOST_IN_CORNERS = 0.01  # share of the points in the overlap that lie outside one of the outlines
MOST_UNSHARED_IN_BUFFER = 0.2  # share of all the points that only one of the files has
SHARED_IN_CLIPS = 0.75  # of the points in voxels that both files reach
ROUND = 0.9  # share of the smallest circle round it that an outline fills; 0.64 for a square
CONFLICTING_OVERLAP = 0.2  # share of the smaller outline


class Kind(Enum):
    UNRELATED = auto()
    TILES = auto()  # cut from one cloud along straight lines, with or without buffers
    COPIES = auto()  # of the same points
    SUBSET = auto()  # the smaller has only points of the larger
    END_PIECE = auto()  # a subset that holds all points of the larger beyond some straight cuts
    SAME_PLACE = auto()  # in register, with different points
    CONFLICTING = auto()  # they show different things at the same coordinates


class Relation(NamedTuple):
    kind: Kind
    seam: Seam = Seam.NONE  # the evidence for tiles
    rotated: bool = False  # whether tiles were cut along other lines than x and y


def relation_of(first: Footprint, second: Footprint) -> Relation:
    smaller, larger = sorted((first, second), key=lambda footprint: footprint.header.count)
    differing = 0
    if area(intersection(first.box, second.box)) > 0:
        of_smaller, of_larger = shared_points(smaller, larger), shared_points(larger, smaller)
        if _is_contained(of_smaller):
            return _relation_of_subset(smaller, larger, of_larger)
        points = SharedPoints(*map(np.concatenate, zip(of_smaller, of_larger, strict=True)))
        if tiles := _buffered_tiles(first, second, points):
            return tiles
        if _are_clips(of_smaller) or _are_clips(of_larger):
            return Relation(Kind.UNRELATED)
        in_overlap = beyond(points.xyz, intersection(first.box, second.box)) < 0
        differing = int(np.count_nonzero(in_overlap & ~points.shared))
    if tiles := _abutting_tiles(first, second):
        return tiles
    if differing < FEWEST_POINTS:
        return Relation(Kind.UNRELATED)
    if coincidence(first, second).in_register:
        return Relation(Kind.SAME_PLACE)
    outlines = _polygon(first), _polygon(second)
    if shapely.intersection(*outlines).area > CONFLICTING_OVERLAP * shapely.area(outlines).min():
        return Relation(Kind.CONFLICTING)
    return Relation(Kind.UNRELATED)


def _is_contained(points: SharedPoints) -> bool:
    return len(points.shared) > 0 and points.shared.mean() >= COPIED_SHARE


def _are_clips(points: SharedPoints) -> bool:
    """Whether files have the same points wherever both have any, as clips of one cloud do."""
    return bool(points.shared.sum() > SHARED_IN_CLIPS * points.in_common_voxel.sum())


def _relation_of_subset(smaller: Footprint, larger: Footprint, of_larger: SharedPoints) -> Relation:
    unflagged = intersection(smaller.unflagged_box, larger.unflagged_box)
    if sides(unflagged).min() < VOXEL < sides(smaller.box).min():
        return Relation(Kind.TILES, Seam.BUFFER)
    if _is_contained(of_larger) and (np.abs(smaller.box - larger.box) < VOXEL).all():
        return Relation(Kind.COPIES)
    for angle in cut_directions(smaller, larger):
        box = turned_box(smaller, angle)
        within = of_larger.shared[_inside(turned(of_larger.xyz, angle), box, angle)]
        shares_a_side = (np.abs(box - turned_box(larger, angle)) < VOXEL).any()
        if shares_a_side and within.sum() >= COPIED_SHARE * len(within):
            return Relation(Kind.END_PIECE, Seam.BUFFER, angle != 0)
    return Relation(Kind.SUBSET)


def _buffered_tiles(first: Footprint, second: Footprint, points: SharedPoints) -> Relation | None:
    """Tiles with buffers hold the same points throughout the overlap of their boxes."""
    if points.shared.sum() < FEWEST_POINTS or (_is_round(first) and _is_round(second)):
        return None
    common_outline = shapely.intersection(_polygon(first), _polygon(second)).buffer(VOXEL)
    in_one_only = ~points.shared & ~shapely.contains_xy(common_outline, *points.xyz[:, :2].T)
    for angle in cut_directions(first, second):
        xy = turned(points.xyz, angle)
        overlap = intersection(turned_box(first, angle), turned_box(second, angle))
        inside = _inside(xy, overlap, angle)
        unshared = np.count_nonzero(inside & ~points.shared)
        if (
            inside.sum() >= FEWEST_POINTS
            and unshared <= (1 - SHARED_IN_BUFFER) * inside.sum()
            and np.count_nonzero(inside & in_one_only) <= MOST_IN_CORNERS * inside.sum()
            and unshared <= MOST_UNSHARED_IN_BUFFER * np.count_nonzero(~points.shared)
        ):
            is_long = is_long_cut(sides(box_of(xy[points.shared])).max(), first, second)
            return Relation(Kind.TILES, Seam.BUFFER if is_long else Seam.WEAK, angle != 0)
    return None


def _abutting_tiles(first: Footprint, second: Footprint) -> Relation | None:
    rotated = bool(sides(intersection(first.box, second.box)).min() > WIDEST_OVERLAP)
    angles = cut_directions(first, second) if rotated else [0.0]
    seam = max(seam_between(first, second, angle) for angle in angles)
    return None if seam is Seam.NONE else Relation(Kind.TILES, seam, rotated)


def _inside(xy: np.ndarray, box: np.ndarray, angle: float) -> np.ndarray:
    """Which points are surely in a box. One that is turned is only as exact as the voxels."""
    return beyond(xy, box) < (-VOXEL if angle else 0)


def _polygon(footprint: Footprint) -> shapely.Geometry:
    return shapely.convex_hull(shapely.multipoints(footprint.outline))


def _is_round(footprint: Footprint) -> bool:
    outline = _polygon(footprint)
    return bool(outline.area > ROUND * np.pi * shapely.minimum_bounding_radius(outline) ** 2)
