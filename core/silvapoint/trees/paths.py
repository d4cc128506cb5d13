"""Assign wood and foliage to stems by shortest paths in a nearest-neighbour graph.

The graph's nodes are the vegetation, thinned to cells. Dijkstra's algorithm runs from all sources
at once: the nodes on a stem, and the nodes of understorey just above the ground. Each node belongs
to the source that its shortest path starts from. Long edges and edges through foliage cost more,
so paths follow continuous wood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from silvapoint.labels import Component
from silvapoint.scans.thinning import Thinned, cells
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.point_index import UNASSIGNED, index_points
from silvapoint.trees.stems.tracks import RADIUS, assign_to_track, segment_lengths
from silvapoint_models.parallel import core_count, kernel

# All constants here were set by hand against simulated trees and plots.

# The graph. Edges between the nodes that represent coarser cells bridge the gaps in a scan.
WOOD_NODE_SIZE = 0.05  # metres
LEAF_NODE_SIZE = 0.16
NEIGHBOURS = 8
WOOD_BRIDGE_CELL_SIZE = 0.2  # metres; among wood alone
BRIDGE_CELL_SIZE = 0.6  # among all nodes
BRIDGE_NEIGHBOURS = 10
MAX_EDGE = 2.0  # metres
SINGLE_TREE_MAX_EDGE = 4.0

# The cost of an edge is its length in metres, times two factors.
DOUBLE_COST_LENGTH = 0.08  # metres; an edge this long costs twice as much per metre as a short one
LEAF_COST_FACTOR = 2  # for an edge between two nodes of foliage
MIN_EDGE = 1e-4  # metres added to each, so that cost rises strictly along a path

# The cost at which a source starts.
STEM_MARGIN = 0.02  # further metres round a stem within which nodes are on it
STEM_COST_PER_METRE = 0.5  # along the stem from its base
# Paths from thin stems cost more, or a sapling would get the crown that it reaches into.
THIN_STEM_COST = 0.05  # divided by the radius in metres
THIN_STEM_MIN_RADIUS = 0.01
# Paths from a stem's base cost more too, or it would get the shrubs round it.
BASE_COST = 9.0
BASE_COST_DROP_PER_METRE = 2.0
UNDERSTOREY_HEIGHT = 0.3  # metres; what is lower, and on no stem, grows from the ground
UNDERSTOREY_COST = 0.01
CANOPY_COST = 3.0

# In a stand, crowns reach in from trees whose stems were not scanned. So a crown has a limit.
MAX_CROWN_RADIUS = 2.5  # metres
MAX_CROWN_RADIUS_PER_DBH = 25

_FINITE_COST = 1e9  # above that of any path; keeps Dijkstra's algorithm off the infinite edges


@dataclass(frozen=True)
class ShortestPaths:
    """The shortest path to each of K nodes. Arrays are (K,), and -1 stands for none."""

    xyz: np.ndarray  # (K, 3)
    is_wood: np.ndarray
    stem: np.ndarray  # the index of the stem that the node belongs to
    predecessor: np.ndarray  # the next node towards the source; a source has none
    section: np.ndarray  # for a node on a stem, the row of the stem's track
    cost: np.ndarray  # of the path; infinite if there is none
    node_of_cell: np.ndarray  # (M,) for each of the scan's cells; ground has none


def _nodes(scan: Thinned) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes' ``xyz`` and ``is_wood``, with the wood first, and ``node_of_cell``."""
    wood_rows = np.flatnonzero(scan.component == Component.WOOD)
    leaf_rows = np.flatnonzero(scan.component == Component.LEAF)
    wood, wood_node = cells(scan.xyz.take(wood_rows, axis=0), WOOD_NODE_SIZE)
    leaves, leaf_node = cells(scan.xyz.take(leaf_rows, axis=0), LEAF_NODE_SIZE)
    node_of_cell = np.full(len(scan), -1, np.int32)
    node_of_cell[wood_rows] = wood_node
    node_of_cell[leaf_rows] = leaf_node + len(wood)
    xyz = np.concatenate([wood, leaves])
    return xyz, np.arange(len(xyz)) < len(wood), node_of_cell


