"""The provider, and the plugin that registers it."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms import SetUpEngine, ToolAlgorithm
from .bundle import FOLDER, bridge
from .catalogue import entries


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "silvapoint"

    def name(self) -> str:
        return "Silvapoint"

    def versionInfo(self) -> str:
        return bridge.VERSION

    def svgIconPath(self) -> str:
        return str(FOLDER / "icon.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(SetUpEngine())
        for entry in entries():
            self.addAlgorithm(ToolAlgorithm(entry))
        for path in sorted(FOLDER.glob("models/*.model3")):
            model = QgsProcessingModelAlgorithm()
            if model.fromFile(str(path)):
                self.addAlgorithm(model)


class Plugin:
    def __init__(self) -> None:
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider("silvapoint")
            self.provider = None
