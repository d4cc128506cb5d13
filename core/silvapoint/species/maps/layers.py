"""A species map as a layer, a raster and a table of areas."""

import base64
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import rasterio.features
import shapely
from rasterio.windows import Window

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.geopackage import NOTE, free_name, write_geopackage
from silvapoint.io.mosaic import Grid
from silvapoint.io.names import tidy_name
from silvapoint.io.rasters import BLOCK, writing_geotiff
from silvapoint.io.vectors import Polygons
from silvapoint.jobs import provenance
from silvapoint.species.maps.style import qgis_style, rgb
from silvapoint.species.models.model import SpeciesPrediction

HECTARE = 10_000  # square metres
_SHAPES_AT_ONCE = 50_000  # when rasterising, to bound memory
MAX_BLOCKS = 5_000_000  # in a raster, whose index has 16 bytes for each


def class_fields(prefix: str, classes: Iterable[str]) -> list[str]:
    """A distinct field name for each class, of letters, digits and underscores."""
    names: list[str] = []
    for name in classes:
        names.append(free_name(prefix + re.sub(r"\W+", "_", name).strip("_"), names, "_"))
    return names


@dataclass(frozen=True)
class SpeciesLayer:
    """Features with results. ``fields`` gives the name that each result took."""

    table: gpd.GeoDataFrame
    fields: dict[str, str]
    colours: dict[str, str]
    fingerprints: np.ndarray  # of the polygons that the model was trained on

    @staticmethod
    def of(
        features: gpd.GeoDataFrame,
        results: dict[str, np.ndarray],
        colours: dict[str, str],
        fingerprints: np.ndarray,
    ) -> SpeciesLayer:
        """``features`` with ``results`` added under names that they do not have yet."""
        fields: dict[str, str] = {}
        for name in results:
            fields[name] = free_name(name, [*features.columns, *fields.values()])
        added = pd.DataFrame({fields[name]: results[name] for name in results}, features.index)
        return SpeciesLayer(features.join(added), fields, colours, fingerprints)

    def write(self, path: Path, name: str) -> None:
        note = {
            "fields": self.fields,
            "colours": self.colours,
            "trained_on": base64.b64encode(self.fingerprints.tobytes()).decode(),
        }
        style = qgis_style(self.colours, self.fields["species"], self.fields.get("confidence"))
        write_geopackage(
            path, name, self.table, style, json.dumps(note), provenance.as_text(seal=False)
        )


def result_fields(classes: list[str], prediction: SpeciesPrediction) -> dict[str, np.ndarray]:
    probabilities, names = prediction.probabilities, np.array([*classes, None], object)
    second = np.where(
        prediction.best < 0, -1, np.argsort(-probabilities, axis=1, kind="stable")[:, 1]
    )
    rounded = probabilities.astype(float).round(4)
    return {
        "species": names[prediction.best],
        "confidence": rounded.max(axis=1),
        "runner_up": names[second],
        "status": prediction.status,
        "reason": np.array([reason or None for reason in prediction.reason], object),
        **dict(zip(class_fields("p_", classes), rounded.T, strict=True)),
    }


@dataclass(frozen=True)
class SpeciesMap:
    """A map read back. Another program's has only ``shapes`` and ``species``."""

    shapes: np.ndarray
    species: np.ndarray  # text, "" for none
    confidence: np.ndarray
    reason: np.ndarray
    colours: dict[str, str]
    fingerprints: np.ndarray

    @staticmethod
    def of(polygons: Polygons, field: str | None, crs: pyproj.CRS) -> SpeciesMap:
        note = json.loads(polygons.notes.get(NOTE, "{}"))
        for warning in json.loads(polygons.notes.get("made_by", "{}")).get("warnings", ()):
            messages.warn(f"When the map was made: {warning}")
        fields = {
            key: name for key, name in note.get("fields", {}).items() if name in polygons.table
        }
        if not fields:  # a copy saved by a GIS keeps our fields, but not our note
            suffix = "_pred" if "species_pred" in polygons.table else ""
            for key in ("species", "confidence", "reason"):
                name = key + suffix if key + suffix in polygons.table else key
                if name in polygons.table:
                    fields[key] = name
        if not (field or "species" in fields):
            raise SilvapointError(f"{polygons.path} has no field 'species'. Set 'map_field'.")
        species = polygons.text(field or fields["species"])
        confidence = np.full(len(species), np.nan)
        reason = np.full(len(species), "no species", object)
        if field in (None, fields.get("species")):
            if "confidence" in fields:
                values = pd.to_numeric(polygons.table[fields["confidence"]], errors="coerce")
                confidence = values.to_numpy(float, na_value=np.nan)
            if "reason" in fields:
                given = polygons.text(fields["reason"])
                reason = np.where(given == "", reason, given)
        colours = {tidy_name(name): colour for name, colour in note.get("colours", {}).items()}
        fingerprints = np.frombuffer(base64.b64decode(note.get("trained_on", "")), "<u4")
        return SpeciesMap(polygons.shapes(crs), species, confidence, reason, colours, fingerprints)


