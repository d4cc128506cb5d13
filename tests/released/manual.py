"""The examples of the manual of release 0.2.0."""

import shlex
import tomllib
from pathlib import Path

FOLDER = Path(__file__).parent
EXAMPLES = tomllib.loads((FOLDER / "examples-0.2.0.toml").read_text(encoding="utf-8"))


def commands_in(script):
    """The commands of a shell script, each on one line and without comments."""
    lines = script.replace("\\\n", " ").splitlines()
    commands = (" ".join(shlex.split(line, comments=True)) for line in lines)
    return [command for command in commands if command]
