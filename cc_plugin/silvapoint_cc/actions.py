"""The menu's actions: take the selection, ask for options, run a job, show the result."""

from __future__ import annotations

import time
import traceback
from pathlib import Path
from typing import Any, Callable, Sequence

import pycc

from . import clouds, corrections, forms, jobs, messages, trees, window
from .bundle import TOOLS, bridge, options_of
from .engine_settings import TITLE, engine_settings, ready_engine
from .qt import binding

_SPLIT = "Split into wood, leaf and ground clouds"
_NEVER_REMEMBERED = ("measured", "plot_area", "scanners", "overwrite")
_SPLIT_FUELS = "Split into fuel classes"
_FINE_TUNE = "Fine-tune on corrections"


def with_error_dialog(action: Callable[[], None]) -> Callable[[], None]:
    """``action``, with any failure as one message. The host would show a traceback."""

    def run() -> None:
        try:
            action()
        except bridge.Cancelled:
            window.log("Cancelled.")
        except (bridge.EngineError, OSError) as error:
            pycc.ccLog.Error(f"Silvapoint: {error}".replace("<", "‹"))  # noqa: RUF001
        except Exception as error:
            window.log(traceback.format_exc())
            pycc.ccLog.Error(f"Silvapoint failed: {error!r}. The console has the details.")

    return run


def _results_folder() -> Path:
    """Among the user's documents, and not with the engine, which is deleted to uninstall."""
    qt, documents = binding(), ""
    if qt:  # it knows where the system has moved the folder, as into OneDrive
        locations = qt.QtCore.QStandardPaths
        documents = locations.writableLocation(locations.StandardLocation.DocumentsLocation)
    return Path(documents or Path.home() / "Documents", "Silvapoint")


def _options(tool: str, fields: Sequence[str] = (), **suggested: Any) -> dict[str, Any]:
    """The user's options, remembered for next time; or the defaults where there is no Qt."""
    declared = options_of(tool)
    defaults = {**{option["name"]: option["default"] for option in declared}, **suggested}
    qt = binding()
    if qt is None:
        return defaults
    saved = bridge.recall(f"cloudcompare-{tool}")
    values = {name: saved.get(name, default) for name, default in defaults.items()}
    for option in declared:
        if option["kind"] == "field" and values[option["name"]] not in fields:
            values[option["name"]] = defaults[option["name"]]
    chosen = forms.ask(qt, tool, values, defaults, fields)
    if chosen is None:
        raise bridge.Cancelled
    # The next run would overwrite an output, and what describes one plot is wrong for the next.
    kept = [
        option["name"]
        for option in declared
        if option["kind"] != "output" and option["name"] not in _NEVER_REMEMBERED
    ]
    bridge.remember(
        f"cloudcompare-{tool}",
        {name: chosen[name] for name in kept if chosen[name] != defaults[name]},
    )
    return chosen


def separate() -> None:
    selection, engine = window.selected_clouds(), ready_engine()
    options = _options("segment")
    with window.showing_progress(TOOLS["segment"]["label"]) as monitor:
        window.log(jobs.separate(selection, options, engine, monitor))


def _split(title: str, by: str, divide: Callable[..., dict[str, pycc.ccPointCloud]]) -> None:
    selection = window.selected_clouds()
    with window.showing_progress(title) as monitor:
        pieces = [divide(cloud, monitor) for cloud in selection]
    for cloud, parts in zip(selection, pieces):
        window.add_group(f"{cloud.getName()} - {by}", [[part] for part in parts.values()])
        cloud.setEnabled(False)  # or it would cover its parts
    window.refresh()


def _with_folders(
    tool: str, run: Callable[[pycc.ccPointCloud, dict[str, Any], Any, bridge.Monitor], str]
) -> None:
    """Run a tool on each selected cloud, with a folder of results for each."""
    selection, engine = window.selected_clouds(), ready_engine()
    home = _results_folder() / "reports"
    options = _options(tool, output=str(home / time.strftime(f"{tool}-%Y%m%d-%H%M%S")))
    root, summaries = home / Path(options["output"]).expanduser(), []
    with window.showing_progress(TOOLS[tool]["label"]) as monitor:
        for number, cloud in enumerate(selection, 1):
            name = f"{number} {jobs.file_stem(cloud.getName())}"
            folder = root / name if len(selection) > 1 else root
            summaries.append(run(cloud, {**options, "output": str(folder)}, engine, monitor))
            window.log(summaries[-1])
    qt, text = binding(), f"The tables, maps and report are in {root}."
    shown = monitor.with_warnings("\n\n".join(summaries))
    if qt and messages.choose(qt, TOOLS[tool]["label"], text, ["Open report"], shown):
        messages.open_in_browser(qt, str(root if len(selection) > 1 else root / "report.html"))


