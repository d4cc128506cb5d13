"""Extract a tree's skeleton from its shortest paths, and fit cylinders along it.

The shortest paths from the stem form a spanning tree of the graph's nodes. It is decomposed into
heavy paths, each of which always follows the child with the largest subtree. These are traced as
branches, largest first. A branch absorbs the nodes and points round it, so that paths which run
side by side on one limb become one branch.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.trees.paths import ShortestPaths
from silvapoint.trees.stems.cylinder_fit import fit_cylinder
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.point_index import (
    UNASSIGNED,
    PointIndex,
    assign_to_segment,
    index_points,
)
from silvapoint.trees.stems.sections import (
    Section,
    bark_margin,
    is_valid_fit,
    section_spacing,
    unfitted,
)
from silvapoint.trees.stems.tracks import RADIUS, assign_to_track, stack_rows, track_row
from silvapoint.trees.stems.vectors import dot, norm, normalised
from silvapoint_models.parallel import kernel

# All constants here were set by hand against simulated trees.

# Which paths become branches.
MIN_WOOD_NODES = 3  # a path with fewer runs through foliage, and gets no fits
MIN_WOOD_LENGTH = 0.12  # metres
MIN_FOLIAGE_LENGTH = 0.35
MIN_LENGTH_PER_PARENT_RADIUS = 0.3  # on top of those

# The first estimate of a branch's radius gives it the share of the stem's cross-section that it
# has of the tree's nodes.
REFERENCE_STEM_FRACTION = 0.25  # how far up the stem's sections that cross-section is taken
INITIAL_MAX_PARENT_RATIO = 0.8
INITIAL_MIN_RADIUS = 0.01  # metres
# The widest fit that is accepted, by the radius of the parent and of any earlier fit on the branch.
MAX_PARENT_RATIO = 1.1
PARENT_TOLERANCE = 0.005  # metres
MAX_EARLIER_RATIO = 1.6
EARLIER_TOLERANCE = 0.01  # metres

# Stepping along a path.
SMOOTHING_NODES = 2  # on each side, in a triangular moving average
TWIG_RADIUS = 0.02  # metres; thinner wood has the next spacing
TWIG_SPACING = 0.25  # metres
MAX_LAST_STEP = 1.4  # steps; a shorter remainder is taken in one
NODE_MARGIN = 0.03  # further metres round a branch within which nodes belong to it

# After a failed fit, the estimates decay towards thin wood on the path. After several, or at a
# radius about that of a beam, fitting stops.
OFFSET_DECAY = 0.7
RADIUS_DECAY = 0.95
MIN_RADIUS = 0.005  # metres
MAX_FAILURES = 6  # in a row,
FAILURES_FACTOR_PER_RADIUS = 100  # times one plus this per metre of radius
MIN_FITTED_RADIUS = 0.008  # metres

# The fit at a predicted section, and the retries that are centred on the path itself.
HALF_LENGTH_PER_SPACING = 0.7
MIN_HALF_LENGTH = 0.15  # metres
CENTRE_STD = 0.012  # metres
CENTRE_STD_PER_RADIUS = 0.15
RELATIVE_STD = 0.2  # share of the radius
RETRY_RADIUS_RATIOS = (0.45, 1.0, 2.0)
RETRY_CENTRE_STD = 0.01
RETRY_CENTRE_STD_PER_RADIUS = 0.6
RETRY_RELATIVE_STD = 0.4
# Worse fits than this are mostly to tangles of twigs.
MAX_UNCERTAINTY = 0.25  # standard error plus scatter, over the radius
MIN_INLIER_SHARE = 0.6


@dataclass(frozen=True)
class Skeleton:
    """A rooted tree of S sections, in which a parent comes before its children."""

    sections: np.ndarray  # (S, 8), with the columns of a track
    parent: np.ndarray  # (S,); -1 for the stem's base
    stem_sections: int  # so many rows come first, and are the stem as it was tracked


@kernel
def _subtree_sizes(predecessor: np.ndarray, by_cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of nodes in each node's subtree, and its child with the most or -1."""
    size = np.ones(len(predecessor))
    heavy_child = np.full(len(predecessor), -1)
    for node in by_cost[::-1]:
        parent = predecessor[node]
        if parent >= 0:
            size[parent] += size[node]
            if heavy_child[parent] < 0 or size[node] > size[heavy_child[parent]]:
                heavy_child[parent] = node
    return size, heavy_child


