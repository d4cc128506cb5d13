"""Give each cell of a plot its fuel class, by rules on top of the labels of wood and leaf.

Stems are the cells on tracked stems. Other vegetation is canopy if its shortest path starts from a
tree, and understorey if it starts from the ground. Within the understorey, wood on a tracked log is
debris, coarse or fine by its diameter, and so is other wood that lies rather than stands.
"""

from dataclasses import dataclass

import numpy as np

from silvapoint.fuel.logs import assign_to_bark, find_logs
from silvapoint.labels import COARSE_DIAMETER, Component, Fuel
from silvapoint.progress import Progress, silent
from silvapoint.scans.thinning import Thinned, cells, clumps
from silvapoint.trees.paths import find_shortest_paths
from silvapoint.trees.stems.detection import Stem
from silvapoint.trees.stems.point_index import index_points
from silvapoint.trees.stems.tracks import RADIUS

# These were set by hand against simulated plots. All lengths are in metres.
CANOPY_HEIGHT = 4.0  # all above belongs to trees
CANOPY_OVERLAP = 0.3  # of the canopy, that is kept in the graph for paths to start from
MAX_UNCONNECTED_SHRUB_HEIGHT = 2.0  # vegetation without any path is understorey up to here
MIN_TREE_DBH = 0.04  # a thinner stem is a shrub's, unless it reaches the canopy
MAX_LOG_HEIGHT = 2.5
MIN_HEIGHT_ON_STEM = 0.02  # for a cell that is not labelled wood; lower ones are the soil round it
MIN_HEIGHT_ON_LOG = 0.03  # likewise, for a cell that is labelled ground
# Pieces of thin wood, and which of them lie.
PIECE_CELL_SIZE = 0.06
PIECE_GAP = 0.13
ALWAYS_LYING_HEIGHT = 0.12
MAX_LYING_HEIGHT = 0.8
MAX_LYING_HEIGHT_PER_LENGTH = 0.5

# Only the points in columns near a track are indexed, which is faster.
_COLUMN_SIZE = 0.5
_TRACK_MARGIN = 0.2


@dataclass(frozen=True)
class Classes:
    """The ``fuel`` (M,) of each cell, and the tracks (S, 8) of the wood that could be measured."""

    fuel: np.ndarray
    stems: list[np.ndarray]
    logs: list[np.ndarray]


def _rows_near(xyz: np.ndarray, tracks: list[np.ndarray]) -> np.ndarray:
    """The rows of ``xyz`` (N, 3) in the columns that the bounding box of any track touches."""
    column_x, column_y = (xyz[:, :2] / _COLUMN_SIZE).astype(np.int32).T
    is_near = np.zeros((column_x.max() + 1, column_y.max() + 1), bool)
    for track in tracks:
        reach = track[:, RADIUS].max() + _TRACK_MARGIN
        corners = [track[:, :2].min(axis=0) - reach, track[:, :2].max(axis=0) + reach]
        (west, south), (east, north) = (np.maximum(corners, 0) / _COLUMN_SIZE).astype(int)
        is_near[west : east + 1, south : north + 1] = True
    return np.flatnonzero(is_near[column_x, column_y])


def _track_radius_at(xyz: np.ndarray, tracks: list[np.ndarray]) -> np.ndarray:
    """The radius (N,) of the track that each of ``xyz`` (N, 3) is on, or 0."""
    radius = np.zeros(len(xyz), np.float32)
    if not tracks or not len(xyz):
        return radius
    rows = _rows_near(xyz, tracks)
    points = index_points(xyz.take(rows, axis=0))
    first_section = 0
    for track in tracks:
        assign_to_bark(points, track, first_section)
        first_section += len(track)
    section_radius = np.append(np.concatenate(tracks)[:, RADIUS], 0)  # UNASSIGNED picks the 0
    radius[rows[points.source_row]] = section_radius[points.section]
    return radius


