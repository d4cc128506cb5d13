"""Read polygons and write GeoPackages."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io import provenance
from silvapoint.io.cloud import find_name
from silvapoint.io.crs import metric_crs, reprojected, stated_crs
from silvapoint.io.files import concerning
from silvapoint.io.tables import unify_spelling

NOTE = "silvapoint"  # the key of our layers' metadata
_EXTENT = re.compile(r"\s*,\s*".join([r"(-?\d+\.?\d*)"] * 4) + r"\s*(?:\[(.*)\])?", re.DOTALL)
_STYLES = "layer_styles"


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
    with concerning(path):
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


def protect_layers(path: Path) -> None:
    """Refuse to replace a GeoPackage that holds any layer but one of Silvapoint's."""
    if path.suffix.lower() != ".gpkg":
        raise SilvapointError(f"The output's name must end in .gpkg, unlike {path.name}.")
    if not path.is_file() or not path.stat().st_size:
        return
    if path.with_name(path.name + "-wal").exists():  # SQLite would replay it into the new file
        raise SilvapointError(
            f"{path} is open in another program. Close it, or choose another name."
        )
    try:
        foreign = [
            name
            for name, _ in pyogrio.list_layers(path)
            if name != _STYLES
            and NOTE not in (pyogrio.read_info(path, layer=name)["layer_metadata"] or {})
        ]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        raise SilvapointError(f"{path} exists and is no GeoPackage. Choose another name.") from None
    if foreign:
        raise SilvapointError(
            f"{path} holds the layer '{foreign[0]}', which would be lost. Choose another name."
        )


def write_geopackage(
    path: Path,
    name: str,
    table: gpd.GeoDataFrame,
    style: str | None = None,
    note: str | None = "{}",
) -> None:
    """Write one layer, with its QGIS ``style`` and a ``note``, to a new file of any name.

    Without a note the layer counts as the user's, and is never overwritten.
    """
    # A user's own "fid" field may repeat, so the row numbers go by another name.
    key, outline = (free_name(own, table.columns, "_") for own in ("fid", "geom"))
    styles = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": name,
        "f_geometry_column": outline,
        "styleName": "Silvapoint",
        "styleQML": style,
        "styleSLD": "",
        "useAsDefault": True,
        "description": "",
        "update_time": pd.Timestamp(0),
    }
    notes = {NOTE: note, "made_by": provenance.as_text()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(extension|conformant|'crs' was not provided).*")
        try:
            pyogrio.write_dataframe(
                table,
                path,
                name,
                "GPKG",
                layer_metadata={key: own for key, own in notes.items() if own},
                dataset_options={"VERSION": "1.2"},
                layer_options={"FID": key, "GEOMETRY_NAME": outline},
            )
            if style:
                pyogrio.write_dataframe(pd.DataFrame([styles]), path, _STYLES, "GPKG")
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(str(error)) from error


def free_name(wanted: str, taken: Iterable[str], suffix: str = "_pred") -> str:
    """``wanted``, with ``suffix`` added until it differs from ``taken`` in more than case."""
    lowered = {name.casefold() for name in taken}
    while wanted.casefold() in lowered:
        wanted += suffix
    return wanted
