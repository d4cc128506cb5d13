"""The ``benchmark`` tool."""

from pathlib import Path
from typing import Annotated

from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, ModelFile
from silvapoint.woodleaf.training.presets import PRESETS
from silvapoint.woodleaf.training.results import BenchmarkResult


@tool("Score on a public data set")
def benchmark(
    *,
    preset: Annotated[
        str, Parameter("choice", "Data set", "Its layout and label codes.", choices=tuple(PRESETS))
    ],
    data: Annotated[PathLike, Parameter("folder", "Folder", "Where you unpacked it.")],
    model: ModelFile = "default",
    device: Device = "auto",
    progress: Progress = silent,
) -> BenchmarkResult:
    """Segment a downloaded wood-leaf data set and print the scores beside published ones. Clouds
    that the model was trained on are left out."""
    from silvapoint.woodleaf.training.benchmark import score_data_set

    return score_data_set(Path(data), preset, model, device, progress)
