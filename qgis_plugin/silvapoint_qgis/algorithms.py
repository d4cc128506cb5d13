"""The algorithms: one per declared tool, and one that sets up the engine."""

from __future__ import annotations

import html
import re
from pathlib import Path
from typing import Any, Callable

from qgis import core

from . import outputs
from .arguments import ArgumentReader
from .bundle import FOLDER, TOOLS, bridge
from .catalogue import SET_UP, AlgorithmEntry
from .definitions import Declared, definitions_of, is_optional, key_of

# How the engine's messages name a parameter.
_MENTION = re.compile(r"(\b(?:[Ss]et|Give|needs|or)|(?<='),) '(\w+)'")


class _FeedbackMonitor(bridge.Monitor):
    def __init__(self, feedback: Any, reworded: Callable[[str], str] = str) -> None:
        self.feedback, self.reworded, self.stage = feedback, reworded, ""

    def warn(self, text: str) -> None:
        self.feedback.pushWarning(f"Warning: {self.reworded(text)}")

    def report(self, share: float, stage: str) -> None:
        self.feedback.setProgress(100 * share)
        if stage != self.stage:
            self.stage = stage
            self.feedback.setProgressText(stage)

    def cancelled(self) -> bool:
        return bool(self.feedback.isCanceled())


def _with_labels(text: str) -> str:
    """``text`` with commands named as the toolbox names them."""
    for name, tool in TOOLS.items():
        text = text.replace(f"'{name.replace('_', ' ')}'", f"'{tool['label']}'")
    return text


class _Algorithm(core.QgsProcessingAlgorithm):
    def groupId(self) -> str:
        return self.group().lower().replace(" ", "")

    def tags(self) -> list[str]:
        return ["lidar", "forest", "tree", "point cloud", *self.group().lower().split()]

    def icon(self) -> Any:
        return self.provider().icon() if self.provider() else super().icon()


