"""Train a species model on labelled polygons."""

from pathlib import Path

from silvapoint import jobs
from silvapoint.io.inputs import PathLike
from silvapoint.io.vectors import read_polygons
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import model_and_report, paths_of
from silvapoint.species import training
from silvapoint.species.data.labelled import label_patches
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.models.fitting import SpeciesTrainer
from silvapoint.species.models.methods import METHODS
from silvapoint.species.options import DEFAULT_FOLDS, FitOptions, SpeciesLabelOptions, SurveySources
from silvapoint.species.report import send_messages
from silvapoint.species.results import SpeciesAccuracyResult


def train(
    sources: SurveySources,
    labels: SpeciesLabelOptions,
    options: FitOptions,
    output: PathLike,
    report: PathLike | None = None,
    folds: int = DEFAULT_FOLDS,
    progress: Progress = silent,
) -> SpeciesAccuracyResult:
    """Write a model to ``output``, and a ``report`` of its accuracy on held-out groups."""
    survey = AirborneSurvey(sources)
    polygons = read_polygons(Path(labels.polygons), sources.crs)
    outputs = model_and_report(output, report)
    method = METHODS[options.method]
    reading_share = 0.1 if method.network else 0.7  # of the progress bar

    def work(job: jobs.Job) -> SpeciesAccuracyResult:
        labelled = label_patches(survey, polygons, labels)
        read_settings = training.survey_read_settings(options.method, survey, labelled.patches)
        resolved = training.resolve_options(options)
        with training.observed(
            survey, labelled.patches, read_settings, method, portion(progress, 0, reading_share)
        ) as observations:
            trainer = SpeciesTrainer(labelled, observations, read_settings, resolved)
            trained = training.train_and_test(
                trainer, folds, labels.cap, portion(progress, reading_share, 1)
            )
        survey.warn_of_skipped()
        send_messages(trained.accuracy, [training.describe_model(trained.model), *labelled.notes])
        trained.save([job.path(path) for path in paths_of(outputs)])
        return SpeciesAccuracyResult(
            written=paths_of(outputs), skipped=survey.skipped, accuracy=trained.accuracy
        )

    inputs = [*survey.files, *polygons.files]
    result = jobs.run(outputs, work, inputs, key=repr((sources, labels, options, folds)))
    progress(1, "Done")
    return result
