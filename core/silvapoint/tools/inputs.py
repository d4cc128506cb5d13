"""What several tools accept: point clouds, models, reports and common options."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import READABLE, Cloud
from silvapoint.io.files import expand
from silvapoint.io.units import METRES_PER
from silvapoint.jobs import OutputFile
from silvapoint.tools.declaration import Codes, Parameter

if TYPE_CHECKING:
    from silvapoint.woodleaf.prediction import Predictor

PathLike = str | os.PathLike[str]
Clouds = PathLike | Sequence[PathLike] | np.ndarray | Cloud
Device = Annotated[
    str,
    Parameter(
        "choice",
        "Device",
        "auto: a CUDA GPU if there is one, else the CPU.",
        choices=("auto", "cpu", "cuda"),
        advanced=True,
    ),
]
UNITS = ("auto", *METRES_PER)
Seed = Annotated[
    int,
    Parameter("integer", "Seed", "Sets every random choice.", bounds=(0, 2**31 - 1), advanced=True),
]
ModelOutput = Annotated[
    PathLike, Parameter("output", "Model", "The model file to write.", suffix=".safetensors")
]
Report = Annotated[
    PathLike | None,
    Parameter(
        "extra output",
        "Report",
        "The HTML report, by default beside the model. Its figures go into a .json file beside it.",
        suffix=".html",
    ),
]
WoodCodes = Annotated[
    Codes, Parameter("codes", "Wood codes", "Truth values that mean wood, such as 4,6.")
]
LeafCodes = Annotated[Codes, Parameter("codes", "Leaf codes", "Truth values that mean leaf.")]
WoodLeafModel = Annotated[
    PathLike,
    Parameter("file", "Model", "'default' or a model file.", advanced=True, suffix=".safetensors"),
]
Units = Annotated[
    str,
    Parameter(
        "choice",
        "Units",
        "Unit of the coordinates. auto: as the file says, else metres.",
        choices=UNITS,
    ),
]
HeightUnits = Annotated[
    str,
    Parameter("choice", "Height units", "Unit of z, if it differs.", choices=UNITS, advanced=True),
]
Adjacent = Annotated[
    bool,
    Parameter(
        "switch",
        "Adjacent files",
        "LAS and LAZ files whose boxes meet are tiles of one survey, and see into each other.",
        advanced=True,
    ),
]
Memory = Annotated[
    float,
    Parameter(
        "number",
        "Memory",
        "Larger LAS and LAZ files are streamed through the disk to stay within this.",
        "GiB",
        (1, 1000),
        advanced=True,
    ),
]
Scheduler = Annotated[
    str | None,
    Parameter(
        "text",
        "Dask scheduler",
        "Run the tiles on its workers; an address such as tcp://head:8786.",
        advanced=True,
    ),
]
Overwrite = Annotated[
    bool,
    Parameter(
        "switch",
        "Overwrite",
        "Also replace files in the way that were edited, or that this tool did not make.",
        advanced=True,
    ),
]


def given_paths(clouds: Clouds) -> list[Path]:
    """The files and folders in ``clouds``; none if it holds points instead."""
    if isinstance(clouds, str | os.PathLike):
        return [Path(clouds)]
    if isinstance(clouds, np.ndarray | Cloud):
        return []
    paths = list(clouds)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise SilvapointError("Give one or more files or folders, or a NumPy array of points.")
    return [Path(path) for path in paths]


def cloud_files(clouds: Clouds) -> list[Path]:
    """The files in ``clouds``, with each folder's point clouds in name order."""
    return expand(given_paths(clouds), READABLE)


def several(clouds: Clouds) -> bool:
    """Whether ``clouds`` calls for a result per file, as even a folder of one does."""
    return len(cloud_files(clouds)) > 1 or any(path.is_dir() for path in given_paths(clouds))


def in_memory(clouds: Clouds) -> Cloud:
    from silvapoint.io.points.npy import as_cloud

    return clouds if isinstance(clouds, Cloud) else as_cloud(np.asarray(clouds))


@contextmanager
def predicting(
    model: PathLike, device: str, memory: float, scheduler: str | None
) -> Iterator[Predictor]:
    from silvapoint.jobs.cluster import workers_at
    from silvapoint.jobs.device import choose_device
    from silvapoint.woodleaf.model_file import load_model
    from silvapoint.woodleaf.prediction import Predictor
    from silvapoint.woodleaf.tiles import most_voxels

    loaded, device = load_model(str(model)), device if scheduler else choose_device(device)
    with workers_at(scheduler) as workers:
        yield Predictor(loaded, device, tile_voxels=most_voxels(memory), workers=workers)


def report_files(output: Path, named: bool = True) -> list[OutputFile]:
    """The page and its figures. Only one that is ``output`` itself counts as ``named``."""
    path = output / "evaluation.html" if output.is_dir() or not output.suffix else output
    if path.suffix.lower() not in (".html", ".json"):
        raise SilvapointError(f"The report's name must end in .html, not {path.suffix}.")
    files = (
        path if path.suffix.lower() == suffix else path.with_suffix(suffix)
        for suffix in (".html", ".json")
    )
    return [OutputFile(file, named and file == output) for file in files]


def model_and_report(output: PathLike, report: PathLike | None) -> list[OutputFile]:
    model = Path(output)
    page = Path(report or model.with_name(model.stem + ".html"))
    return [OutputFile(model, recorded=False), *report_files(page, named=bool(report))]


def paths_of(outputs: Sequence[OutputFile]) -> list[Path]:
    return [output.path for output in outputs]
