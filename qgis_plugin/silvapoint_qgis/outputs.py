"""Choose where outputs go, and have them load with their styles."""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any

from qgis import core
from qgis.PyQt.QtGui import QColor

from .arguments import file_of

COPC = ".copc.laz"
MAX_LAYERS_LOADED = 20
_post_processors: list[Any] = []  # QGIS skips a post-processor that Python has collected


def _split(path: Path) -> tuple[str, str]:
    suffix = COPC if path.name.lower().endswith(COPC) else path.suffix
    return path.name[: len(path.name) - len(suffix)], suffix


def as_copc(path: Path) -> Path:
    return path.with_name(_split(path)[0] + COPC)


def _has_sidecar(path: Path) -> bool:
    return _split(path)[1].lower() in (".las", ".laz") and as_copc(path).exists()


def numbered(path: Path) -> Path:
    """The first of NAME_2, NAME_3 and so on that is free."""
    stem, suffix = _split(path)
    names = (path.with_name(f"{stem}_{number}{suffix}") for number in count(2))
    return next(name for name in names if not (name.exists() or _has_sidecar(name)))


def free_path(path: Path, project: Any, rewritten: list[Path]) -> Path:
    """``path``, or a numbered one if QGIS would go on showing what is there now.

    That is so if the project has the file open, or if a cloud has a COPC sidecar from an earlier
    viewing that is not among the ``rewritten``. Deleting either can crash QGIS.
    """
    layers = project.mapLayers().values() if project else ()
    opened = {file.resolve() for file in map(file_of, layers) if file}

    def in_use(folder: Path) -> bool:
        return any(folder.resolve() in file.parents for file in opened)

    if (path / "silvapoint.json").exists() and in_use(path):  # results that a run would replace
        folders = (path.with_name(f"{path.name}_{number}") for number in count(2))
        return next(folder for folder in folders if not folder.exists())
    stale = _has_sidecar(path) and (
        as_copc(path) not in rewritten or as_copc(path).resolve() in opened
    )
    if not (stale or path.resolve() in opened):
        return path
    return numbered(path)


def _show_classes(layer: Any) -> None:
    """A legend of species, in place of one of 256 numbers."""
    from osgeo import gdal

    raster = gdal.Open(layer.source())
    band = raster.GetRasterBand(1)
    tags = band.GetMetadata()
    names = {
        int(key[len("CLASS_") :]): name for key, name in tags.items() if key.startswith("CLASS_")
    }
    if names:
        classes = [
            core.QgsPalettedRasterRenderer.Class(
                code, QColor(*band.GetColorTable().GetColorEntry(code)), name
            )
            for code, name in sorted(names.items())
        ]
        layer.setRenderer(core.QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))


class _Styler(core.QgsProcessingLayerPostProcessorInterface):
    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        layer.loadDefaultStyle()
        if isinstance(layer, core.QgsRasterLayer):
            _show_classes(layer)
        layer.triggerRepaint()


def show(context: Any, path: Path, details: Any) -> None:
    """Load ``path`` when the run ends."""
    _post_processors.append(_Styler())
    details.setPostProcessor(_post_processors[-1])
    context.addLayerToLoadOnCompletion(str(path), details)


def show_file(context: Any, path: Path, key: str, prefix: str) -> None:
    """As ``show``, for a file that is no layer destination, if this QGIS can display it."""
    hints = core.QgsProcessingUtils.LayerHint
    cloud = path.name.lower().endswith(COPC)
    if context.project() and not (
        cloud and "copc" not in core.QgsProviderRegistry.instance().providerList()
    ):
        hint = hints.PointCloud if cloud else hints.UnknownType
        name = _split(path)[0]
        name = key.replace("_", " ").capitalize() if name == key else name  # a temporary file
        show(
            context,
            path,
            core.QgsProcessingContext.LayerDetails(prefix + name, context.project(), key, hint),
        )


def defer_loading(context: Any, path: str) -> Any:
    """Take ``path`` off the layers to load, until it exists. Returns its details if it was on."""
    layers = context.layersToLoadOnCompletion()
    details = layers.pop(path, None)
    context.setLayersToLoadOnCompletion(layers)
    return details
