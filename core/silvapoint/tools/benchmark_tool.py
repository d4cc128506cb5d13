"""The ``benchmark`` tool."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.comparison import Evaluation, compare, recode, summarise
from silvapoint.evaluation.tables import tables_of
from silvapoint.io import read_cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.tables import TextTable
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, ModelFile
from silvapoint.tools.segment_tool import segment
from silvapoint.woodleaf.training.presets import PRESETS, Preset, was_trained_on


@dataclass(frozen=True)
class Benchmarked(messages.Result):
    evaluation: Evaluation
    tables: list[TextTable]

    def summary(self) -> str:
        return "\n\n".join(map(str, self.tables))


def _tables(evaluation: Evaluation, preset: Preset) -> list[TextTable]:
    if not preset.leaf:
        scores = evaluation.files.scores | {"All": evaluation.overall}
        rows = [
            [name, f"{own.points:,}", f"{100 * (own.classes['wood'].recall or 0):.1f}"]
            for name, own in scores.items()
        ]
        return [TextTable("Stem points called wood (%)", ["File", "Stem points", "Recall"], rows)]
    means, pooled = evaluation.files.spread, evaluation.overall
    ours = {
        "Ours, mean of the files": (means["miou"].mean, means["wood_iou"].mean),
        "Ours, all points": (pooled.miou, pooled.classes["wood"].iou),
    }
    rows = [[name, *(f"{100 * (value or 0):.1f}" for value in own)] for name, own in ours.items()]
    rows += [
        [f"{name}, as published", f"{miou:.1f}", str(wood or "-")]
        for name, miou, wood in preset.published
    ]
    return [
        tables_of(evaluation)[0],
        TextTable("Beside published figures (%)", ["Method", "mIoU", "Wood IoU"], rows),
    ]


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
) -> Benchmarked:
    """Segment a downloaded wood-leaf data set and print the scores beside published ones. Clouds
    that the model was trained on are left out."""
    from silvapoint.woodleaf.model_file import load_model

    known, seen = PRESETS[preset], load_model(str(model)).provenance.get("real_clouds", [])
    found = known.files(Path(data), testing=True)
    files = [file for file in found if not was_trained_on(file, seen)]
    if not files:
        raise SilvapointError(f"The model was trained on every cloud in {data}.")
    comparisons = []
    for number, file in enumerate(files):
        cloud = read_cloud(file)
        own = portion(progress, number / len(files), (number + 1) / len(files), f"{file.name}: ")
        with errors_prefixed_with(file), messages.collected(about=file):
            truth = recode(cloud.require(known.field), [known.leaf, known.wood])
            # Without its fields: the truth is often in the one that would mark ground and noise.
            bare = replace(cloud, stored={}, las=None)
            called = segment(
                bare, model=model, check_density=not known.airborne, device=device, progress=own
            )
        component = getattr(called, "component")  # noqa: B009
        name = str(file.relative_to(data)) if Path(data).is_dir() else file.name
        comparisons.append(
            compare(name, cloud.xyz, truth, np.where(component > 1, -1, component), 2)
        )
    evaluation = summarise(comparisons, {})
    if not evaluation.overall.classes["wood"].points:
        raise SilvapointError(f"No point in {data} has a wood code of {preset} in '{known.field}'.")
    for file in found:
        if file not in files:
            messages.note(f"Left out, as trained on: {file.name}")
    if known.published:
        messages.note("Published figures come from their authors' own splits and training data.")
    if not known.leaf:
        messages.note("This set does not part branches from leaves, so only stems are scored.")
    return Benchmarked(evaluation, _tables(evaluation, known))
