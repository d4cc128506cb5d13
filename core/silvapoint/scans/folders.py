"""Folders of results, as ``qsm`` and ``fuels`` write them for one scan or for many."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import check_writable
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import Clouds, cloud_files, in_memory, several
from silvapoint.io.source import Source
from silvapoint.jobs.batches import stem_of
from silvapoint.jobs.outputs import FOLDER_RECORD
from silvapoint.jobs.resources import require_space
from silvapoint.progress import Progress
from silvapoint.scans.deliveries.grouping import Survey
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.options import DeliveryOptions, LabelOptions, ResultOutputs
from silvapoint.scans.reading import ScanReader, open_reader
from silvapoint.scans.runs import ScanTask, find_surveys, run_each, run_one

type Columns = dict[str, np.ndarray]
LABELLING_SHARE = 0.45  # of the time


@dataclass(frozen=True)
class Destination:
    """Files are written to ``scratch``, and appear in ``folder`` when all are complete."""

    folder: Path
    scratch: Path
    points_file: str


@dataclass(frozen=True)
class Measurement[Result: messages.Result]:
    """A tool that turns a labelled scan into a folder of results.

    Attributes
    ----------
    patterns
        Of the files that ``measure`` writes, beside the report and the points.
    measure
        Takes the scan, where to write, whether the scan is one of several, and the progress.
    table_of
        The rows that a result adds to the table of several scans.
    joined_name, from_joined
        That table's file, and the result that stands for it.
    other_inputs
        The further files that a scan's result rests on, by parameter.
    """

    patterns: tuple[str, ...]
    measure: Callable[[LabelledScan, Destination | None, bool, Progress], Result]
    table_of: Callable[[Result], Columns]
    joined_name: str
    from_joined: Callable[[Columns, list[str]], Result]
    other_inputs: Callable[[Path], Mapping[str, Sequence[Path]]] = lambda path: {}


def _task[Result: messages.Result](
    measurement: Measurement[Result], outputs: ResultOutputs, one_of_several: bool
) -> ScanTask[Result]:
    root, point_format = outputs.output, outputs.point_format
    patterns = (*measurement.patterns, "report.html", f"points.{point_format}")
    if point_format in ("las", "laz"):
        patterns += ("points.ply",)  # for a cloud that LAS cannot hold

    def declared(file: Path | None) -> list[jobs.OutputFolder]:
        if root is None:
            return []
        folder = root / stem_of(file) if file and one_of_several else root
        return [jobs.OutputFolder(folder, patterns)]

    def check(source: Source) -> None:
        if root:
            all_placed = not source.has_unplaced_points
            name = Path(f"points.{point_format}")
            check_writable(name, source.sample if all_placed else None)
            require_space(root, source.output_size(name.suffix))

    def work(scan: LabelledScan, job: jobs.Job, progress: Progress) -> Result:
        destination = None
        for output in declared(scan.sources[0].path):
            points_file = scan.points_file(point_format)
            destination = Destination(output.path, job.path(output.path), points_file)
        result = measurement.measure(scan, destination, one_of_several, progress)
        job.result = _as_json(measurement.table_of(result))
        return result

    return ScanTask(declared, check, work, LABELLING_SHARE, measurement.other_inputs)


def _as_json(table: Columns) -> dict[str, list[Any]]:
    return {
        name: [None if cell != cell else cell for cell in column.tolist()]
        for name, column in table.items()
    }


def _joined(tables: Mapping[Path, dict[str, list[Any]]]) -> Columns:
    """One table from those that ``_as_json`` gave, with the file of each row."""
    columns: dict[str, list[Any]] = {"file": []}
    for file, table in tables.items():
        for name, cells in table.items():
            columns.setdefault(name, []).extend(np.nan if cell is None else cell for cell in cells)
        columns["file"] += [messages.escaped(file.name)] * len(next(iter(table.values())))
    return {name: np.array(cells) for name, cells in columns.items()}


def _require_distinct_folders(files: Sequence[Path], joined_name: str) -> None:
    stems = Counter(stem_of(file).lower() for file in files)
    if twice := [file for file in files if stems[stem_of(file).lower()] > 1]:
        raise SilvapointError(f"{twice[0]} and {twice[1]} would share a folder. Rename one.")
    for file in files:
        if stem_of(file).lower() in (joined_name, FOLDER_RECORD):
            raise SilvapointError(f"The folder for {file} would be a file too. Rename it.")


def _note_left_over(root: Path, files: Sequence[Path]) -> None:
    """Results of other scans stay, and could be taken for part of this run."""
    others = {record.parent.name for record in root.glob(f"[!.]*/{FOLDER_RECORD}")}
    if names := ", ".join(sorted(others - set(map(stem_of, files)))):
        messages.note(f"These earlier results stay, but are not in the joined table: {names}.")


def _measure_each[Result: messages.Result](
    reader: ScanReader,
    measurement: Measurement[Result],
    surveys: Sequence[Survey],
    outputs: ResultOutputs,
    progress: Progress,
) -> Result:
    """Each scan gets a folder of its own. Their tables are joined, also if some scans fail."""
    from silvapoint.io.table_writer import write_table

    root, files = outputs.output, [file for survey in surveys for file in survey.files]
    _require_distinct_folders(files, measurement.joined_name)
    declared = [jobs.OutputFolder(root, (measurement.joined_name,))] if root else []
    with jobs.claim(declared, files) as job:
        task = _task(measurement, outputs, one_of_several=True)
        batch = run_each(reader, task, surveys, root, True, progress)
        table = _joined({file: result.recorded for file, result in batch.results.items()})
        if root and batch.results:
            write_table(job.path(root) / measurement.joined_name, table)
            _note_left_over(root, list(batch.results))
            job.missing = [file.name for file in batch.failures]
            job.put_in_place(job.finish())
    result = measurement.from_joined(table, [messages.escaped(file.name) for file in batch.results])
    batch.require_complete(result)
    return result


def _the_plot(surveys: Sequence[Survey]) -> Survey:
    """Files stay out of one plot only if they cannot be read, which raises, or have no points."""
    with_points = []
    for survey in surveys:
        if len(surveys) == 1 or len(survey.files) > 1 or _point_count(survey.files[0]):
            with_points.append(survey)
        else:
            messages.warn(f"{survey.files[0].name} has no points.")
    if len(with_points) == 1:
        return with_points[0]
    return Survey(tuple(file for survey in with_points or surveys for file in survey.files))


def _point_count(file: Path) -> int:
    source = Source.lazy(file)
    with errors_prefixed_with(file):
        return sum(len(piece) for piece in source.pieces())


def measure_scans[Result: messages.Result](
    measurement: Measurement[Result],
    inputs: Clouds,
    labelling: LabelOptions,
    delivery: DeliveryOptions,
    outputs: ResultOutputs,
    progress: Progress,
) -> Result:
    """One result if ``inputs`` are one plot, or else the joined table of several."""
    files, task = cloud_files(inputs), _task(measurement, outputs, one_of_several=False)
    with open_reader(labelling) as reader:
        if not files:
            return run_one(reader, task, in_memory(inputs), progress)
        surveys = find_surveys(reader, files, delivery, progress)
        if delivery.one_plot:
            return run_one(reader, task, _the_plot(surveys), progress)
        first = surveys[0]
        are_positions = len(surveys) == 1 and len(first.files) > 1 and first.cores is None
        if are_positions or not several(inputs):
            return run_one(reader, task, first, progress)
        return _measure_each(reader, measurement, surveys, outputs, progress)
