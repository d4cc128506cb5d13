"""The tool ``species pureforest``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.models.methods import DEFAULT_METHOD
from silvapoint.species.options import DEFAULT_EPOCHS
from silvapoint.species.results import PureForestResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, ModelOutput, Overwrite, Report, Seed
from silvapoint.tools.species import parameters


@tool("Train on PureForest")
def species_pureforest(
    *,
    data: Annotated[
        PathLike | None,
        Parameter(
            "folder",
            "Data set",
            "A folder in PureForest's layout. Without it, PureForest is downloaded into the work "
            "folder; it has 135,569 patches, so allow much disk space.",
        ),
    ] = None,
    method: parameters.MethodName = DEFAULT_METHOD,
    output: ModelOutput,
    report: Report = None,
    sources: Annotated[
        str,
        Parameter(
            "choice",
            "Sources",
            "Which of the available sources the descriptors method uses.",
            choices=("both", "lidar", "imagery"),
        ),
    ] = "both",
    work: Annotated[
        PathLike | None,
        Parameter(
            "folder",
            "Work folder",
            "For the download, descriptors and checkpoints; by default pureforest-work beside "
            "the model.",
        ),
    ] = None,
    epochs: parameters.Epochs = DEFAULT_EPOCHS,
    imagenet: parameters.ImageNet = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> PureForestResult:
    """Train on the PureForest benchmark of 13 French species classes, and show the test scores
    beside the paper's. An interrupted run resumes where it stopped."""
    options = species.FitOptions(
        method=method, seed=seed, epochs=epochs, device=device, imagenet=imagenet
    )
    return species.train_on_pureforest(data, options, output, report, sources, work, progress)