def _nearest_neighbour_edges(
    xyz: np.ndarray, nodes: np.ndarray, count: int, max_edge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Both ends (E,) of the edges from each of ``nodes`` to the ``count`` nearest among them."""
    positions = xyz.take(nodes, axis=0)
    ranks = np.arange(count) + 2  # the first is the node itself
    neighbours = KDTree(positions, balanced_tree=False).query(
        positions, ranks, distance_upper_bound=max_edge, workers=core_count()
    )[1]
    found = neighbours < len(positions)
    return nodes.repeat(found.sum(axis=1)), nodes[neighbours[found]]


def _first_in_each_cell(xyz: np.ndarray, nodes: np.ndarray, cell_size: float) -> np.ndarray:
    """One of ``nodes`` per cell. Wood comes first, so it represents any cell that has some."""
    cell = cells(xyz[nodes], cell_size)[1]
    return nodes[np.unique(cell, return_index=True)[1]]


def _graph(xyz: np.ndarray, is_wood: np.ndarray, sources: np.ndarray, max_edge: float) -> csr_array:
    """The symmetric adjacency matrix (K + 1, K + 1). The last node is the root of ``sources``."""
    nodes = np.arange(len(xyz), dtype=np.int32)
    root = len(xyz)
    wood_bridges = _first_in_each_cell(xyz, nodes[is_wood], WOOD_BRIDGE_CELL_SIZE)
    bridges = _first_in_each_cell(xyz, nodes, BRIDGE_CELL_SIZE)
    edges = [
        _nearest_neighbour_edges(xyz, nodes, NEIGHBOURS, max_edge),
        _nearest_neighbour_edges(xyz, wood_bridges, BRIDGE_NEIGHBOURS, max_edge),
        _nearest_neighbour_edges(xyz, bridges, BRIDGE_NEIGHBOURS, max_edge),
        (np.full(len(sources), root, np.int32), sources.astype(np.int32)),
    ]
    tails, heads = map(np.concatenate, zip(*edges, strict=True))
    directed = csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(root + 1, root + 1))
    return directed + directed.T


@kernel
def _edge_costs(
    xyz: np.ndarray,
    is_wood: np.ndarray,
    source_cost: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """The cost of each edge of a CSR matrix. A source can be reached from the root alone."""
    root = len(xyz)
    costs = np.full(len(indices), np.inf)
    for node in range(root + 1):
        for edge in range(indptr[node], indptr[node + 1]):
            other = indices[edge]
            if node == root:
                costs[edge] = source_cost[other]
            elif other < root and source_cost[other] == np.inf:
                x, y = xyz[node, 0] - xyz[other, 0], xyz[node, 1] - xyz[other, 1]
                z = xyz[node, 2] - xyz[other, 2]
                length = MIN_EDGE + np.sqrt(x * x + y * y + z**2)
                leaf_ends = 2 - int(is_wood[node]) - int(is_wood[other])
                cost_in_wood = length * (1 + length / DOUBLE_COST_LENGTH)
                costs[edge] = cost_in_wood * (1 + (LEAF_COST_FACTOR - 1) * leaf_ends / 2)
    return costs


@kernel
def _propagate_stems(
    stem: np.ndarray,
    predecessor: np.ndarray,
    by_cost: np.ndarray,
    xyz: np.ndarray,
    max_crown_radius: np.ndarray,
) -> None:
    """Give each node its predecessor's ``stem``, unless it is too far in plan from its source."""
    source_of = np.arange(len(stem))
    for node in by_cost:
        previous = predecessor[node]
        if previous >= 0 and stem[previous] >= 0:
            source = source_of[previous]
            source_of[node] = source
            distance = np.hypot(xyz[node, 0] - xyz[source, 0], xyz[node, 1] - xyz[source, 1])
            stem[node] = stem[previous] if distance < max_crown_radius[stem[previous]] else -1


def _section_costs(stem: Stem, has_understorey: bool) -> np.ndarray:
    """The cost (S,) at which paths start from each section of a stem."""
    from_base = np.append(0, np.cumsum(segment_lengths(stem.track)))
    radius = np.maximum(stem.track[:, RADIUS], THIN_STEM_MIN_RADIUS)
    cost = from_base * STEM_COST_PER_METRE + THIN_STEM_COST / radius
    if has_understorey:
        cost += np.maximum(BASE_COST - BASE_COST_DROP_PER_METRE * from_base, 0)
    return cost


def _sources_on_stems(
    xyz: np.ndarray, stems: list[Stem], has_understorey: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's stem, section and cost as a source (K,); -1, -1 and infinity off the stems."""
    nodes = index_points(xyz)
    # The sections of all stems are numbered in one sequence.
    first_sections = np.cumsum([0, *(len(stem.track) for stem in stems)])
    for stem, first_section in zip(stems, first_sections, strict=False):
        assign_to_track(nodes, stem.track, first_section, STEM_MARGIN)
    number = np.empty(len(xyz), np.int64)
    number[nodes.source_row] = nodes.section
    stem_index = np.searchsorted(first_sections, number, "right") - 1
    section = np.where(number == UNASSIGNED, -1, number - first_sections[stem_index])
    costs = [_section_costs(stem, has_understorey) for stem in stems]
    return stem_index, section, np.concatenate([*costs, [np.inf]])[number]  # UNASSIGNED is last


def find_shortest_paths(
    scan: Thinned, stems: list[Stem], canopy_height: float = np.inf
) -> ShortestPaths:
    """The shortest path to each node from one of ``stems``, or from the ground for understorey.

    Whatever is above ``canopy_height`` metres counts as being on one more stem, after the last.
    """
    xyz, is_wood, node_of_cell = _nodes(scan)
    stem, section, source_cost = _sources_on_stems(xyz, stems, scan.height is not None)
    if scan.height is not None:
        low = node_of_cell[(scan.height < UNDERSTOREY_HEIGHT) & (node_of_cell >= 0)]
        source_cost[low[stem[low] < 0]] = UNDERSTOREY_COST
        high = node_of_cell[(scan.height > canopy_height) & (node_of_cell >= 0)]
        canopy = high[stem[high] < 0]
        stem[canopy] = len(stems)
        source_cost[canopy] = CANOPY_COST
    is_source = np.isfinite(source_cost)
    is_single_tree = len(stems) == 1 and scan.height is None

    max_edge = SINGLE_TREE_MAX_EDGE if is_single_tree else MAX_EDGE
    graph = _graph(xyz, is_wood, np.flatnonzero(is_source), max_edge)
    graph.data = _edge_costs(xyz, is_wood, source_cost, graph.indptr, graph.indices)
    root = len(xyz)
    cost, predecessor = dijkstra(graph, indices=root, return_predecessors=True, limit=_FINITE_COST)
    cost = cost[:root]
    predecessor = np.where(is_source, -1, np.maximum(predecessor[:root], -1)).astype(np.int64)

    max_crown_radius = np.full(len(stems) + 1, np.inf)
    if not is_single_tree:
        dbh = np.array([found.diameter for found in stems])
        max_crown_radius[: len(stems)] = MAX_CROWN_RADIUS + MAX_CROWN_RADIUS_PER_DBH * dbh
    _propagate_stems(stem, predecessor, np.argsort(cost, kind="stable"), xyz, max_crown_radius)
    return ShortestPaths(xyz, is_wood, stem, predecessor, section, cost, node_of_cell)