class ToolAlgorithm(_Algorithm):
    def __init__(self, entry: AlgorithmEntry) -> None:
        super().__init__()
        self.entry, self.declared = entry, entry.parameters

    def createInstance(self) -> ToolAlgorithm:
        return ToolAlgorithm(self.entry)

    def name(self) -> str:
        return self.entry.name or self.entry.tool.replace("_", "")

    def displayName(self) -> str:
        return self.entry.label or TOOLS[self.entry.tool]["label"]

    def group(self) -> str:
        return self.entry.group

    def shortDescription(self) -> str:
        return _with_labels(TOOLS[self.entry.tool]["help"])

    def shortHelpString(self) -> str:
        def text(help_text: str) -> str:
            return html.escape(_with_labels(help_text), quote=False)

        items = (
            f"<b>{parameter['label']}</b>: {text(parameter['help'])}"
            for parameter in self.declared
            if not parameter["advanced"]
        )
        return "\n".join([text(self.shortDescription()), *items])

    def initAlgorithm(self, configuration: Any = None) -> None:
        for declared in self.declared:
            for definition in definitions_of({**declared, "help": _with_labels(declared["help"])}):
                self.addParameter(definition)

    def checkParameterValues(self, values: dict[str, Any], context: Any) -> tuple[bool, str]:
        """QGIS would load clouds to check them, refuse some, and leave sidecars by the others."""
        clouds = {
            definition.name()
            for definition in self.parameterDefinitions()
            if definition.type() in ("multilayer", "pointcloud")
        }
        return super().checkParameterValues(
            {name: value for name, value in values.items() if name not in clouds}, context
        )

    def _destination(self, declared: Declared, values: dict[str, Any], context: Any) -> Path | None:
        key, suffix = key_of(declared), declared["suffix"]
        if is_optional(declared) and not values.get(key):
            return None
        layer = suffix in (".gpkg", ".tif")
        text = (self.parameterAsOutputLayer if layer else self.parameterAsFileOutput)(
            values, key, context
        )
        if text.startswith(("memory:", "ogr:", "postgres:")):
            raise core.QgsProcessingException(
                f"{declared['label']}: choose a file, or a temporary file."
            )
        self.details[key] = outputs.defer_loading(context, text)
        if not text and is_optional(declared):  # as the batch dialog gives an empty cell
            return None
        path = Path(text).absolute()
        if suffix != outputs.COPC or path == outputs.as_copc(path):
            return path
        # The user did not name the file that has the ending which COPC needs.
        copy = outputs.as_copc(path)
        if copy.exists() and not self.parameterAsBoolean(values, "OVERWRITE", context):
            return outputs.numbered(copy)
        return copy

    def prepareAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> bool:
        """Layers are read here, on the main thread."""
        reader = ArgumentReader(self, values, context)
        self.details: dict[str, Any] = {}
        self.results = [
            parameter for parameter in self.declared if parameter["kind"].endswith("output")
        ]
        self.arguments = {
            parameter["name"]: reader.of(parameter)
            for parameter in self.declared
            if parameter not in self.results
        }
        asked = {
            parameter["name"]: self._destination(parameter, values, context)
            for parameter in self.results
        }
        paths = [path for path in asked.values() if path]
        for name, path in asked.items():
            if path and path.resolve() in map(Path.resolve, reader.read):
                raise core.QgsProcessingException(
                    f"The output {path} is also an input. Choose another name."
                )
            self.arguments[name] = (
                outputs.free_path(path, context.project(), paths) if path else None
            )
            if self.arguments[name] != path:
                feedback.pushWarning(
                    f"QGIS would go on showing the old {path}, so {self.arguments[name]} is "
                    "written instead."
                )
        return True

    def _in_dialog_terms(self, message: str) -> str:
        labels = {parameter["name"]: parameter["label"] for parameter in self.declared}
        return _MENTION.sub(lambda found: f"{found[1]} '{labels.get(found[2], found[2])}'", message)

    def processAlgorithm(
        self, values: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, str]:
        monitor = _FeedbackMonitor(feedback, self._in_dialog_terms)
        try:
            engine = bridge.find_engine(monitor)
            if not engine.ready:
                raise bridge.EngineError(f"{engine.describe()} Run 'Set up engine' first.")
            summary = engine.run(self.entry.tool, self.arguments, monitor)
        except bridge.Cancelled:
            return {}
        except bridge.EngineError as error:
            raise core.QgsProcessingException(self._in_dialog_terms(str(error))) from None
        for line in filter(None, summary.splitlines()):
            feedback.pushConsoleInfo(line.replace("  ", "\N{NO-BREAK SPACE}" * 2))
        written = {
            key_of(parameter): self.arguments[parameter["name"]] for parameter in self.results
        }
        for key, path in written.items():
            self._show(context, key, path)
        return {key: str(path) for key, path in written.items() if path}

    def _show(self, context: Any, key: str, path: Path | None) -> None:
        if path is None:
            return
        if self.details.get(key) is not None:
            outputs.show(context, path, self.details[key])
        inside = [file for pattern in self.entry.shown for file in sorted(path.glob(pattern))]
        files = [path] if path.name.endswith(outputs.COPC) else inside[: outputs.MAX_LAYERS_LOADED]
        for file in files:
            of_several = file != path and self.entry.shown[0].startswith("*/")
            prefix = f"{file.relative_to(path).parts[0]} " if of_several else ""
            outputs.show_file(context, file, key, prefix)


class SetUpEngine(_Algorithm):
    def createInstance(self) -> SetUpEngine:
        return SetUpEngine()

    def name(self) -> str:
        return "setupengine"

    def displayName(self) -> str:
        return "Set up engine"

    def group(self) -> str:
        return SET_UP

    def shortHelpString(self) -> str:
        return (
            "Installs, updates or repairs the engine that the other algorithms run in. That takes "
            "a few minutes, internet access and about 2 GB (5 GB with an NVIDIA GPU). It needs no "
            "administrator rights and leaves the Python of QGIS as it is. After a cancelled or "
            "broken download, run it again.\n<b>Existing engine</b>: without internet access, "
            "the folder of a Python environment that already has Silvapoint."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        folder = core.QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(
            core.QgsProcessingParameterFile("EXISTING", "Existing engine", folder, optional=True)
        )
        self.addOutput(core.QgsProcessingOutputString("PYTHON", "The engine's Python"))

    def processAlgorithm(
        self, values: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, str]:
        existing = self.parameterAsFile(values, "EXISTING", context)
        monitor = _FeedbackMonitor(feedback)
        try:
            if existing:
                engine = bridge.use_existing(Path(existing), monitor)
            else:
                engine = bridge.set_up_private(
                    next(FOLDER.glob(f"*-{bridge.VERSION}-*.whl")), monitor
                )
        except bridge.Cancelled:
            return {}
        except bridge.EngineError as error:
            raise core.QgsProcessingException(str(error)) from None
        feedback.pushInfo(engine.describe())
        return {"PYTHON": str(engine.python)}
