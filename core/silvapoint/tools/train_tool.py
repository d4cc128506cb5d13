"""The ``train`` tool."""

from typing import Annotated

from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.tools.declaration import Parameter, parse_codes, tool
from silvapoint.tools.inputs import (
    Device,
    LeafCodes,
    ModelOutput,
    Overwrite,
    Report,
    Seed,
    Units,
    WoodCodes,
)
from silvapoint.tools.training_parameters import BatchPoints, Minutes, Steps
from silvapoint.woodleaf.training.presets import PRESETS
from silvapoint.woodleaf.training.results import TrainingResult
from silvapoint_models.architectures import NAMES


@tool("Train wood-leaf model")
def train(
    inputs: Annotated[
        Clouds,
        Parameter("clouds", "Labelled clouds", "Files or folders; they may be partly labelled."),
    ],
    output: ModelOutput,
    *,
    truth_field: Annotated[
        str | None,
        Parameter("field", "Truth field", "The field with the labels; needed without a preset."),
    ] = None,
    wood_codes: WoodCodes = "1",
    leaf_codes: LeafCodes = "0",
    minutes: Minutes = 5,
    architecture: Annotated[
        str,
        Parameter(
            "choice",
            "Network",
            "auto: that of the starting model.",
            choices=("auto", "default", *NAMES),
        ),
    ] = "auto",
    from_: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Starting model",
            "A model or pretrained encoder, 'default' or 'scratch'. The default network starts "
            "from 'default', and the others from scratch.",
            suffix=".safetensors",
        ),
    ] = None,
    report: Report = None,
    preset: Annotated[
        str,
        Parameter(
            "choice",
            "Preset",
            "The field and codes of a public data set.",
            choices=("none", *PRESETS),
            advanced=True,
        ),
    ] = "none",
    groups: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Groups",
            "A CSV table with a column 'file' and one such as site, to validate by site.",
            advanced=True,
        ),
    ] = None,
    simulated: Annotated[
        int,
        Parameter(
            "integer",
            "Simulated clouds",
            "Mixed in, to keep the model general.",
            bounds=(0, 2000),
            advanced=True,
        ),
    ] = 12,
    units: Units = "auto",
    steps: Steps = None,
    batch_points: BatchPoints = None,
    rate: Annotated[
        float | None,
        Parameter(
            "number",
            "Learning rate",
            "By default it depends on the network.",
            bounds=(1e-6, 1),
            advanced=True,
        ),
    ] = None,
    focal: Annotated[
        float,
        Parameter("number", "Focal weight", "Of the focal loss.", bounds=(0, 10), advanced=True),
    ] = 0,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> TrainingResult:
    """Fine-tune the default wood-leaf model on your own labels, or train another network. Part of
    the labels is held out to choose the model. An interrupted run resumes from its checkpoint."""
    from silvapoint.woodleaf.training.supervised import TrainOptions, train_model

    options = TrainOptions(
        truth_field=truth_field,
        wood_codes=parse_codes(wood_codes),
        leaf_codes=parse_codes(leaf_codes),
        preset=preset,
        groups=groups,
        units=units,
        architecture=architecture,
        start=from_,
        simulated=simulated,
        minutes=minutes,
        steps=steps,
        batch_points=batch_points,
        rate=rate,
        focal=focal,
        seed=seed,
        device=device,
    )
    return train_model(inputs, output, report, options, progress)
