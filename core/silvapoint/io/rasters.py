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

_CLOUD_OPTIMIZED: dict[str, Any] = {"driver": "COG"}
# GeoTIFF's keys lack some projections. Esri's text has them, but GDAL puts it into no COG.
_WITH_ESRI_TEXT = {"driver": "GTiff", "tiled": True, "geotiff_keys_flavor": "ESRI_PE"}


@cache
def _format_for(wkt: str) -> dict[str, Any] | None:
    """The options with which a GeoTIFF holds the system ``wkt`` itself, without a side file."""
    for options in (_CLOUD_OPTIMIZED, _WITH_ESRI_TEXT):
        layout = {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
        with rasterio.Env(GDAL_PAM_ENABLED="NO"), rasterio.MemoryFile() as memory:
            memory.open(**options, **layout, crs=wkt).close()
            with memory.open() as raster:
                if raster.crs:
                    return options
    return None


@contextmanager
def writing_geotiff(
    path: Path,
    values: np.ndarray,
    crs: Any,
    transform: rasterio.Affine,
    nodata: float | None = None,
) -> Iterator[Any]:
    """Yield a GeoTIFF of ``values`` (rows, columns) in the pyproj ``crs``, to add metadata to.

    Integers are classes. It is made in memory, because GDAL does not report every failed write.
    """
    with rasterio.MemoryFile() as memory, warnings.catch_warnings():
        # A grid of 1 m cells whose corner is at 0, 0 looks to rasterio like no grid at all.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        wkt = crs and crs.to_wkt()
        options = _format_for(wkt) if wkt else _CLOUD_OPTIMIZED
        if options is None:
            messages.warn(f"GeoTIFF cannot hold the system '{crs.name}'. Assign it in your GIS.")
        if options is not _WITH_ESRI_TEXT:
            resampling = "MODE" if values.dtype.kind in "iu" else "CUBIC"
            options = _CLOUD_OPTIMIZED | {"overview_resampling": resampling}
        rows, columns = values.shape
        layout = {"height": rows, "width": columns, "count": 1, "dtype": values.dtype}
        place = {"crs": wkt, "transform": transform, "nodata": nodata}
        with memory.open(**options, **layout, **place, compress="DEFLATE") as raster:
            raster.write(values, 1)
            yield raster
        path.write_bytes(memory.read())
