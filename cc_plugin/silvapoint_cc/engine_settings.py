"""Get the user a working engine, without a terminal."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from . import messages, window
from .bundle import WHEEL, bridge
from .qt import binding

TITLE = "Engine settings"
_SET_UP, _UPDATE, _REPAIR = "Set up", "Update", "Repair"
_EXISTING, _CHECK = "Use existing…", "Check"


def _set_up() -> bridge.Engine:
    with window.showing_progress("Setting up the Silvapoint engine") as monitor:
        engine = bridge.set_up_private(WHEEL, monitor)
    window.log(engine.describe())
    return engine


def _offer(qt: Any, engine: bridge.Engine) -> bridge.Engine | None:
    """Show the engine's state and act on one button. None means that the user closed it."""
    if not (engine.private and engine.version):
        action = _SET_UP
    else:
        action = _REPAIR if engine.ready else _UPDATE
    text = (
        f"{engine.describe()}\n\n'{action}' installs it in {bridge.home()}. That takes a few "
        "minutes, internet access and about 2 GB (5 GB with an NVIDIA GPU). It needs no "
        "administrator rights and leaves CloudCompare's own Python as it is."
    )
    choices = [action, _EXISTING]
    if engine.version:
        choices.append(_CHECK)
    choice = messages.choose(qt, TITLE, text, choices[::-1] if engine.ready else choices)
    if choice == _EXISTING:
        prompt = "The folder of a Python environment that has Silvapoint"
        folder = qt.QtWidgets.QFileDialog.getExistingDirectory(None, prompt)
        return bridge.use_existing(Path(folder), bridge.Monitor()) if folder else engine
    if choice == _CHECK:
        with window.showing_progress("Checking the engine") as monitor:
            findings = engine.doctor(monitor)
        messages.choose(qt, TITLE, engine.describe(), [], findings)
        return engine
    return _set_up() if choice else None


def engine_settings() -> None:
    """The menu action. Without Qt there is nothing to ask, so it sets up a missing engine."""
    qt, engine = binding(), bridge.find_engine(bridge.Monitor())
    if qt is None:
        if engine.ready:
            window.log(engine.describe())
        else:
            _set_up()
        return
    shown: bridge.Engine | None = engine
    while shown:
        shown = _offer(qt, shown)


def ready_engine() -> bridge.Engine:
    """The engine, after offering to set it up or update it if need be."""
    qt, engine = binding(), bridge.find_engine(bridge.Monitor())
    while not engine.ready:
        if qt is None:
            raise bridge.EngineError(f"{engine.describe()} Choose '{TITLE}' to install it.")
        offered = _offer(qt, engine)
        if offered is None:
            raise bridge.Cancelled
        engine = offered
    return engine
