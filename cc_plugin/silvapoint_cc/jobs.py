"""The work behind the menu and the batch script. Nothing here needs a window."""

from __future__ import annotations

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import pycc

from . import clouds
from .bundle import TOOLS, bridge

# The fields that `segment` adds, and the colour scale of each.
_RESULTS = {"component": "component", "wood_prob": "wood_prob", "height_above_ground": ""}
CORRECTIONS = "wood_correction"
_INPUT_FIELDS = ("classification", "withheld", "withheld_flag", CORRECTIONS)
PARTS = {"wood": 1, "leaf": 0, "ground": 2, "unusable": -1}
_FUELS = {
    "ground": 1,
    "stem": 2,
    "branch": 3,
    "canopy foliage": 4,
    "surface foliage": 5,
    "shrub wood": 6,
    "coarse debris": 7,
    "fine debris": 8,
    "unusable": -1,
}


def _normalised(name: str) -> str:
    """As the engine compares field names."""
    return re.sub("^scalar_", "", name.strip().lower().replace(" ", "_"))


def file_stem(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:60].strip() or "cloud"


class _RewordingMonitor(bridge.Monitor):
    """A monitor whose warnings are put into other words."""

    def __init__(self, monitor: bridge.Monitor, reword: Callable[[str], str]) -> None:
        self.monitor, self.reword = monitor, reword

    def report(self, share: float, stage: str) -> None:
        self.monitor.report(share, stage)

    def warn(self, text: str) -> None:
        self.monitor.warn(self.reword(text.replace(".npy", "")))

    def cancelled(self) -> bool:
        return self.monitor.cancelled()


class _FileExchange:
    """Clouds as files in a scratch folder, and the engine's messages about those files."""

    def __init__(self, folder: Path, engine: bridge.Engine, monitor: bridge.Monitor) -> None:
        self.inputs, self.outputs = folder / "in", folder / "out"
        self.inputs.mkdir()
        self.engine, self.monitor = engine, monitor
        self.files: list[Path] = []

    def send(self, cloud: pycc.ccPointCloud, wanted: Sequence[str]) -> None:
        """Write ``cloud``, with those of the ``wanted`` fields that it has in any spelling."""
        clouds.require_points(cloud)
        plain = {_normalised(name) for name in wanted} - set("xyz")
        names = [name for name in clouds.field_names(cloud) if _normalised(name) in plain]
        self.send_records(cloud.getName(), clouds.as_records(cloud, names))

    def send_records(self, name: str, records: np.ndarray) -> None:
        if self.monitor.cancelled():
            raise bridge.Cancelled
        stem = file_stem(name)
        if stem.lower() in {file.stem.lower() for file in self.files}:
            stem += f" ({len(self.files) + 1})"
        self.files.append(self.inputs / f"{stem}.npy")
        np.save(self.files[-1], records)

    def run(self, tool: str, arguments: dict[str, Any]) -> str:
        monitor = _RewordingMonitor(self.monitor, lambda text: self._reworded(text, tool))
        try:
            return self._reworded(self.engine.run(tool, arguments, monitor), tool)
        except bridge.EngineError as error:
            raise bridge.EngineError(self._reworded(str(error), tool)) from None

    def _reworded(self, text: str, tool: str) -> str:
        """``text`` with clouds and the dialog's labels in place of files and parameter names."""
        for file in self.files:
            for spelling in (file, self.outputs / file.name):
                text = text.replace(str(spelling), file.stem)
            text = text.replace(file.name, file.stem.ljust(len(file.name)))  # tables stay aligned
        for parameter in TOOLS[tool]["parameters"]:
            text = text.replace(f" ('{parameter['name']}')", "")
            text = text.replace(f"'{parameter['name']}'", f"'{parameter['label']}'")
        return text.replace("files failed", "clouds failed").replace("were written", "were done")


@contextlib.contextmanager
def file_exchange(engine: bridge.Engine, monitor: bridge.Monitor) -> Iterator[_FileExchange]:
    with tempfile.TemporaryDirectory(prefix="silvapoint-") as folder:
        yield _FileExchange(Path(folder), engine, monitor)


def _apply_labels(cloud: pycc.ccPointCloud, file: Path, results: dict[str, str]) -> None:
    """Put the fields of ``file`` that ``results`` names on ``cloud``, and show the first."""
    records = np.load(file)
    spelled = {_normalised(name): name for name in records.dtype.names}
    for name, colours in results.items():
        clouds.write_field(
            cloud, spelled[_normalised(name)], records[spelled[_normalised(name)]], colours
        )
    clouds.show_field(cloud, spelled[_normalised(next(iter(results)))])