@kernel
def _smoothed_polyline(xyz: np.ndarray, path: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed positions (P, 3) of the nodes of ``path``, and the arc length (P,) to each."""
    line = np.empty((len(path), 3))
    arc_length = np.zeros(len(path))
    for i in range(len(path)):
        half_window = min(SMOOTHING_NODES, i, len(path) - 1 - i)
        for k in range(3):
            total = total_weight = 0.0
            for shift in range(-half_window, half_window + 1):
                weight = half_window + 1 - abs(shift)
                total += weight * xyz[path[i + shift], k]
                total_weight += weight
            line[i, k] = total / total_weight
        if i > 0:
            arc_length[i] = arc_length[i - 1] + norm(line[i] - line[i - 1])
    return line, arc_length


@kernel
def _interpolate(line: np.ndarray, arc_length: np.ndarray, distance: float) -> np.ndarray:
    """The point (3,) at ``distance`` along a polyline, or its nearer end."""
    i = min(max(int(np.searchsorted(arc_length, distance)), 1), len(arc_length) - 1)
    share = (distance - arc_length[i - 1]) / (arc_length[i] - arc_length[i - 1] + 1e-9)
    return line[i - 1] + min(max(share, 0.0), 1.0) * (line[i] - line[i - 1])


@kernel
def _is_acceptable(section: Section, on_path: np.ndarray, max_radius: float) -> bool:
    """Whether a fit is clean, thin enough, and of the wood that the path runs on."""
    offset = on_path - section.centre
    from_axis = norm(offset - dot(offset, section.axis) * section.axis)
    return (
        is_valid_fit(section)
        and section.radius < max_radius
        and from_axis < section.radius + bark_margin(section.radius)
        and section.relative_error + section.scatter / section.radius < MAX_UNCERTAINTY
        and section.inlier_share > MIN_INLIER_SHARE
    )


@kernel
def _fit_section(
    points: PointIndex, predicted: Section, on_path: np.ndarray, try_all: bool, max_radius: float
) -> Section:
    """The best acceptable section at the point ``on_path`` (3,), or else ``predicted``.

    The first acceptable one is taken, unless ``try_all`` is set.
    """
    best = predicted
    for attempt in range(1 + len(RETRY_RADIUS_RATIOS)):
        if attempt == 0:
            initial = predicted
            centre_std = CENTRE_STD + CENTRE_STD_PER_RADIUS * predicted.radius
            relative_std = RELATIVE_STD
        else:
            radius = min(max_radius, predicted.radius * RETRY_RADIUS_RATIOS[attempt - 1])
            initial = unfitted(on_path, predicted.axis, radius)
            centre_std = RETRY_CENTRE_STD + RETRY_CENTRE_STD_PER_RADIUS * radius
            relative_std = RETRY_RELATIVE_STD
        spacing = section_spacing(initial.radius)
        half_length = max(HALF_LENGTH_PER_SPACING * spacing, MIN_HALF_LENGTH)
        section = fit_cylinder(points, initial, half_length, centre_std, relative_std)
        if section.support > best.support and _is_acceptable(section, on_path, max_radius):
            best = section
            if not try_all:
                break
    return best


@kernel
def _trace_branch(
    points: PointIndex,
    nodes: PointIndex,
    path: list[int],
    can_fit: bool,
    radius: float,
    sections: list[np.ndarray],
    parents: list[int],
) -> None:
    """Append the sections along ``path`` and their parents, and assign their points and nodes.

    The path's first node belongs to an earlier section. ``radius`` is a first estimate.
    """
    line, arc_length = _smoothed_polyline(nodes.xyz, path)
    parent = nodes.section[path[0]]
    first_section = len(sections)
    max_radius = MAX_PARENT_RATIO * sections[parent][RADIUS] + PARENT_TOLERANCE
    to_axis = np.zeros(3)  # from the path, which runs on the bark
    failures = 0
    is_lost = True
    distance = 0.0
    assigned_nodes = 1
    while distance < arc_length[-1]:
        step = section_spacing(radius) if radius > TWIG_RADIUS else TWIG_SPACING
        is_last = distance + MAX_LAST_STEP * step > arc_length[-1]
        distance = arc_length[-1] if is_last else distance + step
        on_path = _interpolate(line, arc_length, distance)
        ahead = _interpolate(line, arc_length, distance + step)
        axis = normalised(ahead - _interpolate(line, arc_length, distance - step))
        has_direction = norm(axis) > 0.5  # it is 1, or 0 where the path doubles back
        to_axis = to_axis - dot(to_axis, axis) * axis
        section = unfitted(on_path + to_axis, axis, radius)
        max_failures = MAX_FAILURES * (1 + FAILURES_FACTOR_PER_RADIUS * radius)
        if can_fit and has_direction and failures < max_failures:
            section = _fit_section(points, section, on_path, is_lost, max_radius)
        is_lost = not is_valid_fit(section)
        if is_lost:
            to_axis = OFFSET_DECAY * to_axis
            radius = max(RADIUS_DECAY * radius, MIN_RADIUS)
            failures += 1
        else:
            to_axis = section.centre - on_path
            radius = section.radius
            failures = 0
            max_radius = min(max_radius, MAX_EARLIER_RATIO * radius + EARLIER_TOLERANCE)
            can_fit = radius > MIN_FITTED_RADIUS
        # The section stays level with the point on the path, wherever along it the inliers were.
        centre = section.centre - dot(section.centre - on_path, section.axis) * section.axis
        row = track_row(section)
        for k in range(3):
            row[k] = centre[k]
        sections.append(row)
        parents.append(parent)
        parent = len(sections) - 1
        while assigned_nodes < len(path) and arc_length[assigned_nodes] <= distance:
            nodes.section[path[assigned_nodes]] = parent
            assigned_nodes += 1
    for number in range(first_section, len(sections)):
        start = line[0] if number == first_section else sections[number - 1][:3]
        end = sections[number][:3]
        reach = sections[number][RADIUS] + bark_margin(sections[number][RADIUS])
        assign_to_segment(points, start, end, reach, number)
        assign_to_segment(nodes, start, end, reach + NODE_MARGIN, number)


@kernel
def _trace_branches(
    points: PointIndex,
    nodes: PointIndex,
    is_wood: np.ndarray,
    predecessor: np.ndarray,
    heavy_child: np.ndarray,
    subtree_size: np.ndarray,
    by_size: np.ndarray,
    stem_track: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The sections (S, 8) of the stem and of all branches, and their parents (S,)."""
    sections = [row.copy() for row in stem_track]
    parents = list(range(-1, len(stem_track) - 1))
    stem_radius = stem_track[int(REFERENCE_STEM_FRACTION * len(stem_track)), RADIUS]
    node_count = float(len(by_size))
    for first_node in by_size:
        if nodes.section[first_node] != UNASSIGNED:
            continue
        path = [predecessor[first_node]]
        wood_nodes = 0
        length = 0.0
        node = first_node
        while node >= 0 and nodes.section[node] == UNASSIGNED:
            length += norm(nodes.xyz[node] - nodes.xyz[path[-1]])
            path.append(node)
            if is_wood[node]:
                wood_nodes += 1
            node = heavy_child[node]
        parent = nodes.section[path[0]]
        parent_radius = sections[parent][RADIUS]
        is_woody = wood_nodes >= MIN_WOOD_NODES
        min_length = MIN_WOOD_LENGTH if is_woody else MIN_FOLIAGE_LENGTH
        if length < min_length + MIN_LENGTH_PER_PARENT_RADIUS * parent_radius:
            for absorbed in path:
                nodes.section[absorbed] = parent
        else:
            radius = stem_radius * np.sqrt(subtree_size[first_node] / node_count)
            radius = max(min(INITIAL_MAX_PARENT_RATIO * parent_radius, radius), INITIAL_MIN_RADIUS)
            _trace_branch(points, nodes, path, is_woody, radius, sections, parents)
    return stack_rows(sections), np.array(parents)


def trace_skeleton(
    stem: Stem, wood: np.ndarray, paths: ShortestPaths, tree_nodes: np.ndarray
) -> Skeleton:
    """The skeleton of a tree, from its ``wood`` (N, 3) and its ascending nodes among ``paths``."""
    points = index_points(wood)
    assign_to_track(points, stem.track, 0, 0.0)

    # From here on, nodes are numbered by their rows in the index.
    nodes = index_points(paths.xyz[tree_nodes])
    graph_node = tree_nodes[nodes.source_row]
    nodes.section[:] = paths.section[graph_node]
    index_row = np.empty(len(tree_nodes), np.int64)
    index_row[nodes.source_row] = np.arange(len(tree_nodes))
    graph_predecessor = paths.predecessor[graph_node]
    renumbered = index_row[np.searchsorted(tree_nodes, graph_predecessor)]
    predecessor = np.where(graph_predecessor < 0, -1, renumbered)

    by_cost = np.argsort(paths.cost[graph_node], kind="stable")
    subtree_size, heavy_child = _subtree_sizes(predecessor, by_cost)
    by_size = np.argsort(-subtree_size, kind="stable")
    is_wood = paths.is_wood[graph_node]
    sections, parent = _trace_branches(
        points, nodes, is_wood, predecessor, heavy_child, subtree_size, by_size, stem.track
    )
    return Skeleton(sections, parent, len(stem.track))
