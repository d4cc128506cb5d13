"""Run a tool on one file after another."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress, portion

Result = TypeVar("Result")


def stem_of(file: Path) -> str:
    return file.stem[:-5] if file.stem.lower().endswith(".copc") else file.stem


def each_file(
    files: list[Path], run: Callable[[int, Progress], Result], progress: Progress
) -> list[Result]:
    """``run`` for the number of each of ``files``. Go on past a bad one, and raise at the end."""
    results, failures = [], []
    for number, file in enumerate(files):
        share = portion(progress, number / len(files), (number + 1) / len(files), f"{file.name}: ")
        try:
            results.append(run(number, share))
        except SilvapointError as error:
            failures.append(str(error))
    if failures:
        count = f"{len(failures)} of {len(files)} files failed; {len(results)} were written."
        raise SilvapointError("\n".join([count, *failures]))
    return results
