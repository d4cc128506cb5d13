"""Turn a declared parameter into those of Processing.

A file chooser takes files or folders but not both, and neither takes a project's layers. One
declared source may therefore become two parameters, such as LIDAR and LIDAR_LAYERS.
"""

from __future__ import annotations

from typing import Any, Dict

from qgis import core

Declared = Dict[str, Any]
BANDS = {"red": "Red band", "green": "Green band", "blue": "Blue band", "nir": "Near-infrared band"}
_FILTERS = {
    ".safetensors": "Models (*.safetensors)",
    ".html": "HTML files (*.html)",
    ".csv": "CSV files (*.csv)",
    ".laz": "LAZ files (*.laz);;LAS files (*.las);;PLY files (*.ply);;Text files (*.txt)",
    ".copc.laz": "COPC files (*.laz)",
}
_SOURCE = core.QgsProcessing.SourceType


def key_of(declared: Declared) -> str:
    return (
        "INPUT"
        if declared["name"] in ("inputs", "predicted")
        else declared["name"].rstrip("_").upper()
    )


def is_optional(declared: Declared) -> bool:
    needed = declared["required"] or declared["command_required"] or declared["command_default"]
    return not needed and declared["default"] in (None, "")


def _path(key: str, label: str, declared: Declared, folder: bool, optional: bool) -> Any:
    kinds = core.QgsProcessingParameterFile.Behavior
    return core.QgsProcessingParameterFile(
        key,
        label,
        kinds.Folder if folder else kinds.File,
        defaultValue=declared["default"],
        optional=optional,
        fileFilter=f"{_FILTERS.get(declared['suffix'], '')};;All files (*)".lstrip(";"),
    )


def _polygons(key: str, label: str, optional: bool) -> Any:
    return core.QgsProcessingParameterFeatureSource(
        key, label, [_SOURCE.TypeVectorPolygon], optional=optional
    )


def _destination(key: str, label: str, suffix: str, optional: bool) -> Any:
    if suffix == ".gpkg":
        return core.QgsProcessingParameterVectorDestination(key, label, _SOURCE.TypeVectorPolygon)
    if suffix == ".tif":
        return core.QgsProcessingParameterRasterDestination(key, label, None, optional, False)
    if suffix == "/":
        return core.QgsProcessingParameterFolderDestination(key, label, None, optional)
    return core.QgsProcessingParameterFileDestination(key, label, _FILTERS[suffix], None, optional)


def _value(key: str, label: str, declared: Declared, optional: bool) -> Any:
    kind, default = declared["kind"], declared["default"]
    if kind == "switch":
        return core.QgsProcessingParameterBoolean(key, label, default)
    if kind == "choice":
        choices = declared["choices"]
        return core.QgsProcessingParameterEnum(
            key, label, choices, False, choices.index(default or choices[0])
        )
    if kind == "crs":
        return core.QgsProcessingParameterCrs(key, label, optional=True)
    if declared["bounds"]:
        types = core.QgsProcessingParameterNumber.Type
        label += f" ({declared['unit']})" if declared["unit"] else ""
        number = types.Integer if kind == "integer" else types.Double
        return core.QgsProcessingParameterNumber(
            key, label, number, default, optional, *declared["bounds"]
        )
    if kind == "field" and declared["of"]:
        return core.QgsProcessingParameterField(
            key, label, None, declared["of"].upper(), optional=optional
        )
    return core.QgsProcessingParameterString(key, label, default or None, False, optional)


def _definitions(declared: Declared) -> tuple[list[Any], list[Any]]:
    """Those that are advanced only if ``declared`` is, and those that always are."""
    kind = declared["kind"]
    key = key_of(declared)
    label = declared["label"]
    optional = is_optional(declared)
    if kind in ("tiles", "rasters"):
        folder = _path(key, f"{label} folder", declared, True, True)
        if kind == "rasters":
            return [
                folder,
                core.QgsProcessingParameterRasterLayer(
                    f"{key}_LAYER", f"{label} layer or file", optional=True
                ),
            ], []
        return [
            folder,
            core.QgsProcessingParameterMultipleLayers(
                f"{key}_LAYERS", f"{label} layers or files", _SOURCE.TypePointCloud, optional=True
            ),
        ], []
    if kind == "clouds":
        folder = _path(f"{key}_FOLDER", "Or a folder of them", declared, True, True)
        one, layer = _definitions({**declared, "kind": "cloud"})[0]
        return [one, folder], [layer]
    if kind == "cloud":
        layer = core.QgsProcessingParameterPointCloudLayer(
            f"{key}_LAYER", "Or a point-cloud layer", optional=True
        )
        return [_path(key, label, declared, False, True), layer], []
    if kind == "bands":
        parent = f"{declared['of'].upper()}_LAYER"
        pickers = [
            core.QgsProcessingParameterBand(f"{band.upper()}_BAND", name, None, parent, True)
            for band, name in BANDS.items()
        ]
        return [_value(key, label, declared, True)], pickers
    if kind == "area":
        extent = core.QgsProcessingParameterExtent(key, label, optional=True)
        return [extent], [_polygons(f"{key}_LAYER", f"{label} as polygons", True)]
    if kind == "polygons":
        return [_polygons(key, label, optional)], []
    if kind in ("file", "folder"):
        return [_path(key, label, declared, kind == "folder", not declared["required"])], []
    if kind.endswith("output"):
        return [_destination(key, label, declared["suffix"], optional)], []
    return [_value(key, label, declared, optional)], []


def definitions_of(declared: Declared) -> list[Any]:
    shown, advanced = _definitions(declared)
    for definition in shown + advanced:
        definition.setHelp(declared["help"])
    for definition in shown + advanced if declared["advanced"] else advanced:
        definition.setFlags(
            definition.flags() | core.QgsProcessingParameterDefinition.Flag.FlagAdvanced
        )
    return shown + advanced
