"""Boxes on the map: west, south, east and north, in metres."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import shapely

# Tiles side by side lose next to nothing when cut across one axis, and much across the other.
# If the two losses are within this ratio, the tiles lie diagonally and are cut across both.
DIAGONAL_RATIO = 3.0


def beyond(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Metres (N,) that points lie outside a ``box``; negative within it."""
    return np.maximum(box[..., :2] - xyz[..., :2], xyz[..., :2] - box[..., 2:]).max(axis=-1)


def box_of(xyz: np.ndarray) -> np.ndarray:
    """The box (4,) of points (N, 2 or more). Without points it is inside out, and holds nothing."""
    x, y = xyz[:, 0], xyz[:, 1]
    west, south = x.min(initial=np.inf), y.min(initial=np.inf)
    return np.array([west, south, x.max(initial=-np.inf), y.max(initial=-np.inf)])


def union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest box (4,) that holds both."""
    return np.concatenate([np.minimum(first[:2], second[:2]), np.maximum(first[2:], second[2:])])


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The box (4,) that lies in both. It is inside out where there is a gap between them."""
    return np.concatenate([np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])])


def sides(box: np.ndarray) -> np.ndarray:
    """The lengths (2,) of a box along x and y; negative where it is inside out."""
    return box[2:] - box[:2]


def area(box: np.ndarray) -> float:
    """Square metres; zero for a box that is inside out."""
    west, south, east, north = box.tolist()
    return max(east - west, 0.0) * max(north - south, 0.0)


def intersection_over_union(first: np.ndarray, second: np.ndarray) -> float:
    shared = area(intersection(first, second))
    return shared / (area(first) + area(second) - shared) if shared else 0.0


def pairs_within(boxes: np.ndarray, gap: float) -> list[tuple[int, int]]:
    """The rows, lower first, of ``boxes`` (F, 4) that overlap or are at most ``gap`` apart."""
    import shapely

    grown = shapely.box(*(boxes + np.array([-gap, -gap, gap, gap]) / 2).T)
    first, second = shapely.STRtree(grown).query(grown).tolist()
    return sorted((i, j) for i, j in zip(first, second, strict=True) if i < j)


def without_buffers(boxes: np.ndarray) -> np.ndarray:
    """The ``boxes`` (F, 4) of tiles, cut back to the middle of their overlaps."""
    cores = boxes.astype(float)
    # Tiles that are side by side come first. That leaves nothing to cut between those that share
    # a corner, or that reach each other across a third.
    pairs = pairs_within(boxes, 0)
    pairs.sort(key=lambda pair: -intersection_over_union(boxes[pair[0]], boxes[pair[1]]))
    for i, j in pairs:
        if area(intersection(cores[i], cores[j])) > 0:
            cuts = [_cut_midway(boxes[i], boxes[j], axis) for axis in (0, 1)]
            least_lost = min(lost for lost, _, _ in cuts)
            for lost, first, second in cuts:
                if lost <= max(least_lost, DIAGONAL_RATIO * least_lost):
                    cores[i] = intersection(cores[i], first)
                    cores[j] = intersection(cores[j], second)
    return cores


def _cut_midway(
    first: np.ndarray, second: np.ndarray, axis: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """The area that neither box covers any more once they are cut across ``axis``, and both."""
    shared = intersection(first, second)
    middle = (shared[axis] + shared[axis + 2]) / 2
    first_cut, second_cut = first.copy(), second.copy()
    if first[axis] + first[axis + 2] <= second[axis] + second[axis + 2]:
        first_cut[axis + 2] = second_cut[axis] = middle
    else:
        first_cut[axis] = second_cut[axis + 2] = middle
    covered = area(first) + area(second) - area(shared)
    return covered - area(first_cut) - area(second_cut), first_cut, second_cut


def area_covered(boxes: np.ndarray, gap: float) -> shapely.Geometry:
    """The union of ``boxes`` (F, 4), with gaps of up to ``gap`` metres closed."""
    import shapely

    grown = shapely.box(*(boxes + np.array([-gap, -gap, gap, gap]) / 2).T)
    return shapely.union_all(grown).buffer(-gap / 2, join_style="mitre")