def _is_lying(xyz: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Which thin wood (N,) is in a connected piece that lies, unlike that of a shrub."""
    centroids, cell = cells(xyz, PIECE_CELL_SIZE)
    piece = clumps(centroids, PIECE_GAP)[cell]
    top = np.zeros(piece.max(initial=0) + 1)
    np.maximum.at(top, piece, height)
    count = np.maximum(np.bincount(piece), 1)
    variance_in_plan = sum(
        np.bincount(piece, values**2) / count - (np.bincount(piece, values) / count) ** 2
        for values in xyz[:, :2].T
    )
    length = np.sqrt(12 * np.maximum(variance_in_plan, 0))  # of a uniform rod with that variance
    is_flat = (top < MAX_LYING_HEIGHT_PER_LENGTH * length) & (top < MAX_LYING_HEIGHT)
    return (is_flat | (top < ALWAYS_LYING_HEIGHT))[piece]


def _belongs_to_tree(scan: Thinned, height: np.ndarray, stems: list[Stem]) -> np.ndarray:
    """Which cells (M,) of vegetation are part of a tree, and not of the understorey."""
    of_tree = height > MAX_UNCONNECTED_SHRUB_HEIGHT
    is_low = height < CANOPY_HEIGHT + CANOPY_OVERLAP
    low = np.flatnonzero(is_low & (scan.component != Component.GROUND))
    if len(low):
        paths = find_shortest_paths(scan[low], stems, CANOPY_HEIGHT)
        has_path = np.isfinite(paths.cost)[paths.node_of_cell]
        of_tree[low[has_path]] = paths.stem[paths.node_of_cell[has_path]] >= 0
    return of_tree


def _is_tree(stem: Stem) -> bool:
    return bool(stem.diameter > MIN_TREE_DBH or np.ptp(stem.xyz[:, 2]) > CANOPY_HEIGHT)


def classify(scan: Thinned, stems: list[Stem], progress: Progress = silent) -> Classes:
    """``scan`` must have heights."""
    height = scan.height
    assert height is not None
    is_wood = scan.component == Component.WOOD
    is_ground = scan.component == Component.GROUND
    stems = [stem for stem in stems if _is_tree(stem)]
    stem_tracks = [stem.track for stem in stems]
    on_stem = _track_radius_at(scan.xyz, stem_tracks) > 0
    on_stem &= is_wood | (height > MIN_HEIGHT_ON_STEM)

    progress(0, "Telling trees from understorey")
    of_tree = _belongs_to_tree(scan, height, stems)
    fuel = np.full(len(scan), Fuel.SURFACE_FOLIAGE, np.int8)
    fuel[is_wood] = Fuel.SHRUB_WOOD
    fuel[of_tree] = Fuel.CANOPY_FOLIAGE
    fuel[of_tree & is_wood] = Fuel.BRANCH
    fuel[is_ground] = Fuel.GROUND

    progress(0.5, "Finding the logs")
    low = np.flatnonzero((height < MAX_LOG_HEIGHT) & ~on_stem)
    is_shrub_wood = fuel[low] == Fuel.SHRUB_WOOD
    is_foliage = fuel[low] == Fuel.SURFACE_FOLIAGE
    logs = find_logs(scan.xyz[low[is_shrub_wood]], scan.xyz[low[is_foliage]])
    log_radius = _track_radius_at(scan.xyz[low], logs)
    log_radius[is_ground[low] & (height[low] <= MIN_HEIGHT_ON_LOG)] = 0
    thin_wood = low[is_shrub_wood & (log_radius == 0)]
    fuel[thin_wood[_is_lying(scan.xyz[thin_wood], height[thin_wood])]] = Fuel.FINE_DEBRIS
    fuel[low[log_radius > 0]] = Fuel.FINE_DEBRIS
    fuel[low[2 * log_radius >= COARSE_DIAMETER]] = Fuel.COARSE_DEBRIS
    fuel[on_stem] = Fuel.STEM
    return Classes(fuel, stem_tracks, logs)