def separate(
    selection: Sequence[pycc.ccPointCloud],
    options: dict[str, Any],
    engine: bridge.Engine,
    monitor: bridge.Monitor,
) -> str:
    """Label each cloud. If one fails the others get their labels; after Cancel none do."""
    prefix = options.get("field_prefix", "")
    results = {prefix + name: colours for name, colours in _RESULTS.items()}
    if not options.get("add_height"):
        del results[prefix + "height_above_ground"]
    if options.get("classify_ground"):
        results["classification"] = ""
    with file_exchange(engine, monitor) as exchange:
        for cloud in selection:
            # Existing fields of the results' names go too: the engine knows which it may replace.
            exchange.send(cloud, [*_INPUT_FIELDS, *results])
        failure = None
        try:
            files = {"inputs": exchange.files, "output": exchange.outputs}
            # Selected clouds may overlap in any way, as the pieces of a lasso do.
            summary = exchange.run("segment", {**options, **files, "adjacent": False})
        except bridge.EngineError as error:
            failure = error
        for cloud, file in zip(selection, exchange.files):
            if (exchange.outputs / file.name).exists():
                _apply_labels(cloud, exchange.outputs / file.name, results)
    if failure:
        raise failure
    return summary


def run_into_folder(
    tool: str,
    cloud: pycc.ccPointCloud,
    options: dict[str, Any],
    results: dict[str, str],
    engine: bridge.Engine,
    monitor: bridge.Monitor,
) -> str:
    """Run a tool that fills the folder ``options["output"]``, and add ``results`` to ``cloud``."""
    named = [options.get(name) or "" for name in ("label_field", "tree_field")]
    with file_exchange(engine, monitor) as exchange:
        exchange.send(cloud, [*_INPUT_FIELDS, "wood_prob", "scan_id", "point_source_id", *named])
        given = {"inputs": exchange.files, "point_format": "npy"}
        summary = exchange.run(tool, {**options, **given})
    points = Path(options["output"], "points.npy")
    for name in set(results) & set(clouds.field_names(cloud)):
        if name + "_source" not in clouds.field_names(cloud):  # it may be the user's own
            clouds.write_field(cloud, name + "_source", clouds.read_field(cloud, name))
    _apply_labels(cloud, points, results)
    points.unlink()
    return summary


def label_field(cloud: pycc.ccPointCloud) -> str:
    """The cloud's ``component`` field: the one on display if it has several."""
    names = clouds.field_names(cloud)
    plain = {_normalised(name) for name in names}
    found = [
        name
        for name in names
        if _normalised(name).endswith("component")
        and _normalised(name)[: -len("component")] + "wood_prob" in plain
    ] or [name for name in names if _normalised(name) == "component"]
    if not found:
        raise bridge.EngineError(
            f"The cloud '{cloud.getName()}' has no labels yet. "
            f"Run '{TOOLS['segment']['label']}' on it first."
        )
    displayed = clouds.displayed_field(cloud)
    return displayed if displayed and displayed in found else found[0]


def _split_by(
    cloud: pycc.ccPointCloud, name: str, codes: dict[str, int], monitor: bridge.Monitor
) -> dict[str, pycc.ccPointCloud]:
    labels = np.nan_to_num(clouds.read_field(cloud, name), nan=-1)
    if not np.isin(labels, list(codes.values())).all():
        listed = ", ".join(f"{code} {kind}" for kind, code in codes.items())
        raise bridge.EngineError(
            f"The field '{name}' of '{cloud.getName()}' has values other than {listed}."
        )
    parts = {}
    for number, (kind, code) in enumerate(codes.items()):
        monitor.report(number / len(codes), f"{cloud.getName()}: {kind}")
        if (labels == code).any():
            parts[kind] = clouds.part_of(cloud, labels == code, monitor)
            parts[kind].setName(f"{cloud.getName()} - {kind}")
            clouds.show_field(parts[kind], name)
    return parts


def split(cloud: pycc.ccPointCloud, monitor: bridge.Monitor) -> dict[str, pycc.ccPointCloud]:
    """New clouds by component name. Together they hold every point."""
    return _split_by(cloud, label_field(cloud), PARTS, monitor)


def split_fuels(cloud: pycc.ccPointCloud, monitor: bridge.Monitor) -> dict[str, pycc.ccPointCloud]:
    """The same by fuel class."""
    found = [name for name in clouds.field_names(cloud) if _normalised(name) == "fuel_class"]
    if not found:
        raise bridge.EngineError(
            f"The cloud '{cloud.getName()}' has no fuel classes yet. "
            f"Run '{TOOLS['fuels']['label']}' on it first."
        )
    return _split_by(cloud, found[0], _FUELS, monitor)


def evaluate(
    selection: Sequence[pycc.ccPointCloud],
    options: dict[str, Any],
    engine: bridge.Engine,
    monitor: bridge.Monitor,
) -> str:
    """The tables of figures. The report goes to ``options["output"]``."""
    wanted = [options["truth_field"], options["predicted_field"]]
    with file_exchange(engine, monitor) as exchange:
        for cloud in selection:
            exchange.send(cloud, wanted)
        return exchange.run("evaluate", {**options, "predicted": exchange.files})
