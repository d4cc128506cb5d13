#!/usr/bin/env python3
"""Set up and run Silvapoint from a checkout. The first use creates .venv.

python run.py demo       segment a simulated plot, into the folder demo/
python run.py test ...   run the quick tests; further arguments, such as --slow, go to pytest
python run.py check      run ruff and mypy
python run.py package    write the wheel and the two plugins to dist/
python run.py setup      only create or update .venv
"""

from __future__ import annotations

import hashlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "core"))

from silvapoint.bridge import install, processes, pythons  # noqa: E402

ENVIRONMENT = ROOT / ".venv"
STEPS: dict[str, list[list[str]]] = {
    "demo": [["silvapoint.tools.demo", "demo"]],
    "test": [["pytest", "--numprocesses=2", "--dist=loadfile"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
    "package": [["release.package", "dist"]],
    "setup": [],
}
FOR_DEVELOPERS = ("test", "check", "package")


class Terminal(processes.Monitor):
    def report(self, share: float, stage: str) -> None:
        print(f"{share:4.0%} {stage}", flush=True)


def prepared_python(extras: str) -> Path:
    """The interpreter of .venv, which is set up again whenever the requirements change."""
    requirements = (ROOT / "pyproject.toml").read_bytes() + install.CONSTRAINTS.read_bytes()
    wanted = hashlib.sha256(requirements + bytes(ROOT)).hexdigest() + extras
    stamp, python = ENVIRONMENT / "requirements.sha256", pythons.interpreter_in(ENVIRONMENT)
    if not (python.exists() and stamp.exists() and stamp.read_text().startswith(wanted)):
        install.set_up(ENVIRONMENT, ["-e", f"{ROOT}{extras}"], Terminal())
        stamp.write_text(wanted)
    return python


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in STEPS:
        print(__doc__)
        return 0 if arguments[:1] in ([], ["-h"], ["--help"]) else 2
    try:
        python = prepared_python("[test]" if arguments[0] in FOR_DEVELOPERS else "")
    except processes.EngineError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    for step in STEPS[arguments[0]]:
        status = subprocess.call([str(python), "-m", *step, *arguments[1:]], cwd=ROOT)
        if status:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
