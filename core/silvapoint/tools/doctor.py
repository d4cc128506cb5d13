"""Check an installation by using it."""

import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from silvapoint import messages
from silvapoint.bridge import VERSION


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    healthy: bool = True

    def __str__(self) -> str:
        return f"{'ok ' if self.healthy else 'BAD'} {self.subject:14} {self.detail}"


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check())
    except Exception as error:
        return Finding(subject, f"{type(error).__name__}: {error}", healthy=False)


def _library(name: str) -> str:
    import_module({"pillow": "PIL"}.get(name, name))
    return metadata.version(name)


def _device() -> str:
    from silvapoint.jobs.device import choose_device
    from silvapoint_models.parallel import core_count

    return f"{choose_device()}, {core_count()} cores"


def _trial_run() -> str:
    """Running every kernel once leaves it compiled on disk."""
    from silvapoint.tools import evaluate, fuels, qsm, segment, simulate

    with tempfile.TemporaryDirectory() as folder, messages.collected(pass_on=False):
        scan, labelled = Path(folder, "scan.laz"), Path(folder, "labelled.laz")
        simulate(scan, seed=1, form="pole", plot_size=6, scans=1, spacing=0.1)
        segment(scan, labelled)
        qsm(labelled, least_dbh=0.01)
        fuels(labelled, scanners=Path(folder, "scan_scanners.csv"))
        scores = evaluate(labelled, "true_component", ground_codes=2).overall
    accuracy = scores.overall_accuracy or 0
    if accuracy < 0.75:
        raise RuntimeError(f"only {accuracy:.0%} of a simulated plot was labelled right")
    return f"{accuracy:.0%} of a simulated plot labelled right"


def _trial_map() -> str:
    from silvapoint.tools import species_example, species_train

    with tempfile.TemporaryDirectory() as scratch, messages.collected(pass_on=False):
        folder = Path(scratch, "example")
        species_example(output=folder, stands=3)
        accuracy = species_train(
            lidar=folder / "lidar",
            imagery=folder / "imagery",
            labels=folder / "simulated_training.gpkg",
            field="species",
            output=folder / "model.safetensors",
        ).accuracy
    assert accuracy is not None
    return f"a model was trained on {accuracy.overall.patches} simulated patches"


def examine() -> Iterator[Finding]:
    yield Finding("silvapoint", VERSION)
    yield Finding("python", f"{platform.python_version()} at {sys.executable}")
    yield Finding("system", platform.platform())
    for requirement in metadata.requires("silvapoint") or []:
        if "extra ==" not in requirement:
            name = re.split(r"[^\w-]", requirement)[0]
            yield _attempt(name, partial(_library, name))
    yield _attempt("device", _device)
    yield _attempt("trial run", _trial_run)
    yield _attempt("species trial", _trial_map)
