"""A user's lidar, imagery and terrain model, opened together and read patch by patch."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import shapely

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.crs import metric_crs, no_overlap
from silvapoint.io.files import expand
from silvapoint.io.mosaic import RASTERS, Grid, Mosaic, Raster, read_header
from silvapoint.progress import Progress
from silvapoint.species.data import heights
from silvapoint.species.data.imagery import Imagery, Product, looks_infrared
from silvapoint.species.data.patches import overlapping
from silvapoint.species.data.samples import Picture, Reading, Sample
from silvapoint.species.data.tiles import Lidar, Tile, read_tile_header, tile_paths
from silvapoint.species.models.methods import INFRARED_ROLES
from silvapoint_models.parallel import core_count

_GDAL_CACHE = 400 * 2**20  # bytes


@dataclass(frozen=True)
class Sources:
    """Files or folders, and what the user says about them."""

    lidar: Sequence[Path] = ()
    imagery: Sequence[Path] = ()
    infrared: Sequence[Path] = ()
    dtm: Sequence[Path] = ()
    bands: str | None = None
    infrared_bands: str = INFRARED_ROLES
    full_scale: float | None = None
    crs: str | None = None  # of files that have none


def _headers[Header: (Tile, Raster)](
    paths: Sequence[Path],
    read: Callable[[Path, str | None], Header],
    crs: str | None,
    skipped: dict[Path, str],
) -> list[Header]:
    """The headers that can be read. A source with none at all is an error."""
    headers = []
    for path in paths:
        try:
            headers.append(read(path, crs))
        except SilvapointError as error:
            skipped[path] = str(error)
    if paths and not headers:
        others = f" The other {len(paths) - 1} files are unusable too." if len(paths) > 1 else ""
        raise SilvapointError(skipped[paths[0]] + others)
    return headers


class Survey:
    """``skipped`` says, per file, why it was left out; it grows as patches are read."""

    def __init__(self, sources: Sources) -> None:
        if not (sources.lidar or sources.imagery or sources.infrared):
            raise SilvapointError("Give 'lidar', 'imagery' or both.")
        self.skipped: dict[Path, str] = {}
        paths = tile_paths(sources.lidar)
        self.files = [*sources.lidar, *paths]
        tiles = _headers(paths, read_tile_header, sources.crs, self.skipped)
        if measured := [tile.path.name for tile in tiles if tile.has_false_box]:
            messages.note(
                f"The header has false bounds in {len(measured):,} of {len(tiles):,} tiles, such "
                f"as {measured[0]}. Those of the points were used."
            )
        colour, infrared, terrain = (
            self._rasters(path, sources.crs)
            for path in (sources.imagery, sources.infrared, sources.dtm)
        )
        # A folder may hold both of a survey's three-band products.
        named = [r for r in colour if len(r.band_names) == 3 and looks_infrared(r.path)]
        if len(named) < len(colour) or not sources.bands:
            colour, infrared = [r for r in colour if r not in named], infrared + named

        # The commonest system, so that one foreign file does not set it.
        headers: Sequence[Tile | Raster] = tiles or colour or infrared
        names = [header.crs.name for header in headers]
        usual = headers[names.index(max(sorted(set(names)), key=names.count))]
        self.crs: pyproj.CRS = metric_crs(usual.crs, *usual.footprint.bounds[:2])

        self.lidar = Lidar(tiles, self.crs, self.skipped) if tiles else None
        self.terrain = Mosaic(terrain, self.crs, self.skipped) if terrain and tiles else None
        products = [
            product
            for rasters, roles in ((colour, sources.bands), (infrared, sources.infrared_bands))
            for product in Product.of(rasters, roles, sources.full_scale, self.crs, self.skipped)
        ]
        self.imagery = Imagery(products) if products else None
        if self.lidar:
            for name, other in (("imagery", self.imagery), ("terrain model", self.terrain)):
                if other:
                    self._require_overlap(other.footprints, name, self.lidar.footprints, "lidar")

    def _rasters(self, source: Sequence[Path], crs: str | None) -> list[Raster]:
        paths = expand(source, RASTERS)
        self.files += paths
        return _headers(paths, read_header, crs, self.skipped)

    def _require_overlap(
        self, first: np.ndarray, name: str, second: np.ndarray, other: str
    ) -> None:
        if not shapely.STRtree(first).query(second).size:
            raise no_overlap({name: first, other: second})

    @property
    def footprints(self) -> np.ndarray:
        source = self.lidar or self.imagery
        assert source is not None
        return source.footprints

    def require_cover(self, shapes: np.ndarray, name: str) -> None:
        self._require_overlap(shapes, name, self.footprints, "lidar" if self.lidar else "imagery")

    def covers(self, shapes: np.ndarray) -> np.ndarray:
        """Which of ``shapes`` share an area with a file of each source."""
        covered = np.ones(len(shapes), bool)
        for source in (self.lidar, self.imagery):
            if source:
                covered &= overlapping(shapes, source.footprints)
        return covered

    def _terrain_under(self, window: np.ndarray) -> np.ndarray | None:
        if self.terrain is None:
            return None
        rows, columns = heights.terrain_shape(window)
        north = window[1] + rows * heights.GROUND_CELL
        cells = self.terrain.read(Grid(window[0], north, heights.GROUND_CELL, rows, columns), [0])
        return cells[0, ::-1] * self.lidar.tiles[0].metres_per_z if self.lidar else None

    def _picture(self, shape: shapely.Geometry, reading: Reading) -> Picture | None:
        if not (self.imagery and reading.bands):
            return None
        return self.imagery.picture(shape, reading.pixel_size, reading.bands)

    def map[Made](
        self,
        make: Callable[[Sample], Made],
        patches: np.ndarray,
        reading: Reading,
        progress: Progress,
    ) -> Iterator[tuple[int, Made]]:
        """``make`` of every patch's sample, with its index, in the order that suits the files.

        Files are read on this thread, and ``make`` runs on the others.
        """
        bounds = shapely.bounds(patches)
        windows = heights.window_of(bounds)
        read = finished = 0.0

        def tick(share: float) -> None:
            nonlocal read
            read = share
            progress((read + finished / len(patches)) / 2, "Reading lidar")

        def shapes(index: int) -> list[shapely.Geometry]:
            return [patches[index], shapely.box(*windows[index])][: 1 + reading.surroundings]

        def work(
            index: int,
            points: np.ndarray | None,
            terrain: np.ndarray | None,
            pictures: list[Picture | None],
        ) -> Made:
            sample = None
            for shape, picture in reversed(list(zip(shapes(index), pictures, strict=True))):
                returns = None
                if points is not None:
                    limits = reading.densest, reading.most_returns
                    returns = heights.returns_in(shape, windows[index], points, terrain, *limits)
                west, south, east, north = shape.bounds
                sample = Sample((east - west, north - south), returns, picture, sample)
            assert sample is not None
            return make(sample)

        stream: Iterator[tuple[int, np.ndarray | None]]
        if self.lidar and reading.lidar:
            stream = self.lidar.stream(windows, tick)
        else:
            read, stream = (
                1.0,
                ((int(k), None) for k in np.lexsort((bounds[:, 0], -bounds[:, 3] // 50))),
            )
        running: deque[tuple[int, Future[Made]]] = deque()
        with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE), ThreadPoolExecutor(core_count()) as pool:
            try:
                for index, points in stream:
                    pictures = [self._picture(shape, reading) for shape in shapes(index)]
                    terrain = None
                    if points is not None and len(points):
                        terrain = self._terrain_under(windows[index])
                    running.append((index, pool.submit(work, index, points, terrain, pictures)))
                    if len(running) > 4 * core_count():
                        oldest, result = running.popleft()
                        yield oldest, result.result()
                    finished += 1
                    if not finished % 16:
                        progress((read + finished / len(patches)) / 2, "Describing patches")
                yield from ((index, result.result()) for index, result in running)
            finally:
                mosaics = (
                    [product.mosaic for product in self.imagery.products] if self.imagery else []
                )
                for mosaic in filter(None, [*mosaics, self.terrain]):
                    mosaic.close()
