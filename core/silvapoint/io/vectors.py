"""Read polygons."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io import ogr_paths
from silvapoint.io.cloud import plain_name
from silvapoint.io.crs import metric_crs, reprojected, stated_crs
from silvapoint.io.files import errors_prefixed_with, reading
from silvapoint.io.names import name_key, unify_spelling
from silvapoint.io.table_headings import Column
from silvapoint.io.tables import read_table

_TABLES = (".csv", ".tsv", ".txt")
_OUTLINE = Column("WKT", "wkt, geometry, geom, the geom, wkt geom, geom wkt, geometry wkt")
# pyogrio's errors are RuntimeErrors, and so are pyproj's.
_UNREADABLE = (RuntimeError, ValueError, shapely.errors.ShapelyError)
_NO_POLYGONS = "It has no polygons. Buffer points to make crowns or plots."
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
        wanted = plain_name(name_key(field))
        alike = [name for name in names if plain_name(name_key(name)) == wanted]
        if field not in names and len(alike) != 1:
            raise SilvapointError(
                f"{self.path} has no field '{field}'. Its fields are: {', '.join(names) or 'none'}."
            )
        found = field if field in names else alike[0]

        def spelled(value: object) -> str:
            if not pd.api.types.is_scalar(value):
                raise SilvapointError(
                    f"The field '{found}' of {self.path} holds lists or objects. Choose a field "
                    "with one value for each polygon."
                )
            whole = isinstance(value, float) and value.is_integer()
            return "" if pd.isna(value) else f"{value:.0f}" if whole else str(value)

        return np.array(unify_spelling(map(spelled, self.table[found])), object)


def read_polygons(source: Path, crs: str | None = None) -> Polygons:
    """The one polygon layer of a file, or that named as in ``stands.gpkg|layername=oak``."""
    name, _, layer = str(source).partition("|layername=")
    path = Path(name)
    if not path.exists():
        raise SilvapointError(f"{path}: There is no such file.")
    is_table = path.suffix.lower() in _TABLES
    table, wkt, notes = _read_wkt_table(path) if is_table else _read_layer(path, layer)
    with errors_prefixed_with(path):
        outlines = table.geometry.to_numpy()
        corners, rows = shapely.get_coordinates(outlines, return_index=True)
        if len(broken := rows[~np.isfinite(corners).all(axis=1)]):
            raise SilvapointError(
                f"Feature {broken[0] + 1:,} has a corner without coordinates. Redraw or delete it."
            )
        if not (shapely.area(outlines) > 0).any():
            raise SilvapointError(_NO_POLYGONS)
        system = stated_crs(wkt, crs)
        # GDAL gives GeoJSON that names no system the standard's, whatever its coordinates are.
        if system.is_geographic and (np.abs(corners) > [360, 90]).any():
            system = stated_crs(None, crs) if crs else system
            if system.is_geographic:
                raise SilvapointError(
                    f"Its coordinates are not the longitude and latitude of {system.name}. Set "
                    "'crs' to the system that they are in."
                )
            messages.note(
                f"{path.name}: Its coordinates are not degrees, so they are {system.name}."
            )
            table = table.set_crs(system, allow_override=True)
    return Polygons(path, table, system, notes)


def _read_wkt_table(path: Path) -> tuple[gpd.GeoDataFrame, str | None, dict[str, str]]:
    """As ``_read_layer``, for a table with outlines as WKT. Its fields are text."""
    sheet = read_table(path, [_OUTLINE], "a column 'WKT' or 'geometry' with the polygons as WKT")
    text = np.array(sheet.text(_OUTLINE), object)
    with np.errstate(invalid="ignore"):  # corners that are NaN are reported later
        outlines = shapely.from_wkt(text, on_invalid="fix")
    if len(broken := np.flatnonzero(shapely.is_missing(outlines) & (text != ""))):
        raise sheet.cell_error(
            _OUTLINE, broken[0], "is not whole WKT. A GeoPackage keeps outlines of any length"
        )
    fields = {}
    for place, heading in enumerate(sheet.headings):
        if heading in fields:
            raise sheet.error(f"It has two columns '{heading}'. Delete or rename one.")
        if heading not in ("", "geometry") and place != sheet.place(_OUTLINE):
            fields[heading] = sheet.text_at(place)
    sheet.report(others="Fields")
    wkt = None
    if (projection := path.with_suffix(".prj")).exists():  # GDAL writes one beside a table
        with reading(projection):
            wkt = pyproj.CRS(projection.read_text(encoding="utf-8-sig")).to_wkt()
    return gpd.GeoDataFrame(fields, geometry=outlines, crs=wkt), wkt, {}


def _read_layer(path: Path, layer: str) -> tuple[gpd.GeoDataFrame, str | None, dict[str, str]]:
    """The features of ``layer`` or of the only one, their CRS as WKT, and the layer's metadata."""
    with errors_prefixed_with(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Non closed ring|Measured .M. geometry")
        try:
            source = ogr_paths.for_reading(path)
            layer = layer or _only_layer(source)
            # pyogrio takes text that declares no encoding for Latin-1 or the system's, and would
            # garble any other without a word.
            declared = pyogrio.read_info(source, layer=layer)["encoding"] == "UTF-8"
            options = {"layer": layer, "encoding": None if declared else "UTF-8"}
            info = pyogrio.read_info(source, **options)
            table = pyogrio.read_dataframe(source, on_invalid="fix", **options)
        except UnicodeDecodeError as error:
            raise SilvapointError(_not_utf8(path, error)) from None
        except _UNREADABLE as error:
            raise SilvapointError(f"It cannot be read as a vector file ({error}).") from error
        if not isinstance(table, gpd.GeoDataFrame):
            raise SilvapointError(f"Its layer {layer} is a table without polygons.")
    for field, kind in zip(info["fields"], info["dtypes"], strict=True):
        if kind.startswith("int") and field in table and table[field].dtype.kind == "f":
            table[field] = table[field].astype("Int64")  # it has empty cells
    return table, table.crs and table.crs.to_wkt(), info["layer_metadata"] or {}


def _only_layer(source: str) -> str:
    layers = [name for name, kind in pyogrio.list_layers(source) if kind and "Point" not in kind]
    if len(layers) > 1:
        raise SilvapointError(
            f"It has the layers {', '.join(layers)}. Add |layername={layers[0]} to its name."
        )
    if not layers:
        raise SilvapointError(_NO_POLYGONS)
    return layers[0]


def _not_utf8(path: Path, error: UnicodeDecodeError) -> str:
    text = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="backslashreplace")
    remedy = "Save it again with the encoding UTF-8, as QGIS does"
    if path.suffix.lower() == ".shp":
        remedy += f", or write its code page, such as 1252, into a file {path.stem}.cpg beside it"
    return f"Its text is not UTF-8, as in '{text}'. {remedy}."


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
    system = usual if usual and not extent[5] else stated_crs(extent[5], crs)
    return Polygons(Path("the area"), gpd.GeoDataFrame(geometry=[box]), system, {})
