"""Export labelled polygons as a data set in PureForest's layout."""

from pathlib import Path

import pandas as pd

from silvapoint import jobs, messages
from silvapoint.io.inputs import PathLike
from silvapoint.io.vectors import read_polygons
from silvapoint.progress import Progress, silent
from silvapoint.species.data.labelled import label_patches
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.models.splits import SPLITS
from silvapoint.species.options import SpeciesLabelOptions, SurveySources
from silvapoint.species.pureforest.export import export_dataset
from silvapoint.species.results import SpeciesDatasetResult


def _count_patches(table: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    sizes = table.groupby(["class_name", "split"]).size()
    counts = {split: [sizes.get((name, split), 0) for name in classes] for split in SPLITS}
    return pd.DataFrame({"class_name": classes, **counts})


def build_dataset(
    sources: SurveySources,
    labels: SpeciesLabelOptions,
    output: PathLike,
    seed: int = 0,
    progress: Progress = silent,
) -> SpeciesDatasetResult:
    """``output`` is a new or empty folder."""
    survey, folder = AirborneSurvey(sources), Path(output)
    labelled = label_patches(survey, read_polygons(Path(labels.polygons), sources.crs), labels)
    table = jobs.run(
        [jobs.OutputFolder(folder)],
        lambda job: export_dataset(job.path(folder), survey, labelled, labels.cap, seed, progress),
        key=repr((sources, labels, seed)),
    )
    survey.warn_of_skipped()
    for note in labelled.notes:
        messages.note(note)
    if dropped := len(labelled.labels) - len(table):
        messages.note(f"Left out: {dropped:,} patches over the cap, or without data or canopy.")
    progress(1, "Done")
    counts = _count_patches(table, labelled.classes)
    return SpeciesDatasetResult(
        written=[folder], skipped=survey.skipped, features=table, counts=counts
    ).require_complete()
