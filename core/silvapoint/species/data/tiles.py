"""Stream airborne lidar tiles into patches, reading each tile once.

Points are buffered in square blocks. A patch is yielded when the last tile that touches it has been
read, and a block is freed when the last patch that needs it has been yielded. Memory therefore
holds one tile and the strips along its unread neighbours.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from urllib.parse import unquote
from urllib.request import url2pathname

import laspy
import numpy as np
import pyproj
import shapely

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.crs import reprojected, reprojection, stated_crs
from silvapoint.io.files import expand, reading
from silvapoint.io.points.las import coordinates, frame_of, open_las
from silvapoint.species.data.samples import POINT_DTYPE
from silvapoint.species.data.tile_bounds import tile_bounds, with_rounding
from silvapoint_models.parallel import kernel

BLOCK = 25.0  # metres
CHUNK = 2_000_000  # points
STRIP = 50  # metres from north to south, of the strips in which patches are ordered
# Low and high noise, and Lidar HD's artefacts and virtual points.
_UNUSABLE = np.isin(np.arange(256), (7, 18, 65, 66))
_LAZ_LAYERS = laspy.DecompressionSelection
_NEEDED_LAYERS = (
    _LAZ_LAYERS.base()
    | _LAZ_LAYERS.Z
    | _LAZ_LAYERS.CLASSIFICATION
    | _LAZ_LAYERS.FLAGS
    | _LAZ_LAYERS.INTENSITY
)

BlockIndex = tuple[int, int]


@dataclass(frozen=True)
class LidarTile:
    """A file's header."""

    path: Path
    crs: pyproj.CRS
    footprint: shapely.Polygon
    metres_per_z: float
    has_wrong_bounds: bool  # in its header, so the footprint was measured from its points


def _listed_in(vpc: Path) -> list[Path]:
    with reading(vpc):
        items = json.loads(vpc.read_bytes())["features"]
        links = [item["assets"]["data"]["href"] for item in items]
        return [_linked_file(vpc.parent, link) for link in links]


def _linked_file(folder: Path, link: str) -> Path:
    """The file that a link means. Programs write plain paths as well as URLs."""
    if url := re.fullmatch(r"file:(?://localhost(?=/))?(.*)", link, re.IGNORECASE):
        return folder / url2pathname(url[1])
    if "://" in link:
        raise SilvapointError(f"It points to {link}. Only local tiles are read.")
    plain = folder / link.replace("\\", "/")
    return plain if plain.exists() else folder / unquote(link).replace("\\", "/")


def tile_paths(sources: Sequence[Path]) -> list[Path]:
    """The LAS and LAZ files among files, folders and virtual point clouds, each once."""
    paths = []
    for path in expand(sources, (".las", ".laz")):
        paths += _listed_in(path) if path.suffix.lower() == ".vpc" else [path]
    # QGIS leaves a COPC copy beside each tile that it opens.
    plain = {path.with_suffix("").resolve() for path in paths}
    copies = {
        path
        for path in paths
        if path.with_name(path.name.removesuffix(".copc.laz")).resolve() in plain
    }
    return list({path.resolve(): path for path in paths if path not in copies}.values())


def read_tile_header(path: Path, crs: str | None) -> LidarTile:
    with reading(path), open_las(path) as reader:
        header = reader.header
        if not header.point_count:
            raise SilvapointError("It has no points.")
        frame = frame_of(header)
        system = stated_crs(frame.wkt, crs)
    unit = 1.0 if system.is_geographic else system.axis_info[0].unit_conversion_factor
    bounds, has_wrong_bounds = tile_bounds(path, header)
    metres_per_z = frame.vertical or frame.horizontal or unit
    return LidarTile(path, system, shapely.box(*bounds), metres_per_z, has_wrong_bounds)


