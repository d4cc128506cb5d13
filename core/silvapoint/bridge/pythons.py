"""Find a Python that can run the engine, or fetch one."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Iterator

from .processes import (
    EngineError,
    Monitor,
    clean_environment,
    last_output_line,
    python_command,
    run,
)

REQUIRED = "3.14"  # the newest for which pye57 has wheels
_UV = "uv>=0.8,<1"
# Debian's python3 can lack ensurepip, and then cannot make an environment.
_PROBE = (
    "import ensurepip, ssl, sys, venv; print(*sys.version_info[:2], sys.maxsize > 2**32, sep='.')"
)
_BUNDLED_PIP = (
    "import ensurepip, pathlib; "
    "print(next(pathlib.Path(ensurepip.__file__).parent.glob('_bundled/pip*.whl')) / 'pip')"
)


def interpreter_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def candidates() -> Iterator[Path]:
    """Interpreters on this machine. The host program itself is never one: it would open again."""
    names = [f"python{REQUIRED}", "python3", "python"]
    found: list[Path] = []
    # A conda host's Python comes last, since updating the host would replace it under the engine.
    in_conda = Path(sys.prefix, "conda-meta").is_dir()
    if Path(sys.executable or "").name.lower().startswith("python") and not in_conda:
        found.append(Path(sys.executable))
    # A program started from the macOS dock does not get the shell's PATH.
    folders = [clean_environment().get("PATH", ""), "/opt/homebrew/bin", "/usr/local/bin"]
    on_path = (shutil.which(name, path=os.pathsep.join(folders)) for name in names)
    found += [Path(path) for path in on_path if path]
    for root in filter(None, map(os.environ.get, ("LOCALAPPDATA", "PROGRAMFILES"))):
        for pattern in ("Programs/Python/Python3*/python.exe", "Python3*/python.exe"):
            found += sorted(Path(root).glob(pattern), reverse=True)
    for prefix in (sys.base_prefix, sys.prefix):  # the Python that the host embeds
        found += [Path(prefix, "python.exe"), Path(prefix, "bin", "python3")]
    return (path for path in dict.fromkeys(found) if path.is_file())


def is_suitable(python: Path, monitor: Monitor) -> bool:
    found = last_output_line(python_command(python, "-c", _PROBE), monitor)
    return found == f"{REQUIRED}.True"


def _get_uv(folder: Path, monitor: Monitor) -> str | None:
    """uv from the PATH, or installed into ``folder`` by the pip of any Python at all."""

    def installed() -> str | None:
        return shutil.which("uv", path=os.pathsep.join(str(folder / d) for d in ("bin", "Scripts")))

    uv = shutil.which("uv") or installed()
    if uv:
        return uv
    for python in candidates():
        bundled = last_output_line(python_command(python, "-c", _BUNDLED_PIP), monitor)
        pip = [bundled] if bundled else ["-m", "pip"]
        options = ["install", "--upgrade", "--only-binary", ":all:", "--target", str(folder), _UV]
        if last_output_line(python_command(python, *pip, *options), monitor) is not None:
            return installed()
    return None


def _fetch(folder: Path, monitor: Monitor) -> Path:
    uv = _get_uv(folder / "uv", monitor)
    cause = "there is no pip to get the downloader with"
    if uv:
        pythons = folder / "python"
        private = ["--install-dir", str(pythons), "--no-bin", "--no-registry", "--no-config"]
        _, lines = run([uv, "python", "install", REQUIRED, *private], monitor)
        for pattern in ("*/python.exe", "*/bin/python3"):
            for python in sorted(pythons.glob(pattern), reverse=True):
                if is_suitable(python, monitor):
                    return python
        cause = " ".join(lines[:1] + lines[1:][-1:])
    raise EngineError(
        f"The engine needs a 64-bit Python {REQUIRED}. None was found, and "
        f"none could be downloaded ({cause}). Install one from python.org and try again."
    )


def suitable_python(download_folder: Path, monitor: Monitor) -> Path:
    """A supported interpreter on this machine, else one downloaded into ``download_folder``."""
    for python in candidates():
        if is_suitable(python, monitor):
            return python
    monitor.report(0.02, f"Downloading Python {REQUIRED}")
    return _fetch(download_folder, monitor)
