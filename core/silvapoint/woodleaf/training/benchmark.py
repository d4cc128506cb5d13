"""Score a model on a public wood-leaf data set."""

from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.codes import recode
from silvapoint.evaluation.comparison import Comparison, Evaluation, compare, summarise
from silvapoint.evaluation.tables import tables_of
from silvapoint.io import read_cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import PathLike
from silvapoint.io.units import in_metres
from silvapoint.jobs.device import choose_device
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.reports.tables import TextTable, percent
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.model_file import load_model
from silvapoint.woodleaf.training.labelling import label_with
from silvapoint.woodleaf.training.presets import PRESETS, Preset, was_trained_on
from silvapoint.woodleaf.training.results import BenchmarkResult


def _stem_table(evaluation: Evaluation) -> TextTable:
    named = evaluation.files.scores | {"All": evaluation.overall}
    rows = [
        [name, f"{scores.points:,}", *percent([scores.classes["wood"].recall or 0])]
        for name, scores in named.items()
    ]
    return TextTable("Stem points called wood (%)", ["File", "Stem points", "Recall"], rows)


def _published_table(evaluation: Evaluation, preset: Preset) -> TextTable:
    spread, pooled = evaluation.files.spread, evaluation.overall
    ours = {
        "Ours, mean of the files": (spread["miou"].mean, spread["wood_iou"].mean),
        "Ours, all points": (pooled.miou, pooled.classes["wood"].iou),
    }
    rows = [[name, *percent([miou or 0, wood_iou or 0])] for name, (miou, wood_iou) in ours.items()]
    rows += [
        [f"{name}, as published", f"{miou:.1f}", str(wood_iou or "-")]
        for name, miou, wood_iou in preset.published
    ]
    return TextTable("Beside published figures (%)", ["Method", "mIoU", "Wood IoU"], rows)


def _compare_file(
    file: Path, name: str, preset: Preset, model: WoodLeafModel, device: str, progress: Progress
) -> Comparison:
    cloud = read_cloud(file)
    with errors_prefixed_with(file), messages.collected(about=file):
        truth = recode(cloud.require(preset.field), [preset.leaf, preset.wood])
        # Coordinates alone: the truth is often in the field that would mark ground and noise.
        xyz = in_metres(cloud.xyz, cloud.frame)
        component = label_with(
            model, xyz, device=device, check_density=not preset.airborne, progress=progress
        ).component
    predicted = np.where(component == Component.GROUND, -1, component)
    return compare(name, cloud.xyz, truth, predicted, 2)


def score_data_set(
    folder: Path, preset_name: str, model_name: PathLike, device: str, progress: Progress
) -> BenchmarkResult:
    """Score the clouds in ``folder`` that the model was not trained on."""
    preset, model = PRESETS[preset_name], load_model(str(model_name))
    seen = model.provenance.get("real_clouds", [])
    found = preset.files(folder, testing=True)
    files = [file for file in found if not was_trained_on(file, seen)]
    if not files:
        raise SilvapointError(f"The model was trained on every cloud in {folder}.")
    device = choose_device(device)

    comparisons = []
    for number, file in enumerate(files):
        name = str(file.relative_to(folder)) if folder.is_dir() else file.name
        of_file = portion(
            progress, number / len(files), (number + 1) / len(files), f"{file.name}: "
        )
        comparisons.append(_compare_file(file, name, preset, model, device, of_file))
    evaluation = summarise(comparisons, {})
    if not evaluation.overall.classes["wood"].points:
        raise SilvapointError(
            f"No point in {folder} has a wood code of {preset_name} in '{preset.field}'."
        )

    for file in found:
        if file not in files:
            messages.note(f"Left out, as trained on: {file.name}")
    if preset.published:
        messages.note("Published figures come from their authors' own splits and training data.")
    if preset.leaf:
        tables = [tables_of(evaluation)[0], _published_table(evaluation, preset)]
    else:
        messages.note("This set does not separate branches from leaves, so only stems are scored.")
        tables = [_stem_table(evaluation)]
    progress(1, "Done")
    return BenchmarkResult(evaluation, tables)
