"""Write rasters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio


@contextmanager
def writing_geotiff(path: Path, values: np.ndarray, **profile: Any) -> Iterator[Any]:
    """Yield a Cloud Optimized GeoTIFF of ``values`` (rows, columns), to add metadata to.

    It is made in memory, because GDAL does not report every failed write.
    """
    layout = {"height": len(values), "width": values.shape[1], "count": 1, "dtype": values.dtype}
    with rasterio.MemoryFile() as memory, warnings.catch_warnings():
        # A grid of 1 m cells whose corner is at 0, 0 looks to rasterio like no grid at all.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with memory.open("COG", **layout, compress="DEFLATE", **profile) as raster:
            raster.write(values, 1)
            yield raster
        path.write_bytes(memory.read())
