"""Run a child process from inside a host program, without threads and without blocking it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Callable, Iterator, Sequence

POLL_SECONDS = 0.015
GRACE_SECONDS = 2.0
_HOST_VARIABLES = ("PYTHON", "PROJ_", "GDAL_", "PDAL_", "QT_", "CONDA", "VIRTUAL_ENV", "__PYVENV")
_PIP_REDIRECTS = ("PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_SYSTEM_FOLDERS = ("/", "/usr", "/usr/local", "/usr/bin", "/usr/local/bin", "/bin")


class EngineError(Exception):
    """Something that the user should read, as one message."""


class Cancelled(Exception):
    """The user stopped the job."""


class Monitor:
    """What a host does while it waits. Subclass it; this one shows nothing and never cancels."""

    def report(self, share: float, stage: str) -> None:
        """Show the share done, from 0 to 1, and what is going on."""

    def warn(self, text: str) -> None:
        """Show a reason to doubt the result, as the host shows warnings."""

    def cancelled(self) -> bool:
        """Called many times a second. Process the host's events, and say whether to stop."""
        return False


def _host_folders() -> list[Path]:
    named = [os.environ.get(name) for name in ("OSGEO4W_ROOT", "QGIS_PREFIX_PATH", "APPDIR")]
    folders = [sys.prefix, *named]
    if sys.executable:
        folders.append(str(Path(sys.executable).parent))
    return [Path(folder) for folder in folders if folder and folder not in _SYSTEM_FOLDERS]


def clean_environment() -> dict[str, str]:
    """The host's environment, less everything that would lead a child to the host's libraries."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(_HOST_VARIABLES + _PIP_REDIRECTS)
    }
    hosts = set(_host_folders())
    for name in set(_SEARCH_PATHS) & set(environment):
        entries = [Path(entry) for entry in environment[name].split(os.pathsep) if entry]
        kept = [str(entry) for entry in entries if not hosts & {entry, *entry.parents}]
        environment[name] = os.pathsep.join(kept)
    return environment


def python_command(python: Path, *arguments: str | Path) -> list[str]:
    """A command for an interpreter that ignores the user's and the host's Python settings."""
    return [str(python), "-I", "-u", "-X", "utf8", *map(str, arguments)]


def _end(process: subprocess.Popen[bytes]) -> None:
    """End ``process`` and whatever it started."""
    if sys.platform == "win32":
        # A virtual environment's python.exe is a launcher, with the real one as its child.
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        command = [str(taskkill), "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, ending)
                process.wait(GRACE_SECONDS)
    process.wait()


@contextlib.contextmanager
def _started(command: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=clean_environment(),
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise EngineError(f"Cannot start {command[0]}: {error.strerror}.") from error
    try:
        yield process
    finally:
        if process.poll() is None:
            _end(process)


def run(
    command: Sequence[str], monitor: Monitor, on_line: Callable[[str], None] | None = None
) -> tuple[int, list[str]]:
    """Run ``command`` to its end, and return its exit status and last lines of output.

    Output goes through a file, which unlike a pipe can be polled on every system.
    """
    last: deque[str] = deque(maxlen=50)
    with tempfile.TemporaryDirectory(prefix="silvapoint-") as folder:
        log = Path(folder, "output.txt")
        with _started(command, log) as process, log.open("rb") as output:
            unfinished = b""
            while True:
                status = process.poll()
                text = unfinished + output.read() + (b"" if status is None else b"\n")
                *lines, unfinished = text.split(b"\n")
                for line in filter(None, (raw.decode(errors="replace").strip() for raw in lines)):
                    last.append(line)
                    if on_line:
                        on_line(line)
                if status is not None:
                    return status, list(last)
                if monitor.cancelled():
                    raise Cancelled
                time.sleep(POLL_SECONDS)


def last_output_line(command: Sequence[str], monitor: Monitor) -> str | None:
    """The last line that ``command`` prints, or None if it cannot be started or fails."""
    try:
        status, lines = run(command, monitor)
    except EngineError:
        return None
    return None if status else "".join(lines[-1:])
