"""Read any small window from a set of georeferenced rasters."""

import warnings
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyproj
import rasterio
import shapely
from rasterio.enums import MaskFlags, Resampling
from rasterio.windows import Window

from silvapoint.errors import SilvapointError
from silvapoint.io.collars import collar_in, is_lossy
from silvapoint.io.crs import reprojected, reprojection, stated_crs
from silvapoint.io.files import errors_prefixed_with

RASTERS = (".tif", ".tiff", ".jp2", ".vrt")
_MOST_OPEN = 16


@dataclass(frozen=True)
class Raster:
    """A file's header."""

    path: Path
    crs: pyproj.CRS
    footprint: shapely.Polygon
    pixels: int
    band_names: tuple[str | None, ...]
    dtype: str


@dataclass(frozen=True)
class Grid:
    """North-up square cells of ``cell`` metres, from their north-west corner."""

    west: float
    north: float
    cell: float
    rows: int
    columns: int

    @staticmethod
    def over(bounds: Sequence[float], cell: float) -> Grid:
        west, south, east, north = bounds
        rows, columns = (max(1, round(side / cell)) for side in (north - south, east - west))
        return Grid(west, north, cell, rows, columns)

    @property
    def transform(self) -> rasterio.Affine:
        return rasterio.Affine(self.cell, 0, self.west, 0, -self.cell, self.north)

    @property
    def corners(self) -> np.ndarray:
        """North-west, north-east, south-west and south-east (4, 2)."""
        cells = np.array([[0, 0], [self.columns, 0], [0, -self.rows], [self.columns, -self.rows]])
        return cells * self.cell + np.array([self.west, self.north])


def open_raster(path: Path | BinaryIO) -> rasterio.DatasetReader:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path)


def read_header(path: Path, crs: str | None) -> Raster:
    with errors_prefixed_with(path):
        try:
            with open_raster(path) as file:
                if file.transform.is_identity:
                    raise SilvapointError("It is not georeferenced.")
                outline = [(0, 0), (file.width, 0), (file.width, file.height), (0, file.height)]
                return Raster(
                    path,
                    stated_crs(file.crs and file.crs.to_wkt(), crs),
                    shapely.Polygon([file.transform * corner for corner in outline]),
                    file.width * file.height,
                    file.descriptions,
                    file.dtypes[0],
                )
        except rasterio.errors.RasterioError as error:
            raise SilvapointError(f"It is damaged or not a raster ({error}).") from error


class Mosaic:
    """Rasters with the same bands, seen in the metric system ``crs``. For one thread."""

    def __init__(
        self, rasters: Sequence[Raster], crs: pyproj.CRS, skipped: dict[Path, str]
    ) -> None:
        self.rasters, self.crs, self.skipped = rasters, crs, skipped
        self.footprints = np.concatenate(
            [reprojected(np.array([raster.footprint]), raster.crs, crs) for raster in rasters]
        )
        sizes = np.sqrt(shapely.area(self.footprints) / [raster.pixels for raster in rasters])
        self.pixel_size = float(np.median(sizes))
        self._index = shapely.STRtree(self.footprints)
        self._open: OrderedDict[Path, rasterio.DatasetReader] = OrderedDict()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _file(self, path: Path) -> rasterio.DatasetReader:
        """Files stay open, so that GDAL keeps their decoded blocks for the next window."""
        if path not in self._open:
            self._open[path] = open_raster(path)
            if len(self._open) > _MOST_OPEN:
                self._open.popitem(last=False)[1].close()
        self._open.move_to_end(path)
        return self._open[path]

    def read(self, grid: Grid, bands: Sequence[int], blank: Sequence[float] = ()) -> np.ndarray:
        """``bands``, counted from 0, as float32 (B, rows, columns), with NaN for no data.

        A pixel has no data only if all its bands hold the file's no-data value, or one of
        ``blank``, or what lossy compression left of a collar of those. Alpha tags are ignored:
        infrared bands often carry one.
        """
        out = np.full((len(bands), grid.rows, grid.columns), np.nan, np.float32)
        for number in sorted(self._index.query(shapely.multipoints(grid.corners).envelope)):
            raster = self.rasters[number]
            if raster.path not in self.skipped:
                try:
                    self._paste(raster, grid, bands, blank, out)
                except rasterio.errors.RasterioError as error:
                    self.skipped[raster.path] = f"{raster.path}: It is damaged ({error})"
        return out

    def _paste(
        self,
        raster: Raster,
        grid: Grid,
        bands: Sequence[int],
        blank: Sequence[float],
        out: np.ndarray,
    ) -> None:
        file, corners = self._file(raster.path), grid.corners
        move = reprojection(self.crs, raster.crs, corners)
        # Over one window, any reprojection is as good as affine.
        pixel = np.array(~file.transform * (move(corners) if move else corners).T).T
        low = np.maximum(np.floor(pixel.min(axis=0) + 1e-3), 0).astype(int)
        high = np.minimum(np.ceil(pixel.max(axis=0) - 1e-3), [file.width, file.height]).astype(int)
        if (high <= low).any():
            return
        across, down = (pixel[1] - pixel[0]) / grid.columns, (pixel[2] - pixel[0]) / grid.rows
        coarser = np.hypot(*across)
        size = np.maximum(np.round((high - low) / coarser), 1) if coarser > 1.3 else high - low
        window, shape = Window(*low, *(high - low)), (int(size[1]), int(size[0]))
        values = file.read(
            [band + 1 for band in bands],
            window=window,
            out_shape=(len(bands), *shape),
            resampling=Resampling.average,
            out_dtype="float32",
        )
        void = np.isnan(values).any(axis=0)
        for value in {*blank, *([] if file.nodata is None else [np.float32(file.nodata)])}:
            void |= (values == value).all(axis=0)
        if blank and is_lossy(file):
            void |= collar_in(file, bands, window, values, blank)
        if file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            void |= file.read_masks(1, window=window, out_shape=shape) == 0

        whole = [[0, 0], [grid.columns, 0], [0, grid.rows]]
        if shape == out.shape[1:] and np.abs(pixel[:3] - low - whole).max() < 0.01:
            np.copyto(out, values, where=~void & np.isnan(out[0]))  # the file's own pixels
            return
        right, below = np.arange(0.5, grid.columns), np.arange(0.5, grid.rows)[:, None]
        column, row = (
            np.floor((pixel[0, k] - low[k] + right * across[k] + below * down[k]) * scale).astype(
                int
            )
            for k, scale in enumerate(size / (high - low))
        )
        within = (column >= 0) & (column < shape[1]) & (row >= 0) & (row < shape[0])
        source = np.where(within, row * shape[1] + column, 0)
        wanted = within & ~void.ravel()[source] & np.isnan(out[0])
        np.copyto(out, values.reshape(len(bands), -1).take(source, axis=1), where=wanted)
