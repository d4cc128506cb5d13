"""The tools ``species train``, ``species dataset`` and ``species pureforest``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import model_and_report, paths_of
from silvapoint.reports.tables import TextTable
from silvapoint.species.models.methods import DEFAULT, INFRARED_ROLES, METHODS, Recipe
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, ModelOutput, Overwrite, Report, Seed
from silvapoint.tools.species import parameters as p
from silvapoint.tools.species.results import Outcome, tell, warn_of_skipped

if TYPE_CHECKING:
    from silvapoint.species.training import Trained


def _recipe(method: str, seed: int, epochs: int, device: str, imagenet: PathLike | None) -> Recipe:
    folder = Path(imagenet) if imagenet else None
    if METHODS[method].images:  # fail before the work, not after it
        from silvapoint.species.models.imagenet import imagenet_weights

        imagenet_weights(folder)
    return Recipe(
        method, seed, epochs, choose_device(device if METHODS[method].network else "cpu"), folder
    )


def _save(
    job: jobs.Job,
    outputs: list[jobs.OutputFile],
    trained: Trained,
    tables: Sequence[TextTable] = (),
) -> None:
    """Write a model and its report."""
    from silvapoint.species.models.model import save_species_model
    from silvapoint.species.report import write_report

    model, *report = map(job.path, paths_of(outputs))
    save_species_model(model, trained.model)
    write_report(report, trained.accuracy, tables)


@tool("Train species model")
def species_train(
    *,
    lidar: p.Lidar = None,
    imagery: p.Imagery = None,
    bands: p.Bands = None,
    labels: p.Labels,
    field: p.Field,
    group_field: p.GroupField = None,
    patch_size: p.PatchSize = 50,
    method: p.MethodName = DEFAULT,
    output: ModelOutput,
    report: Report = None,
    fold_field: Annotated[
        str | None,
        Parameter(
            "field", "Fold field", "Your own cross-validation folds.", advanced=True, of="labels"
        ),
    ] = None,
    folds: Annotated[
        int,
        Parameter(
            "integer",
            "Folds",
            "1 trains once, on a 70/15/15 split.",
            bounds=(1, 100),
            advanced=True,
        ),
    ] = 5,
    cap: p.Cap = 1000,
    dtm: p.Terrain = None,
    infrared: p.Infrared = None,
    infrared_bands: p.InfraredBands = INFRARED_ROLES,
    full_scale: p.FullScale = None,
    crs: p.Crs = None,
    epochs: p.Epochs = 100,
    imagenet: p.ImageNet = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Learn species from lidar, imagery or both, inside polygons of known species. The report
    gives the accuracy on groups of polygons that were held out."""
    survey = p.open_survey(locals())
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species import training
    from silvapoint.species.data.labelled import label_patches
    from silvapoint.species.models.fitting import Learner

    polygons, outputs = read_polygons(Path(labels), crs), model_and_report(output, report)

    def work(job: jobs.Job) -> Outcome:
        patches = label_patches(survey, polygons, field, patch_size, group_field, fold_field)
        reading = training.survey_reading(method, survey, patches.patches)
        recipe = _recipe(method, seed, epochs, device, imagenet)
        middle = 0.1 if METHODS[method].network else 0.7
        reads = portion(progress, 0, middle)
        with training.observed(survey, patches.patches, reading, METHODS[method], reads) as seen:
            learner = Learner(patches, seen, reading, recipe)
            trained = training.train_and_test(learner, folds, cap, portion(progress, middle, 1))
        warn_of_skipped(survey.skipped)
        tell([training.describe_model(trained.model), *patches.notes], trained.accuracy)
        _save(job, outputs, trained)
        return Outcome(paths_of(outputs), skipped=survey.skipped, accuracy=trained.accuracy)

    outcome = jobs.run(outputs, work, [*survey.files, *polygons.files], key=str(labels))
    progress(1, "Done")
    return outcome


@tool("Build training set")
def species_dataset(
    *,
    lidar: p.Lidar = None,
    imagery: p.Imagery = None,
    bands: p.Bands = None,
    labels: p.Labels,
    field: p.Field,
    group_field: p.GroupField = None,
    patch_size: p.PatchSize = 50,
    output: Annotated[
        PathLike, Parameter("output", "Data set", "A new or empty folder.", suffix="/")
    ],
    cap: p.Cap = 1000,
    infrared: p.Infrared = None,
    infrared_bands: p.InfraredBands = INFRARED_ROLES,
    full_scale: p.FullScale = None,
    crs: p.Crs = None,
    seed: Seed = 0,
    progress: Progress = silent,
) -> Outcome:
    """Cut labelled polygons into patches, split them 70/15/15 by group, and write their coloured
    points and images in PureForest's layout, for 'species pureforest' or for other programs."""
    survey = p.open_survey(locals())
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species.data.labelled import label_patches
    from silvapoint.species.models.splits import SPLITS
    from silvapoint.species.pureforest.export import export_dataset

    patches = label_patches(
        survey, read_polygons(Path(labels), crs), field, patch_size, group_field
    )
    table = jobs.run(
        [jobs.OutputFolder(Path(output))],
        lambda job: export_dataset(job.path(Path(output)), survey, patches, cap, seed, progress),
    )
    counts = table.groupby(["class_name", "split"]).size()
    rows = [
        [name, *(f"{counts.get((name, own), 0):,}" for own in SPLITS)] for name in patches.classes
    ]
    warn_of_skipped(survey.skipped)
    tell(patches.notes)
    if dropped := len(patches.labels) - len(table):
        messages.note(f"Left out: {dropped:,} patches over the cap, or without data or canopy.")
    progress(1, "Done")
    summary = TextTable("Patches", ["Class", *SPLITS], rows)
    return Outcome([Path(output)], [summary], survey.skipped, features=table).require_complete()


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
    method: p.MethodName = DEFAULT,
    output: ModelOutput,
    report: Report = None,
    sources: Annotated[
        str,
        Parameter(
            "choice",
            "Sources",
            "What the descriptors method uses, of what there is.",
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
    epochs: p.Epochs = 100,
    imagenet: p.ImageNet = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Train on the PureForest benchmark of 13 French species classes, and show the test scores
    beside the paper's. An interrupted run goes on where it stopped."""
    from silvapoint.species.pureforest import benchmark as pureforest

    outputs, chosen = model_and_report(output, report), METHODS[method]
    folder = Path(work or Path(output).with_name("pureforest-work"))
    if data and not Path(data).is_dir():
        raise SilvapointError(f"There is no folder {data}.")
    wanted = [
        source
        for source, used in (("lidar", chosen.lidar), ("imagery", chosen.imagery))
        if used or (used is None and sources in ("both", source))
    ]
    recipe, start = _recipe(method, seed, epochs, device, imagenet), 0 if data else 0.3

    def train_and_score(job: jobs.Job) -> Outcome:
        if not data:
            pureforest.download(folder, wanted, portion(progress, 0, start))
        trained = pureforest.run_benchmark(
            Path(data or folder), wanted, recipe, folder, portion(progress, start, 1)
        )
        tables, notes = pureforest.beside_the_paper(method, trained.accuracy)
        tell(notes, trained.accuracy)
        _save(job, outputs, trained, tables)
        return Outcome(paths_of(outputs), tables, accuracy=trained.accuracy)

    outcome = jobs.run(outputs, train_and_score, sorted(Path(data or folder).rglob("*.zip")))
    progress(1, "Done")
    return outcome
