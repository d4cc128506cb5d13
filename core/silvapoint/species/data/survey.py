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
from silvapoint.species.data.imagery import ImageryProduct, Orthoimagery, looks_infrared
from silvapoint.species.data.patches import overlapping
from silvapoint.species.data.samples import PatchImage, PatchSample, ReadSettings
from silvapoint.species.data.tiles import (
    LidarMosaic,
    LidarTile,
    north_to_south,
    read_tile_header,
    tile_paths,
)
from silvapoint.species.options import INFRARED_ROLES, Paths, SurveySources, path_list
from silvapoint_models.parallel import core_count

_GDAL_CACHE = 400 * 2**20  # bytes
_QUEUED_PER_CORE = 4  # patches that have been read and wait for a thread
_PATCHES_PER_PROGRESS = 16


def _read_headers[Header: (LidarTile, Raster)](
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


@dataclass(frozen=True)
class _RawPatch:
    """What the files hold for one patch, and for the window around it."""

    patch: shapely.Geometry
    window: np.ndarray  # west, south, east and north
    points: np.ndarray | None  # all those of the window
    terrain: np.ndarray | None
    image: PatchImage | None
    window_image: PatchImage | None

    def sample(self, read_settings: ReadSettings) -> PatchSample:
        def sample_of(
            shape: shapely.Geometry, image: PatchImage | None, surroundings: PatchSample | None
        ) -> PatchSample:
            returns = None
            if self.points is not None:
                limits = read_settings.max_density, read_settings.max_returns
                returns = heights.returns_in(shape, self.window, self.points, self.terrain, *limits)
            west, south, east, north = shape.bounds
            return PatchSample((east - west, north - south), returns, image, surroundings)

        surroundings = None
        if read_settings.surroundings:
            surroundings = sample_of(shapely.box(*self.window), self.window_image, None)
        return sample_of(self.patch, self.image, surroundings)


class AirborneSurvey:
    """The lidar, imagery and terrain of one area, in the one metric coordinate system ``crs``.

    ``skipped`` says, per file, why it was left out; it grows as patches are read.
    """

    def __init__(self, sources: SurveySources) -> None:
        if not (sources.lidar or sources.imagery or sources.infrared):
            raise SilvapointError("Give 'lidar', 'imagery' or both.")
        self.skipped: dict[Path, str] = {}
        lidar = path_list(sources.lidar)
        paths = tile_paths(lidar)
        self.files = [*lidar, *paths]
        tiles = _read_headers(paths, read_tile_header, sources.crs, self.skipped)
        if false_bounds := [tile.path.name for tile in tiles if tile.has_wrong_bounds]:
            messages.note(
                f"The header has false bounds in {len(false_bounds):,} of {len(tiles):,} tiles, "
                f"such as {false_bounds[0]}. Those of the points were used."
            )
        colour = self._rasters(sources.imagery, sources.crs)
        infrared = self._rasters(sources.infrared, sources.crs)
        terrain = self._rasters(sources.dtm, sources.crs)
        # A folder may hold both colour and false-colour infrared sheets, told apart by name.
        false_colour = [
            raster
            for raster in colour
            if len(raster.band_names) == 3 and looks_infrared(raster.path)
        ]
        if len(false_colour) < len(colour) or not sources.bands:
            colour = [raster for raster in colour if raster not in false_colour]
            infrared = infrared + false_colour

        # The commonest system, so that one foreign file does not set it.
        headers: Sequence[LidarTile | Raster] = tiles or colour or infrared
        names = [header.crs.name for header in headers]
        commonest = headers[names.index(max(sorted(set(names)), key=names.count))]
        self.crs: pyproj.CRS = metric_crs(commonest.crs, *commonest.footprint.bounds[:2])

        self.lidar = LidarMosaic(tiles, self.crs, self.skipped) if tiles else None
        self.terrain = Mosaic(terrain, self.crs, self.skipped) if terrain and tiles else None
        products = [
            product
            for rasters, roles in (
                (colour, sources.bands),
                (infrared, sources.infrared_bands or INFRARED_ROLES),
            )
            for product in ImageryProduct.of(
                rasters, roles, sources.full_scale, self.crs, self.skipped
            )
        ]
        self.imagery = Orthoimagery(products) if products else None
        if self.lidar:
            for name, other in (("imagery", self.imagery), ("terrain model", self.terrain)):
                if other:
                    self._require_overlap(other.footprints, name, self.lidar.footprints, "lidar")

    def _rasters(self, source: Paths, crs: str | None) -> list[Raster]:
        paths = expand(path_list(source), RASTERS)
        self.files += paths
        return _read_headers(paths, read_header, crs, self.skipped)

    def _require_overlap(
        self, first: np.ndarray, name: str, second: np.ndarray, other: str
    ) -> None:
        if not shapely.STRtree(first).query(second).size:
            raise no_overlap({name: first, other: second})

    def warn_of_skipped(self) -> None:
        """Warnings go into reports and records, so they name no folder."""
        for path, reason in self.skipped.items():
            messages.warn("Skipped " + reason.replace(str(path), path.name))

    @property
    def footprints(self) -> np.ndarray:
        source = self.lidar or self.imagery
        assert source is not None
        return source.footprints

    def require_overlap(self, shapes: np.ndarray, name: str) -> None:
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

    def _image(self, shape: shapely.Geometry, read_settings: ReadSettings) -> PatchImage | None:
        if not (self.imagery and read_settings.bands):
            return None
        return self.imagery.image(shape, read_settings.pixel_size, read_settings.bands)

    def _read_patch(
        self,
        patch: shapely.Geometry,
        window: np.ndarray,
        points: np.ndarray | None,
        read_settings: ReadSettings,
    ) -> _RawPatch:
        image, window_image, terrain = self._image(patch, read_settings), None, None
        if read_settings.surroundings:
            window_image = self._image(shapely.box(*window), read_settings)
        if points is not None and len(points):
            terrain = self._terrain_under(window)
        return _RawPatch(patch, window, points, terrain, image, window_image)

    def _close_rasters(self) -> None:
        for product in self.imagery.products if self.imagery else ():
            product.mosaic.close()
        if self.terrain:
            self.terrain.close()

    def map[Result](
        self,
        function: Callable[[PatchSample], Result],
        patches: np.ndarray,
        read_settings: ReadSettings,
        progress: Progress,
    ) -> Iterator[tuple[int, Result]]:
        """``function`` of every patch's sample, with its index, in the order that suits the files.

        Files are read on this thread, and ``function`` runs on a pool of others.
        """
        bounds = shapely.bounds(patches)
        windows = heights.window_of(bounds)
        share_read, patches_read = 0.0, 0

        def report(stage: str) -> None:
            progress((share_read + patches_read / len(patches)) / 2, stage)

        def report_lidar(share: float) -> None:
            nonlocal share_read
            share_read = share
            report("Reading lidar")

        def apply(raw: _RawPatch) -> Result:
            return function(raw.sample(read_settings))

        stream: Iterator[tuple[int, np.ndarray | None]]
        if self.lidar and read_settings.lidar:
            stream = self.lidar.stream(windows, report_lidar)
        else:
            share_read = 1.0
            stream = ((int(index), None) for index in north_to_south(bounds))
        running: deque[tuple[int, Future[Result]]] = deque()
        with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE), ThreadPoolExecutor(core_count()) as pool:
            try:
                for index, points in stream:
                    raw = self._read_patch(patches[index], windows[index], points, read_settings)
                    running.append((index, pool.submit(apply, raw)))
                    if len(running) > _QUEUED_PER_CORE * core_count():
                        oldest, future = running.popleft()
                        yield oldest, future.result()
                    patches_read += 1
                    if patches_read % _PATCHES_PER_PROGRESS == 0:
                        report("Describing patches")
                yield from ((index, future.result()) for index, future in running)
            finally:
                self._close_rasters()
