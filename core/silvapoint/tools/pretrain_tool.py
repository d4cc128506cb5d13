"""The ``pretrain`` tool."""

from typing import Annotated

from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    Device,
    ModelOutput,
    Overwrite,
    Report,
    Seed,
    Units,
)
from silvapoint.tools.training_parameters import BatchPoints, Minutes, Steps
from silvapoint.woodleaf.training.results import TrainingResult
from silvapoint_models.architectures import PRETRAINABLE


@tool("Pretrain wood-leaf encoder")
def pretrain(
    inputs: Annotated[
        Clouds,
        Parameter("clouds", "Point clouds", "Unlabelled trees or plots, or ShapeNet-55's folder."),
    ],
    output: ModelOutput,
    *,
    minutes: Minutes = 5,
    architecture: Annotated[
        str,
        Parameter(
            "choice", "Network", "Whose encoder to train.", choices=("default", *PRETRAINABLE)
        ),
    ] = "default",
    probe: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Probe clouds",
            "A labelled cloud or a folder of them, to choose the checkpoint by a linear SVM. "
            "ShapeNet's categories serve otherwise.",
            advanced=True,
        ),
    ] = None,
    truth_field: Annotated[
        str,
        Parameter("field", "Truth field", "Of the probe clouds: 1 wood, 0 leaf.", advanced=True),
    ] = "wood",
    report: Report = None,
    units: Units = "auto",
    steps: Steps = None,
    batch_points: BatchPoints = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> TrainingResult:
    """Learn the shapes in unlabelled clouds, as a starting model for training."""
    from silvapoint.woodleaf.training.pretraining import PretrainOptions, pretrain_encoder

    options = PretrainOptions(
        architecture=architecture,
        probe=probe,
        truth_field=truth_field,
        units=units,
        minutes=minutes,
        steps=steps,
        batch_points=batch_points,
        seed=seed,
        device=device,
    )
    return pretrain_encoder(inputs, output, report, options, progress)
