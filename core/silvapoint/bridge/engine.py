"""Find the user's engine and run tools in it."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from .install import UNFINISHED, set_up
from .processes import EngineError, Monitor, last_output_line, python_command, run
from .pythons import interpreter_in
from .version import VERSION

_EVENT = '{"event"'


def home() -> Path:
    """The user's folder for the engine and settings. ``SILVAPOINT_HOME`` moves it."""
    if os.environ.get("SILVAPOINT_HOME"):
        return Path(os.environ["SILVAPOINT_HOME"]).absolute()
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"], "Silvapoint")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / "Silvapoint"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "silvapoint")


def recall(topic: str) -> dict[str, Any]:
    """The settings saved under ``topic``. Nothing, if that is missing or damaged."""
    try:
        return dict(json.loads((home() / "settings" / f"{topic}.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def remember(topic: str, values: Mapping[str, Any]) -> None:
    path = home() / "settings" / f"{topic}.json"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_suffix(f".{os.getpid()}")
        scratch.write_text(json.dumps(values, indent=1), encoding="utf-8")
        scratch.replace(path)
    except OSError as error:
        raise EngineError(f"Cannot save settings in {path.parent}: {error.strerror}.") from error


@dataclass(frozen=True)
class Engine:
    """An interpreter, and the version of Silvapoint in it if there is a working one."""

    python: Path
    version: str | None
    private: bool  # set up by a plugin, which may therefore change it

    @property
    def ready(self) -> bool:
        return self.version == VERSION

    def describe(self) -> str:
        if self.ready:
            return f"Engine {VERSION} is ready, in {self.python}."
        if self.version:
            return f"The engine is version {self.version}, but this plugin needs {VERSION}."
        if self.private:
            return "The Silvapoint engine is not set up yet."
        return f"There is no Silvapoint engine in {self.python}."

    def run(self, tool: str, arguments: Mapping[str, Any], monitor: Monitor) -> str:
        """Run ``tool`` and return its summary. Its warnings go to ``monitor``.

        Paths among ``arguments`` must be absolute.
        """
        outcome: dict[str, str] = {}

        def follow(line: str) -> None:
            if line.startswith(_EVENT) and line.endswith("}"):
                event = json.loads(line)
                if event["event"] == "progress":
                    monitor.report(event["share"], event["stage"])
                elif event["event"] == "warning":
                    monitor.warn(event["text"])
                else:
                    outcome[event["event"]] = event["text"]

        with tempfile.TemporaryDirectory(prefix="silvapoint-") as folder:
            request = Path(folder, "request.json")
            text = json.dumps({"tool": tool, "arguments": arguments}, default=str)
            request.write_text(text, encoding="utf-8")
            command = python_command(self.python, "-m", "silvapoint.tools.serve", request)
            try:
                status, lines = run(command, monitor, follow)
            finally:
                if not outcome:  # it was cancelled, or crashed
                    tidy = python_command(self.python, "-m", "silvapoint.tools.tidy", request)
                    last_output_line(tidy, Monitor())
        if "error" in outcome:
            raise EngineError(outcome["error"])
        if status or "result" not in outcome:
            printed = [line for line in lines if not line.startswith(_EVENT)]
            cause = printed[-1] if printed else "It may have run out of memory."
            raise EngineError(f"The engine stopped unexpectedly (status {status}). {cause}")
        return outcome["result"]

    def doctor(self, monitor: Monitor) -> str:
        """Versions, and what is wrong."""
        monitor.report(0.3, "Checking the engine")
        return "\n".join(run(python_command(self.python, "-m", "silvapoint", "doctor"), monitor)[1])


def _version_in(python: Path, monitor: Monitor) -> str | None:
    return last_output_line(
        python_command(python, "-c", "import silvapoint as s; print(s.__version__)"), monitor
    )


def find_engine(monitor: Monitor) -> Engine:
    """The engine in ``SILVAPOINT_ENGINE``, or the one that the user chose, or the private one."""
    chosen = os.environ.get("SILVAPOINT_ENGINE") or recall("engine").get("python")
    if chosen:
        python = _interpreter(Path(chosen))
        return Engine(python, _version_in(python, monitor), private=False)
    python = interpreter_in(home() / "engine")
    unfinished = (home() / "engine" / UNFINISHED).exists()
    return Engine(python, None if unfinished else _version_in(python, monitor), private=True)


def _interpreter(path: Path) -> Path:
    """``path``, or the interpreter in that folder. Links stay: they define the environment."""
    inside = [interpreter_in(path), path / "python.exe", path / "python"] if path.is_dir() else []
    return next((python for python in inside if python.is_file()), path).absolute()


def use_existing(path: Path, monitor: Monitor) -> Engine:
    """From now on use the engine in ``path``, an environment or its interpreter."""
    python = _interpreter(path)
    version = _version_in(python, monitor) if python.name.lower().startswith("python") else None
    engine = Engine(python, version, private=False)
    if not engine.ready:
        raise EngineError(f"{engine.describe()} Choose the Python that has Silvapoint {VERSION}.")
    remember("engine", {"python": str(python)})
    return engine


def set_up_private(wheel: Path, monitor: Monitor) -> Engine:
    """Install or update the private engine from ``wheel``, and use it from now on."""
    python = set_up(home() / "engine", [str(wheel)], monitor)
    remember("engine", {})
    return Engine(python, _version_in(python, monitor), private=True)
