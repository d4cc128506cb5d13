"""Build the engine's own environment, from wheels of tested versions.

Every step can be repeated. After a broken download the next attempt keeps what is installed, and
pip's cache keeps what was downloaded.
"""

from __future__ import annotations

import platform
import re
import shutil
import sys
from pathlib import Path
from typing import Sequence

from .processes import EngineError, Monitor, last_output_line, python_command, run
from .pythons import REQUIRED, interpreter_in, suitable_python

CONSTRAINTS = Path(__file__).with_name("constraints.txt")
TORCH_INDEX = "https://download.pytorch.org/whl/"
UNFINISHED = "set-up-unfinished"  # a file that marks an environment until it has passed its trial
_IS_USABLE = f"import pip, sys; sys.exit(not sys.version.startswith('{REQUIRED}.'))"


def torch_build(monitor: Monitor) -> str | None:
    """The build of torch that suits this machine, or None where there is only one."""
    if sys.platform == "darwin":
        return None
    lines: list[str] = []
    driver = shutil.which("nvidia-smi")
    if driver and run([driver], monitor, lines.append)[0] == 0:
        cuda = re.search(r"CUDA (?:UMD )?Version: (\d+)", " ".join(lines))
        if cuda and int(cuda[1]) >= 12:
            return "cu130" if int(cuda[1]) >= 13 else "cu126"
    return "cpu"


class _Pip:
    def __init__(self, python: Path, monitor: Monitor) -> None:
        self.python, self.monitor = python, monitor

    def attempt(self, arguments: Sequence[str], span: tuple[float, float]) -> str | None:
        """Install, and return why that failed if it did. ``span`` is its part of the progress."""
        steps = 0

        def show(line: str) -> None:
            nonlocal steps
            if line.startswith(("Collecting", "Downloading", "Installing collected")):
                steps += 1
                stage = line.split(" (from")[0].split(" collected")[0][:70]
                self.monitor.report(span[1] - (span[1] - span[0]) * 0.97**steps, stage)

        options = ["--no-input", "--no-user", "--disable-pip-version-check", "--only-binary=:all:"]
        command = python_command(self.python, "-m", "pip", "install", *options, *arguments)
        status, lines = run(command, self.monitor, show)
        if not status:
            return None
        errors = [line for line in lines if line.upper().startswith("ERROR")] or lines[-1:]
        return " ".join(errors[:2])[:400] or f"pip ended with status {status}"

    def install(self, arguments: Sequence[str], span: tuple[float, float]) -> None:
        failure = self.attempt(arguments, span)
        if failure:
            raise EngineError(
                f"The engine could not be installed. {failure}\nCheck the network and free disk "
                "space, then try again: what was downloaded is kept."
            )


def _install_torch(pip: _Pip) -> None:
    """Install the right build first; left to itself, pip takes gigabytes of CUDA on Linux."""
    build = torch_build(pip.monitor)
    if not build:
        return
    lines = CONSTRAINTS.read_text(encoding="utf-8").splitlines()
    pin = next(line for line in lines if line.startswith("torch=="))
    # A site's own mirror or folder of wheels comes before PyTorch's index, and an engine
    # without the GPU is better than none.
    attempts = (
        ["--no-deps", f"{pin}+{variant}", *index]
        for variant in dict.fromkeys([build, "cpu"])
        for index in ([], ["--index-url", TORCH_INDEX + variant])
    )
    if all(pip.attempt(arguments, (0.1, 0.4)) for arguments in attempts):
        pip.install([pin], (0.1, 0.4))  # large on Linux, but some sites reach nothing else


def _create(environment: Path, monitor: Monitor) -> None:
    if any(environment.glob("*")) and not any(
        (environment / name).exists() for name in ("pyvenv.cfg", UNFINISHED)
    ):
        raise EngineError(f"The folder {environment} is in use for something else. Move it away.")
    base = suitable_python(environment.with_name(environment.name + "-downloads"), monitor)
    shutil.rmtree(environment, ignore_errors=True)
    environment.mkdir(parents=True, exist_ok=True)
    (environment / UNFINISHED).touch()
    status, lines = run(python_command(base, "-m", "venv", environment), monitor)
    if status:
        raise EngineError(f"Cannot create an environment in {environment}: {' '.join(lines[-2:])}")


def set_up(environment: Path, package: Sequence[str], monitor: Monitor) -> Path:
    """Install or update the engine in the folder ``environment``, and return its interpreter.

    ``package`` is what pip is to install: a wheel, or ``-e`` and a checkout.
    """
    if sys.platform == "darwin" and platform.machine() == "x86_64" and _is_intel_mac(monitor):
        raise EngineError("The engine needs an Apple silicon Mac: torch has no Intel Mac build.")
    python = interpreter_in(environment)
    monitor.report(0, "Looking for Python")
    try:
        # An environment from an earlier release may stand on another Python.
        if last_output_line(python_command(python, "-c", _IS_USABLE), monitor) is None:
            _create(environment, monitor)
        (environment / UNFINISHED).touch()
    except OSError as error:
        raise EngineError(f"Cannot write to {environment}: {error.strerror}.") from error

    pip = _Pip(python, monitor)
    monitor.report(0.05, "Updating pip")
    pip.attempt(["pip>=25.2"], (0.05, 0.1))  # it resumes broken downloads; an older one will do
    monitor.report(0.1, "Installing torch")
    _install_torch(pip)
    # Unlike a path, a URI may contain spaces when pip hands it on to a build.
    is_wheel = package[-1].endswith(".whl")
    wanted = [f"{package[-1]}[cluster]"] if is_wheel else package  # a plugin's user cannot add it
    pip.install(["--constraint", CONSTRAINTS.resolve().as_uri(), *wanted], (0.4, 0.8))
    if is_wheel:  # pip keeps an installed wheel of the same version
        pip.install(["--force-reinstall", "--no-deps", *package], (0.8, 0.82))

    monitor.report(0.85, "Compiling and trying the engine")
    status, lines = run(python_command(python, "-m", "silvapoint", "doctor"), monitor)
    if status:
        problems = [line for line in lines if line.startswith("BAD")] or lines[-1:]
        raise EngineError("\n".join(["The engine was installed but does not work.", *problems]))
    (environment / UNFINISHED).unlink()
    monitor.report(1, "The engine is ready")
    return python


def _is_intel_mac(monitor: Monitor) -> bool:
    """An Intel host under Rosetta also calls its machine x86_64."""
    return last_output_line(["/usr/sbin/sysctl", "-n", "hw.optional.arm64"], monitor) != "1"
