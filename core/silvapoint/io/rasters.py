"""Write rasters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from silvapoint import messages

MOST_DENSE_CELLS = 30_000_000  # GDAL holds a whole COG in memory
BLOCK = 2048  # cells on a side of the blocks of a larger raster, of which empty ones take no room
_COG: dict[str, Any] = {"driver": "COG"}
_SPARSE = {"driver": "GTiff", "tiled": True, "sparse_ok": True, "bigtiff": "IF_SAFER"}
# GeoTIFF's keys lack some projections. Esri's text has them, but GDAL puts it into no COG.
_ESRI_TEXT = {"geotiff_keys_flavor": "ESRI_PE"}


@cache
def _keeps(wkt: str, **options: Any) -> bool:
    """Whether a GeoTIFF with these ``options`` holds the system itself, without a side file."""
    with rasterio.Env(GDAL_PAM_ENABLED="NO"), rasterio.MemoryFile() as memory:
        memory.open(**options, width=1, height=1, count=1, dtype="uint8", crs=wkt).close()
        with memory.open() as raster:
            return bool(raster.crs)


def _options(crs: Any, cells: int, are_classes: bool) -> dict[str, Any]:
    sparse = _SPARSE | {"blockxsize": BLOCK, "blockysize": BLOCK}
    if crs and not _keeps(crs.to_wkt(), **_COG):
        if _keeps(crs.to_wkt(), **_SPARSE, **_ESRI_TEXT):
            return sparse | _ESRI_TEXT
        messages.warn(f"GeoTIFF cannot hold the system '{crs.name}'. Assign it in your GIS.")
    if cells > MOST_DENSE_CELLS:
        return sparse
    return _COG | {"overview_resampling": "MODE" if are_classes else "CUBIC"}


@contextmanager
def writing_geotiff(
    path: Path,
    shape: tuple[int, ...],
    dtype: str,
    crs: Any,
    transform: rasterio.Affine,
    nodata: float | None = None,
) -> Iterator[Any]:
    """Yield a one-band GeoTIFF of ``shape`` (rows, columns) in the pyproj ``crs``, to fill.

    Integers are classes. It is made in memory, because GDAL does not report every failed write.
    """
    rows, columns = shape
    with rasterio.MemoryFile() as memory, warnings.catch_warnings():
        # A grid of 1 m cells whose corner is at 0, 0 looks to rasterio like no grid at all.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        options = _options(crs, rows * columns, np.dtype(dtype).kind in "iu")
        layout = {"height": rows, "width": columns, "count": 1, "dtype": dtype}
        place = {"crs": crs and crs.to_wkt(), "transform": transform, "nodata": nodata}
        with memory.open(**options, **layout, **place, compress="DEFLATE") as raster:
            yield raster
        path.write_bytes(memory.read())
