"""Write GeoPackages."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from silvapoint.io import ogr_paths

NOTE = "silvapoint"  # the key of our layers' metadata
_STYLES = "layer_styles"


def other_content(path: Path, layer: str) -> str:
    """What ``path`` holds besides Silvapoint's ``layer``, in words; "" if nothing."""
    source = ogr_paths.for_reading(path)
    try:
        for name, _ in pyogrio.list_layers(source):
            ours = NOTE in (pyogrio.read_info(source, layer=name)["layer_metadata"] or {})
            if name != _STYLES and not (ours and name == layer):
                return f"holds the layer '{name}', which would be lost"
    except pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError:
        return "exists, and is no GeoPackage of vector layers"
    return ""


def write_geopackage(
    path: Path,
    name: str,
    table: gpd.GeoDataFrame,
    style: str | None = None,
    note: str | None = "{}",
    made_by: str = "",
) -> None:
    """Write one layer, with its QGIS ``style`` and a ``note``, to a new file of any name.

    Without a note the layer counts as the user's, and is never overwritten.
    """
    # A user's own "fid" field may repeat, so the row numbers go by another name.
    key, outline = (free_name(name, table.columns, "_") for name in ("fid", "geom"))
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
    notes = {NOTE: note, "made_by": made_by}
    with warnings.catch_warnings(), ogr_paths.for_writing(path) as target:
        warnings.filterwarnings("ignore", ".*(extension|conformant|'crs' was not provided).*")
        try:
            pyogrio.write_dataframe(
                table,
                target,
                name,
                "GPKG",
                layer_metadata={name: text for name, text in notes.items() if text},
                dataset_options={"VERSION": "1.2"},
                layer_options={"FID": key, "GEOMETRY_NAME": outline},
            )
            if style:
                pyogrio.write_dataframe(pd.DataFrame([styles]), target, _STYLES, "GPKG")
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(f"the disk may be full ({error})") from error


def free_name(wanted: str, taken: Iterable[str], suffix: str = "_pred") -> str:
    """``wanted``, with ``suffix`` added until it differs from ``taken`` in more than case."""
    lowered = {name.casefold() for name in taken}
    while wanted.casefold() in lowered:
        wanted += suffix
    return wanted