def _add_trees(cloud: pycc.ccPointCloud, *arguments: Any) -> str:
    summary, entities = trees.measure(cloud, *arguments)
    window.add_group(f"{cloud.getName()} - trees", entities)
    cloud.setEnabled(False)
    return summary


def _add_fuels(cloud: pycc.ccPointCloud, options: dict[str, Any], *arguments: Any) -> str:
    return jobs.run_into_folder("fuels", cloud, options, {"fuel_class": "fuel_class"}, *arguments)


def _likely_truth(cloud: pycc.ccPointCloud, fields: Sequence[str], predicted: str) -> str:
    others = [name for name in fields if name != predicted and not name.endswith("wood_prob")]
    if not others:
        raise bridge.EngineError(
            f"'{cloud.getName()}' has no scalar field of true labels to compare with, or none "
            "that all selected clouds share."
        )
    displayed = clouds.displayed_field(cloud)
    named = [
        name for name in others if name.lower() in ("wood", "truth", "true_component", "label")
    ]
    if displayed and displayed in others:
        return displayed
    if not named and len(others) > 1 and binding() is None:
        raise bridge.EngineError("Display the scalar field with the true labels, then try again.")
    return (named or others)[0]


def evaluate() -> None:
    selection = window.selected_clouds()
    first, *rest = (clouds.field_names(cloud) for cloud in selection)
    fields = [name for name in first if all(name in names for names in rest)]
    predicted, *_ = [jobs.label_field(cloud) for cloud in selection]  # each must have labels
    truth, engine = _likely_truth(selection[0], fields, predicted), ready_engine()
    folder = _results_folder() / "reports"
    report = str(folder / time.strftime("evaluation-%Y%m%d-%H%M%S.html"))
    options = _options(
        "evaluate", fields, truth_field=truth, predicted_field=predicted, output=report
    )
    options["output"] = str(folder / Path(options["output"]).expanduser().with_suffix(".html"))
    with window.showing_progress(TOOLS["evaluate"]["label"]) as monitor:
        tables = jobs.evaluate(selection, options, engine, monitor)
    window.log(tables)
    qt, text = binding(), f"Labels compared with the field '{options['truth_field']}'."
    if qt and messages.choose(
        qt, TOOLS["evaluate"]["label"], text, ["Open report"], monitor.with_warnings(tables)
    ):
        messages.open_in_browser(qt, options["output"])


def _for_each(change: Callable[[pycc.ccPointCloud], None]) -> Callable[[], None]:
    def action() -> None:
        for cloud in window.selected_clouds():
            change(cloud)
        window.refresh()

    return action


def fine_tune() -> None:
    selection = window.selected_clouds()
    scans, engine = corrections.scans_of(selection), ready_engine()
    earlier = bridge.recall("cloudcompare-segment")
    options = _options(
        "train", minutes=2, from_=earlier.get("model"), units=earlier.get("units", "auto")
    )
    model = _results_folder() / "models" / time.strftime("corrected-%Y%m%d-%H%M%S.safetensors")
    with window.showing_progress(_FINE_TUNE) as monitor:
        summary = corrections.fine_tune(scans, {**options, "output": model}, engine, monitor)
    bridge.remember("cloudcompare-segment", {**earlier, "model": str(model)})
    window.log(summary)
    qt, text = binding(), f"'{TOOLS['segment']['label']}' now offers this model: {model.name}."
    if qt and messages.choose(
        qt, _FINE_TUNE, text, ["Open report"], monitor.with_warnings(summary)
    ):
        messages.open_in_browser(qt, str(model.with_suffix(".html")))


# Name, action and icon.
MENU = [
    (TOOLS["segment"]["label"], separate, "separate"),
    (_SPLIT, lambda: _split(_SPLIT, "components", jobs.split), "split"),
    (TOOLS["qsm"]["label"], lambda: _with_folders("qsm", _add_trees), "trees"),
    (TOOLS["fuels"]["label"], lambda: _with_folders("fuels", _add_fuels), "fuels"),
    (_SPLIT_FUELS, lambda: _split(_SPLIT_FUELS, "fuels", jobs.split_fuels), "split"),
    ("Evaluate against a scalar field", evaluate, "evaluate"),
    ("Show uncertain points", _for_each(corrections.show_uncertainty), "uncertain"),
    ("Mark as wood", _for_each(lambda cloud: corrections.mark(cloud, jobs.PARTS["wood"])), "wood"),
    ("Mark as leaf", _for_each(lambda cloud: corrections.mark(cloud, jobs.PARTS["leaf"])), "leaf"),
    (_FINE_TUNE, fine_tune, "fine-tune"),
    (TITLE, engine_settings, "engine"),
]