def as_points(records: laspy.ScaleAwarePointRecord, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LAS records as ``POINT_DTYPE`` without x and y, and which of them are usable."""
    points = np.empty(len(records), POINT_DTYPE)
    points["z"], points["intensity"] = z, records["intensity"]
    points["classification"] = np.asarray(records["classification"])
    points["echoes"] = (
        np.asarray(records["return_number"]) | np.asarray(records["number_of_returns"]) << 4
    )
    return points, ~_UNUSABLE[points["classification"]] & (np.asarray(records["withheld"]) == 0)


@kernel
def _into_blocks(
    points: np.ndarray, xy: np.ndarray, usable: np.ndarray, slot_of: np.ndarray, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``points`` sorted by their block's slot, with x and y from its corner, and each slot's end.

    ``slot_of`` (columns, rows) starts at the block ``first``, and is -1 for unwanted blocks.
    """
    slots = np.full(len(points), -1, np.int32)
    ends = np.zeros(slot_of.max() + 2, np.int64)
    for row in range(len(points)):
        across, up = np.floor(xy[row, 0] / BLOCK), np.floor(xy[row, 1] / BLOCK)
        i, j = across - first[0], up - first[1]
        if usable[row] and 0 <= i < slot_of.shape[0] and 0 <= j < slot_of.shape[1]:
            slots[row] = slot_of[int(i), int(j)]
            ends[slots[row] + 1] += slots[row] >= 0
            points[row]["x"] = xy[row, 0] - across * BLOCK
            points[row]["y"] = xy[row, 1] - up * BLOCK
    ends = np.cumsum(ends)
    ordered = np.empty(ends[-1], points.dtype)
    for row in range(len(points)):
        if slots[row] >= 0:
            ordered[ends[slots[row]]] = points[row]
            ends[slots[row]] += 1
    return ordered, ends[:-1]


@kernel
def _count_outside(xy: np.ndarray, bounds: np.ndarray) -> int:
    """How many of ``xy`` (N, 2 or more) lie beyond ``bounds``: west, south, east, north."""
    count = 0
    for row in range(len(xy)):
        count += not (bounds[0] <= xy[row, 0] <= bounds[2] and bounds[1] <= xy[row, 1] <= bounds[3])
    return count


def _read_blocks(
    tile: LidarTile,
    crs: pyproj.CRS,
    wanted: list[BlockIndex],
    report_share: Callable[[float], None],
) -> dict[BlockIndex, list[np.ndarray]]:
    cells = np.array(wanted)
    first = cells.min(axis=0)
    slot_of = np.full(cells.max(axis=0) - first + 1, -1, np.int32)
    slot_of[*(cells - first).T] = np.arange(len(cells))
    reproject = reprojection(tile.crs, crs, shapely.get_coordinates(tile.footprint))
    outside = 0

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        nonlocal outside
        with reading(tile.path), open_las(tile.path, _NEEDED_LAYERS) as reader:
            bounds = with_rounding(np.array(tile.footprint.bounds), reader.header)
            for records in reader.chunk_iterator(CHUNK):
                xyz = coordinates(reader.header, records)
                outside += _count_outside(xyz, bounds)
                if reproject:
                    xyz[:, :2] = reproject(xyz)
                points, usable = as_points(records, xyz[:, 2] * tile.metres_per_z)
                share = reader.points_read / reader.header.point_count
                yield *_into_blocks(points, xyz, usable, slot_of, first), share

    blocks = defaultdict(list)
    for ordered, ends, share in chunks():
        starts = np.r_[0, ends[:-1]]
        for slot in np.flatnonzero(ends > starts):
            blocks[wanted[slot]].append(ordered[starts[slot] : ends[slot]].copy())
        report_share(share)
    if outside:  # too few for the sample by which the header was checked
        messages.warn(
            f"{tile.path.name}: {outside:,} points lie outside the bounds in its header, and may "
            "be left out. Save the tile again with a program that updates them, such as PDAL."
        )
    return blocks


def _blocks_under(window: np.ndarray) -> list[BlockIndex]:
    low, high = np.floor(window[:2] / BLOCK), np.ceil(window[2:] / BLOCK)
    return list(product(range(int(low[0]), int(high[0])), range(int(low[1]), int(high[1]))))


@kernel
def _clip(points: np.ndarray, east: float, north: float, size: np.ndarray) -> np.ndarray:
    """The ``points`` that, moved by ``east`` and ``north``, lie within ``size`` of the origin."""
    kept, count = np.empty_like(points), 0
    for row in range(len(points)):
        x, y = points[row]["x"] + east, points[row]["y"] + north
        kept[count] = points[row]
        kept[count]["x"], kept[count]["y"] = x, y
        count += 0 <= x < size[0] and 0 <= y < size[1]
    return kept[:count]


def north_to_south(bounds: np.ndarray) -> np.ndarray:
    """The order of ``bounds`` (N, 4) by strips from the north, which is how rasters are stored."""
    return np.lexsort((bounds[:, 0], -bounds[:, 3] // STRIP))


class LidarMosaic:
    """Tiles seen in the metric system ``crs``. Those that fail are added to ``skipped``."""

    def __init__(
        self, tiles: Sequence[LidarTile], crs: pyproj.CRS, skipped: dict[Path, str]
    ) -> None:
        self.crs, self.skipped = crs, skipped
        footprints = np.concatenate(
            [reprojected(np.array([tile.footprint]), tile.crs, crs) for tile in tiles]
        )
        west, south, _, north = shapely.bounds(footprints).T
        order = np.lexsort((west, -np.round(south / max(np.median(north - south), 1))))
        self.tiles, self.footprints = [tiles[index] for index in order], footprints[order]

    def stream(
        self, windows: np.ndarray, report_share: Callable[[float], None]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """For each of ``windows`` (W, 4), once: its index, and its points from its corner."""
        boxes = shapely.box(*windows.T)
        touching, tile_of = shapely.STRtree(shapely.buffer(self.footprints, 0.01)).query(boxes)
        windows_of = defaultdict(list)
        for window, tile in zip(touching.tolist(), tile_of.tolist(), strict=True):
            windows_of[tile].append(window)
        unread_tiles = np.bincount(touching, minlength=len(windows))
        for window in np.flatnonzero(unread_tiles == 0):
            yield int(window), np.empty(0, POINT_DTYPE)

        def report_tile(tiles_done: int, share: float) -> None:
            report_share((tiles_done + share) / len(windows_of))

        buffered: dict[BlockIndex, list[np.ndarray]] = defaultdict(list)
        references: Counter[BlockIndex] = Counter()  # by how many unfinished windows
        blocks_of: dict[int, list[BlockIndex]] = {}  # for the unfinished windows
        for done, tile in enumerate(sorted(windows_of)):
            touched = windows_of[tile]
            for window in set(touched) - set(blocks_of):
                blocks_of[window] = _blocks_under(windows[window])
                references.update(blocks_of[window])
            wanted = list({block for window in touched for block in blocks_of[window]})
            try:
                read = _read_blocks(self.tiles[tile], self.crs, wanted, partial(report_tile, done))
            except SilvapointError as error:
                self.skipped[self.tiles[tile].path] = str(error)
                read = {}
            for block in list(read):  # popped, so that freeing a block below releases its memory
                buffered[block] += read.pop(block)
            unread_tiles[touched] -= 1
            for window in np.array(touched)[north_to_south(windows[touched])].tolist():
                if unread_tiles[window]:
                    continue
                blocks = blocks_of.pop(window)
                yield window, _gather(buffered, blocks, windows[window])
                references.subtract(blocks)
                for block in blocks:
                    if not references[block]:
                        del references[block]
                        buffered.pop(block, None)


def _gather(
    buffered: dict[BlockIndex, list[np.ndarray]], blocks: list[BlockIndex], window: np.ndarray
) -> np.ndarray:
    size = window[2:] - window[:2]
    parts = [
        _clip(part, block[0] * BLOCK - window[0], block[1] * BLOCK - window[1], size)
        for block in blocks
        for part in buffered.get(block, ())
    ]
    # Joining them as plain bytes is many times faster than as records.
    return np.concatenate(
        [part.view(np.uint8) for part in [np.empty(0, POINT_DTYPE), *parts]]
    ).view(POINT_DTYPE)
