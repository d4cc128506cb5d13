"""What several tools accept: point clouds, models, reports and common options."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from silvapoint.io.inputs import PathLike
from silvapoint.io.units import METRES_PER
from silvapoint.tools.declaration import Codes, Parameter

if TYPE_CHECKING:
    from silvapoint.woodleaf.prediction import Predictor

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
ModelFile = Annotated[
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
