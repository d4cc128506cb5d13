"""Read polygons."""

import re
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import find_name
from silvapoint.io.crs import metric_crs, reprojected, stated_crs
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.tables import unify_spelling

_EXTENT = re.compile(r"\s*,\s*".join([r"(-?\d+\.?\d*)"] * 4) + r"\s*(?:\[(.*)\])?", re.DOTALL)


@dataclass(frozen=True)
class Polygons:
    path: Path
    table: gpd.GeoDataFrame
    crs: pyproj.CRS
    notes: dict[str, str]  # the layer's metadata

    @property
    def files(self) -> list[Path]:
        """The file, and the others that make up a shapefile."""
        parts = (".shx", ".dbf", ".prj", ".cpg") if self.path.suffix.lower() == ".shp" else ()
        return [self.path, *map(self.path.with_suffix, parts)]

    def metric_crs(self) -> pyproj.CRS:
        return metric_crs(self.crs, *self.table.total_bounds[:2])

    def shapes(self, crs: pyproj.CRS) -> np.ndarray:
        """Valid flat polygons in ``crs``. A feature without an area gives an empty one."""
        shapes = shapely.force_2d(self.table.geometry.to_numpy())
        shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        shapes[~(shapely.area(shapes) > 0)] = shapely.Polygon()
        return reprojected(shapes, self.crs, crs)

    def text(self, field: str) -> np.ndarray:
        """A field as text, "" where it is empty, with one spelling per value."""
        names = [name for name in self.table.columns if name != self.table.geometry.name]
        found = find_name(names, field)
        if found is None:
            raise SilvapointError(
                f"{self.path} has no field '{field}'. Its fields are: {', '.join(names) or 'none'}."
            )

        def spelled(value: object) -> str:
            whole = isinstance(value, float) and value.is_integer()
            return "" if pd.isna(value) else f"{value:.0f}" if whole else str(value)

        return np.array(unify_spelling(map(spelled, self.table[found])), object)


def read_polygons(source: Path, crs: str | None = None) -> Polygons:
    """The one polygon layer of a file, or that named as in ``stands.gpkg|layername=oak``."""
    name, _, layer = str(source).partition("|layername=")
    path = Path(name)
    with errors_prefixed_with(path):
        if not path.exists():
            raise SilvapointError("There is no such file.")
        try:
            layers = [n for n, kind in pyogrio.list_layers(path) if kind and "Point" not in kind]
            if not layer and len(layers) > 1:
                raise SilvapointError(
                    f"It has the layers {', '.join(layers)}. Add |layername={layers[0]} to its "
                    "name."
                )
            if not (layer or layers):
                raise SilvapointError("It has no polygons. Buffer points to make crowns or plots.")
            table = pyogrio.read_dataframe(path, layer=layer or layers[0])
            info = pyogrio.read_info(path, layer=layer or layers[0])
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise SilvapointError(f"It cannot be read as a vector file ({error}).") from error
        if not (shapely.area(table.geometry.to_numpy()) > 0).any():
            raise SilvapointError("It has no polygons.")
        for field, kind in zip(info["fields"], info["dtypes"], strict=True):
            if kind.startswith("int") and table[field].dtype.kind == "f":  # it has empty cells
                table[field] = table[field].astype("Int64")
        own = stated_crs(table.crs and table.crs.to_wkt(), crs)
        return Polygons(path, table, own, info["layer_metadata"] or {})


def read_area(area: str, crs: str | None, usual: pyproj.CRS | None) -> Polygons:
    """The polygons of a file, or an extent as QGIS writes it: "west,east,south,north [CRS]".

    An extent that names no CRS is in the ``usual`` one.
    """
    if not (extent := _EXTENT.fullmatch(area.strip())):
        return read_polygons(Path(area), crs)
    west, east, south, north = map(float, extent.groups()[:4])
    if not (west < east and south < north):
        raise SilvapointError(f"The area '{area[:80]}' is empty. Give west,east,south,north.")
    box = shapely.segmentize(
        shapely.box(west, south, east, north), (east - west + north - south) / 16
    )
    own = usual if usual and not extent[5] else stated_crs(extent[5], crs)
    return Polygons(Path("the area"), gpd.GeoDataFrame(geometry=[box]), own, {})