def areas_of(
    classes: list[str], prediction: SpeciesPrediction, area: np.ndarray
) -> dict[str, np.ndarray]:
    """A row per species, and then per status without one. ``area`` (N,) is in square metres."""
    best = prediction.best
    members = [best == k for k in range(len(classes))]
    others = sorted(set(prediction.status[best < 0]))
    members += [prediction.status == status for status in others]
    hectares = np.array([area[rows].sum() for rows in members]) / HECTARE
    return {
        "species": np.array(classes + [""] * len(others)),
        "status": np.array(["ok"] * len(classes) + others),
        "patches": np.array([rows.sum() for rows in members]),
        "area_ha": hectares.round(4),
        "share": (hectares / hectares.sum()).round(4),
    }


def raster_grid(shapes: np.ndarray, cell: float) -> Grid:
    """Cells on multiples of ``cell`` that cover ``shapes``."""
    bounds = shapely.total_bounds(shapes) / cell
    grid = Grid.over(np.r_[np.floor(bounds[:2] + 1e-6), np.ceil(bounds[2:] - 1e-6)] * cell, cell)
    if math.ceil(grid.rows / BLOCK) * math.ceil(grid.columns / BLOCK) > MAX_BLOCKS:
        raise SilvapointError(
            f"The patches span {grid.columns * cell / 1000:,.0f} by {grid.rows * cell / 1000:,.0f} "
            f"km, too far for one raster of {cell:g} m cells. Set 'area' to one region at a time."
        )
    return grid


def _blocks(grid: Grid, shapes: np.ndarray) -> dict[tuple[int, int], list[int]]:
    """The ``shapes`` that reach into each block, in their order, by its first row and column."""
    west, south, east, north = shapely.bounds(shapes).T
    rows = np.clip((grid.north - np.c_[north, south]) / grid.cell, 0, grid.rows - 1)
    columns = np.clip((np.c_[west, east] - grid.west) / grid.cell, 0, grid.columns - 1)
    spans = (np.c_[rows, columns] // BLOCK).astype(int) * BLOCK
    members = defaultdict(list)
    for number, (top, bottom, left, right) in enumerate(spans.tolist()):
        for corner in product(range(top, bottom + 1, BLOCK), range(left, right + 1, BLOCK)):
            members[corner].append(number)
    return members


def write_raster(
    path: Path,
    grid: Grid,
    crs: pyproj.CRS,
    shapes: np.ndarray,
    species: np.ndarray,
    colours: dict[str, str],
) -> None:
    """A GeoTIFF of the ``species`` (N,) of ``shapes``, which is a name or None.

    Cells count the species from 1 in the order of ``colours``, and 0 is none.
    """
    # Cells, colour table and legend all come from this one mapping, so they cannot disagree.
    code_of = {name: code for code, name in enumerate(colours, 1)}
    shape_codes = np.array([0 if name is None else code_of[name] for name in species])
    named = np.flatnonzero(shape_codes)
    named = named[np.argsort(-shapely.area(shapes[named]), kind="stable")]  # small crowns on top
    size = (grid.rows, grid.columns)
    with writing_geotiff(path, size, "uint8", crs, grid.transform, nodata=0) as file:
        table = {code: (*rgb(colours[name]), 255) for name, code in code_of.items()}
        file.write_colormap(1, {0: (0, 0, 0, 0)} | table)
        file.set_band_description(1, "species")
        file.update_tags(MADE_BY=provenance.as_text())
        file.update_tags(1, **{f"CLASS_{code}": name for name, code in code_of.items()})
        for (top, left), members in _blocks(grid, shapes[named]).items():
            window = Window(left, top, min(BLOCK, grid.columns - left), min(BLOCK, grid.rows - top))
            codes = np.zeros((window.height, window.width), np.uint8)
            transform = grid.transform @ rasterio.Affine.translation(left, top)
            for part in np.array_split(named[members], 1 + len(members) // _SHAPES_AT_ONCE):
                coded_shapes = zip(shapes[part], shape_codes[part], strict=True)
                rasterio.features.rasterize(coded_shapes, out=codes, transform=transform)
            file.write(codes, 1, window=window)
