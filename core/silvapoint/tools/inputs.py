"""What several tools accept: point clouds, models, reports and common options."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from silvapoint.io import WRITABLE
from silvapoint.io.inputs import PathLike
from silvapoint.io.units import METRES_PER
from silvapoint.tools.declaration import Codes, Parameter
from silvapoint.woodleaf.model import WoodLeafModel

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
_MODEL = Parameter(
    "file", "Model", "'default' or a model file.", advanced=True, suffix=".safetensors"
)
ModelFile = Annotated[PathLike, _MODEL]
ModelOrFile = Annotated[PathLike | WoodLeafModel, replace(_MODEL, takes_model=True)]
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
        "Label and measure tiles and scan positions as one survey, so that each tree counts "
        "once. Off: every file is taken alone.",
        advanced=True,
    ),
]
Memory = Annotated[
    float | None,
    Parameter(
        "number",
        "Memory",
        "Stay within this, or refuse. By default the work is planned for 3 GiB, and a step that "
        "cannot be divided takes what is free.",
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


OnePlot = Annotated[
    bool,
    Parameter(
        "switch", "One plot", "All inputs are parts of one plot, such as its scan positions."
    ),
]
CheckOrientation = Annotated[
    bool,
    Parameter(
        "switch",
        "Check orientation",
        "Refuse a scan that lies on its side or upside down.",
        advanced=True,
    ),
]
FilterNoise = Annotated[
    bool,
    Parameter(
        "switch",
        "Filter noise",
        "Isolated returns in the air, as from rain or dust, are unusable.",
        advanced=True,
    ),
]
ResultFolder = Annotated[
    PathLike | None,
    Parameter(
        "output",
        "Output folder",
        "This tool's earlier results in it are replaced, unless edited. Several scans each get a "
        "folder inside it.",
        suffix="/",
        command_required=True,
    ),
]
LabelField = Annotated[
    str,
    Parameter(
        "text",
        "Label field",
        "Labels to use: 0 leaf, 1 wood, 2 ground. A scan without 'component' is segmented.",
        advanced=True,
    ),
]
PointFormat = Annotated[
    str,
    Parameter(
        "choice",
        "Point format",
        "Format of the labelled cloud.",
        choices=tuple(suffix[1:] for suffix in WRITABLE),
        advanced=True,
    ),
]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
