"""Train and test a species model on the PureForest benchmark."""

from pathlib import Path

from silvapoint import jobs
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import model_and_report, paths_of
from silvapoint.species.models.methods import METHODS, SpeciesMethod
from silvapoint.species.options import FitOptions
from silvapoint.species.pureforest.benchmark import download, run_benchmark
from silvapoint.species.pureforest.paper import comparison_notes, comparison_tables
from silvapoint.species.report import send_messages
from silvapoint.species.results import PureForestResult
from silvapoint.species.training import resolve_options


def _sources_to_read(method: SpeciesMethod, chosen: str) -> list[str]:
    """Those that ``method`` needs, and of its optional ones those that the user has ``chosen``."""
    return [
        source
        for source, needed in (("lidar", method.lidar), ("imagery", method.imagery))
        if needed or (needed is None and chosen in ("both", source))
    ]


def train_on_pureforest(
    data: PathLike | None,
    options: FitOptions,
    output: PathLike,
    report: PathLike | None = None,
    sources: str = "both",
    work_folder: PathLike | None = None,
    progress: Progress = silent,
) -> PureForestResult:
    """Without a ``data`` folder, the data set is downloaded into ``work_folder``."""
    outputs = model_and_report(output, report)
    work_path = Path(work_folder or Path(output).with_name("pureforest-work"))
    data_path = Path(data or work_path)
    if data and not data_path.is_dir():
        raise SilvapointError(f"There is no folder {data}.")
    wanted = _sources_to_read(METHODS[options.method], sources)
    resolved = resolve_options(options)
    download_share = 0 if data else 0.3  # of the progress bar

    def work(job: jobs.Job) -> PureForestResult:
        if not data:
            download(data_path, wanted, portion(progress, 0, download_share))
        trained = run_benchmark(
            data_path, wanted, resolved, work_path, portion(progress, download_share, 1)
        )
        send_messages(trained.accuracy, comparison_notes(trained.accuracy))
        tables = comparison_tables(options.method, trained.accuracy)
        trained.save([job.path(path) for path in paths_of(outputs)], tables)
        return PureForestResult(
            written=paths_of(outputs), accuracy=trained.accuracy, method=options.method
        )

    archives = sorted(data_path.rglob("*.zip"))
    result = jobs.run(outputs, work, archives, key=repr((options, sources)))
    progress(1, "Done")
    return result
