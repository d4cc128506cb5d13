"""Run a tool on a delivery: one labelling for each survey, and one job for each result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.source import Source
from silvapoint.jobs import provenance
from silvapoint.jobs.batches import Batch, each_file
from silvapoint.progress import Progress, portion, silent
from silvapoint.scans.deliveries.grouping import Survey, group_files
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.options import DeliveryOptions
from silvapoint.scans.reading import ScanReader, UnusableFileError


@dataclass(frozen=True)
class ScanTask[Result]:
    """What a tool does with a labelled scan. A path names the scan, or is None for an array.

    Attributes
    ----------
    outputs
        The outputs for a scan.
    check
        Refuses a file before the work, as if its output could not be written.
    work
        Writes the outputs, and sets the job's ``result`` for a later run that skips the scan.
    labelling_share
        Of the time, for the progress.
    other_inputs
        The further files that a scan's result rests on, by parameter.
    """

    outputs: Callable[[Path | None], Sequence[jobs.Output]]
    check: Callable[[Source], None]
    work: Callable[[LabelledScan, jobs.Job, Progress], Result]
    labelling_share: float
    other_inputs: Callable[[Path], Mapping[str, Sequence[Path]]] = lambda path: {}


@dataclass(frozen=True)
class FileResult:
    """What a job of a folder run put into its record."""

    recorded: Any
    was_skipped: bool


def find_surveys(
    reader: ScanReader, files: Sequence[Path], delivery: DeliveryOptions, progress: Progress
) -> list[Survey]:
    units = reader.options.units, reader.options.z_units
    return group_files(files, units, delivery.adjacent, delivery.one_plot, portion(progress, 0, 0))


def _work_on[Result](
    task: ScanTask[Result], scan: LabelledScan, job: jobs.Job, progress: Progress
) -> Result:
    if scan.labels.wood_prob is None:
        provenance.mark_unused("model")
    first, *others = scan.sources
    with errors_prefixed_with(None if others else first.path):
        return task.work(scan, job, portion(progress, task.labelling_share, 1))


def _label_and_work[Result](
    reader: ScanReader,
    task: ScanTask[Result],
    inputs: Cloud | Survey,
    progress: Progress,
    job: jobs.Job,
) -> Result:
    points, cores = (inputs, None) if isinstance(inputs, Cloud) else (inputs.files, inputs.cores)
    labelling = portion(progress, 0, task.labelling_share)
    with reader.open(points, job, labelling, cores, task.check) as scan:
        return _work_on(task, scan, job, progress)


def _call_for(task: ScanTask[Any], files: Sequence[Path], survey: Survey) -> provenance.Call:
    neighbours = [file for file in survey.files if file not in files]
    others = task.other_inputs(files[0])
    return provenance.current().for_files(inputs=files, neighbours=neighbours, **others)


def run_one[Result](
    reader: ScanReader, task: ScanTask[Result], inputs: Cloud | Survey, progress: Progress
) -> Result:
    """One result for all of ``inputs``."""
    work = partial(_label_and_work, reader, task, inputs, progress)
    if isinstance(inputs, Cloud):
        result = jobs.run(task.outputs(None), work, key=inputs)
    else:
        with provenance.noting(_call_for(task, inputs.files, inputs)):
            result = jobs.run(task.outputs(inputs.files[0]), work, key=inputs.files)
    progress(1, "Done")
    return result


@dataclass
class _SharedLabelling:
    """The labels of one survey, made when the first of its files needs them."""

    reader: ScanReader
    task: ScanTask[Any]
    survey: Survey
    folder: Path | None
    held: ExitStack
    scan: LabelledScan | None = None
    said: list[messages.Message] = field(default_factory=list)
    failures: dict[Path, str] = field(default_factory=dict)

    def _usable_files(self) -> list[Path]:
        return [file for file in self.survey.files if file not in self.failures]

    @contextmanager
    def _opened(self, files: list[Path], progress: Progress) -> Iterator[LabelledScan]:
        cores = self.survey.cores
        if cores is not None:
            cores = cores[[file in files for file in self.survey.files]]
        call = provenance.current().for_files(inputs=files, neighbours=[])
        with (
            jobs.shared_steps(self.folder, call, files) as job,
            self.reader.open(files, job, progress, cores, self.task.check) as scan,
        ):
            yield scan

    def _label(self, progress: Progress) -> None:
        """A file that cannot be used is left out, and the others are tried again."""
        while self.scan is None and (files := self._usable_files()):
            try:
                with messages.collected(pass_on=False) as self.said:
                    self.scan = self.held.enter_context(self._opened(files, progress))
            except UnusableFileError as error:
                self.failures[error.path or files[0]] = str(error)
            except SilvapointError as error:
                self.failures |= dict.fromkeys(files, str(error))

    def part(self, file: Path, progress: Progress) -> LabelledScan:
        self._label(progress)
        if self.scan is None or file in self.failures:
            raise SilvapointError(self.failures[file])
        for message in self.said:
            messages.send(message)
        if self.failures:
            names = ", ".join(path.name for path in self.failures)
            messages.warn(f"Its survey lacks {names}, so what lies along them is incomplete.")
        return self.scan.part(self._usable_files().index(file))


def run_each(
    reader: ScanReader,
    task: ScanTask[Any],
    surveys: Sequence[Survey],
    folder: Path | None,
    joins_positions: bool,
    progress: Progress = silent,
) -> Batch[FileResult]:
    """A result for each file, into ``folder``. One that the same call has finished is skipped.

    If the tool ``joins_positions``, scan positions give one result, under the first one's name.
    """
    survey_of = {
        file: survey
        for survey in surveys
        for file in (survey.files[:1] if joins_positions and survey.cores is None else survey.files)
    }
    all_files = [file for survey in surveys for file in survey.files]
    jobs.check([output for file in survey_of for output in task.outputs(file)], all_files)
    current: list[_SharedLabelling] = []  # at most one, so that only one survey is held

    def work_on_part(file: Path, share: Progress, job: jobs.Job) -> Any:
        if not current or current[0].survey is not survey_of[file]:
            release()
            current.append(_SharedLabelling(reader, task, survey_of[file], folder, held))
        scan = current[0].part(file, portion(share, 0, task.labelling_share))
        _work_on(task, scan, job, share)
        return job.result

    def work_on_whole(survey: Survey, share: Progress, job: jobs.Job) -> Any:
        release()
        _label_and_work(reader, task, survey, share, job)
        return job.result

    def release() -> None:
        current.clear()
        held.close()

    def run(file: Path, share: Progress) -> FileResult:
        survey, outputs = survey_of[file], task.outputs(file)
        is_whole = len(survey.files) == 1 or (joins_positions and survey.cores is None)
        call = _call_for(task, survey.files if is_whole else [file], survey)
        if outputs and (earlier := jobs.finished_record(outputs, call)):
            return FileResult(earlier["result"], was_skipped=True)
        work = (
            partial(work_on_whole, survey, share)
            if is_whole
            else partial(work_on_part, file, share)
        )
        with provenance.noting(call):
            return FileResult(jobs.run(outputs, work), was_skipped=False)

    with ExitStack() as held:
        return each_file(list(survey_of), run, progress)
