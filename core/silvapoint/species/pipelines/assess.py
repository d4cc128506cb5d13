"""Score a species map against reference polygons."""

from pathlib import Path

from silvapoint import jobs
from silvapoint.io.inputs import PathLike
from silvapoint.io.vectors import read_polygons
from silvapoint.progress import Progress, silent
from silvapoint.reports.files import paths_of, report_files
from silvapoint.species.data.labelled import read_labels
from silvapoint.species.maps.assessment import score_map
from silvapoint.species.maps.layers import SpeciesMap
from silvapoint.species.report import send_messages, write_report
from silvapoint.species.results import SpeciesAccuracyResult


def assess(
    map_file: PathLike,
    labels: PathLike,
    field: str,
    output: PathLike | None = None,
    map_field: str | None = None,
    crs: str | None = None,
    progress: Progress = silent,
) -> SpeciesAccuracyResult:
    """Compare the map's species with the ``field`` of ``labels``. ``output`` is the report."""
    mapped, reference = read_polygons(Path(map_file), crs), read_polygons(Path(labels), crs)
    outputs = report_files(Path(output)) if output else []

    def work(job: jobs.Job) -> SpeciesAccuracyResult:
        progress(0.3, "Comparing")
        metric_crs = mapped.metric_crs()
        accuracy, notes = score_map(
            SpeciesMap.of(mapped, map_field, metric_crs), read_labels(reference, field, metric_crs)
        )
        send_messages(accuracy, notes)
        if outputs:
            write_report([job.path(path) for path in paths_of(outputs)], accuracy)
        return SpeciesAccuracyResult(written=paths_of(outputs), accuracy=accuracy)

    key = repr((map_file, labels, field, map_field, crs))
    result = jobs.run(outputs, work, [*mapped.files, *reference.files], key)
    progress(1, "Done")
    return result
