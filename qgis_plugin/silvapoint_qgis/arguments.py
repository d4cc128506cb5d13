"""Turn the values of Processing parameters into the engine's arguments."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis import core

from .definitions import BANDS, Declared, is_optional, key_of


def file_of(layer: Any) -> Path | None:
    """The local file that a layer shows."""
    parts = core.QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = parts.get("path")
    return Path(path).absolute() if path and os.path.exists(path) else None  # noqa: PTH110


def _crs_text(crs: Any) -> str | None:
    if not crs.isValid():
        return None
    return crs.authid() if crs.authid().startswith("EPSG:") else crs.toWkt()


def _matches_its_file(layer: Any) -> bool:
    """Whether reading the layer's file gives what QGIS shows."""
    provider = layer.dataProvider()
    unchanged = not (layer.subsetString() or layer.isModified()) and layer.crs() == provider.crs()
    whole = layer.fields().count() == provider.fields().count()
    path = file_of(layer)
    return unchanged and whole and path is not None and path.suffix.lower() in (".gpkg", ".shp")


class ArgumentReader:
    """Reads one run's values. ``read`` collects the files behind layers that were copied."""

    def __init__(self, algorithm: Any, values: dict[str, Any], context: Any) -> None:
        self.algorithm, self.values, self.context = algorithm, values, context
        self.read: list[Path] = []

    def _as(self, kind: str, key: str) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(self.values, key, self.context)

    def _given(self, key: str) -> bool:
        return self.values.get(key) not in (None, "", [], core.NULL)

    def _label(self, key: str) -> str:
        return self.algorithm.parameterDefinition(key).description()

    def _paths(self, key: str) -> list[Path]:
        """Files and folders as they are given, without loading them, and the files of layers."""
        given, paths = self.values[key] if self._given(key) else [], []
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, core.QgsProperty):
                value = value.valueAsString(self.context.expressionContext())[0]
            if isinstance(value, str) and not os.path.exists(value):  # noqa: PTH110
                value = (
                    core.QgsProcessingUtils.mapLayerFromString(value, self.context, False) or value
                )
            path = Path(value).absolute() if isinstance(value, (str, Path)) else file_of(value)
            if path is None:
                raise core.QgsProcessingException(
                    f"{self._label(key)}: '{value.name()}' is not a local file. Export it first."
                )
            paths.append(path)
        return paths

    def _polygons(self, key: str) -> str | None:
        if not self._given(key):
            return None
        # The engine repairs invalid polygons.
        check = self.context.invalidGeometryCheck()
        self.context.setInvalidGeometryCheck(
            core.QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck
        )
        source = self._as("Source", key)
        self.context.setInvalidGeometryCheck(check)
        if source is None:
            raise core.QgsProcessingException(self.algorithm.invalidSourceError(self.values, key))
        layer, value = self._as("VectorLayer", key), self.values[key]
        limited = isinstance(value, core.QgsProcessingFeatureSourceDefinition) and (
            value.selectedFeaturesOnly
            or value.featureLimit >= 0
            or getattr(value, "filterExpression", "")
        )
        path = file_of(layer) if layer is not None else None
        self.read += [path] if path else []
        if path and not limited and _matches_its_file(layer):
            name = (
                core.QgsProviderRegistry.instance()
                .decodeUri("ogr", layer.source())
                .get("layerName")
            )
            if name or "|" not in layer.source():
                return f"{path}|layername={name}" if name else str(path)

        copy = core.QgsProcessingUtils.generateTempFilename(f"{key.lower()}.gpkg")
        options = core.QgsVectorFileWriter.SaveVectorOptions()
        options.layerOptions = ["FID=silvapoint_row"]  # a field called fid need not be unique
        features = source.materialize(core.QgsFeatureRequest())
        if not features.featureCount():
            raise core.QgsProcessingException(
                f"{self._label(key)}: there are no features, or none is selected."
            )
        outcome = core.QgsVectorFileWriter.writeAsVectorFormatV3(
            features, copy, self.context.transformContext(), options
        )
        if outcome[0] != core.QgsVectorFileWriter.WriterError.NoError:
            raise core.QgsProcessingException(f"{self._label(key)}: {outcome[1]}")
        return copy

    def _area(self, key: str) -> str | None:
        polygons = self._polygons(f"{key}_LAYER")
        if not self._given(key):
            return polygons
        if polygons:
            raise core.QgsProcessingException(
                f"{self._label(key)}: give an extent or polygons, not both."
            )
        box, crs = self._as("Extent", key), _crs_text(self._as("ExtentCrs", key))
        sides = box.xMinimum(), box.xMaximum(), box.yMinimum(), box.yMaximum()
        return ",".join(f"{side:.9f}" for side in sides) + (f" [{crs}]" if crs else "")

    def _bands(self, declared: Declared) -> str | None:
        keys = {band: f"{band.upper()}_BAND" for band in BANDS}
        picked = [(self._as("Int", key), band) for band, key in keys.items() if self._given(key)]
        picked = [(number, band) for number, band in picked if number > 0]
        typed = self._as("String", key_of(declared))
        if not picked:
            return typed or None
        layer, roles = self._as("RasterLayer", f"{declared['of'].upper()}_LAYER"), dict(picked)
        if typed or layer is None or len(roles) < len(picked) or max(roles) > layer.bandCount():
            raise core.QgsProcessingException(
                f"Either type '{declared['label']}', or pick different bands of an imagery layer."
            )
        return ",".join(roles.get(number + 1, "other") for number in range(layer.bandCount()))

    def _path(self, declared: Declared) -> Any:
        kind, key = declared["kind"], key_of(declared)
        if kind in ("tiles", "rasters"):
            return self._paths(key) + self._paths(
                key + ("_LAYERS" if kind == "tiles" else "_LAYER")
            )
        if not self._given(key) and kind in ("file", "folder") and not declared["required"]:
            return declared["default"]
        if kind == "file" and self.values.get(key) in ("default", "scratch"):  # named models
            return self.values[key]
        paths = [path for suffix in ("", "_LAYER", "_FOLDER") for path in self._paths(key + suffix)]
        if not paths or (len(paths) > 1 and kind != "clouds"):
            raise core.QgsProcessingException(f"{declared['label']}: give one file or one layer.")
        return paths if kind == "clouds" else paths[0]

    def of(self, declared: Declared) -> Any:
        kind, key = declared["kind"], key_of(declared)
        if kind in ("tiles", "rasters", "cloud", "clouds", "file", "folder"):
            return self._path(declared)
        if kind in ("polygons", "area"):
            return self._polygons(key) if kind == "polygons" else self._area(key)
        if kind == "bands":
            return self._bands(declared)
        if not self._given(key) and (is_optional(declared) or declared["default"] is not None):
            return declared["default"]
        if kind == "choice":
            return declared["choices"][self._as("Enum", key)]
        if kind == "crs":
            return _crs_text(self._as("Crs", key))
        return self._as(
            {"switch": "Boolean", "integer": "Int", "number": "Double"}.get(kind, "String"), key
        )
