"""What ``qsm`` and ``fuels`` share: a scan that is labelled and thinned, and folders of results."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, Cloud
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, in_memory
from silvapoint.jobs import provenance
from silvapoint.jobs.batches import Batch, each_file, stem_of
from silvapoint.jobs.outputs import FOLDER_RECORD
from silvapoint.progress import Progress
from silvapoint.tools.declaration import Parameter
from silvapoint.tools.inputs import predicting

if TYPE_CHECKING:
    from silvapoint.scans.scan_reading import ScanReader

Columns = dict[str, np.ndarray]
ResultFolder = Annotated[
    PathLike | None,
    Parameter(
        "output",
        "Output folder",
        "This tool's earlier results in it are replaced, unless edited. Several scans each get a "
        "folder inside it.",
        suffix="/",
        command_required=True,
    ),
]
LabelField = Annotated[
    str,
    Parameter(
        "text",
        "Label field",
        "Labels to use: 0 leaf, 1 wood, 2 ground. A scan without 'component' is segmented.",
        advanced=True,
    ),
]
PointFormat = Annotated[
    str,
    Parameter(
        "choice",
        "Point format",
        "Format of the labelled cloud.",
        choices=tuple(suffix[1:] for suffix in WRITABLE),
        advanced=True,
    ),
]


@contextmanager
def scan_reader(arguments: Mapping[str, Any], all_wood: bool = False) -> Iterator[ScanReader]:
    """The reader that a tool's ``arguments`` describe."""
    from silvapoint.scans.borders import Borders
    from silvapoint.scans.labelling import Labeller
    from silvapoint.scans.scan_reading import ScanReader
    from silvapoint.woodleaf.segmentation import Settings

    with predicting(
        *(arguments[name] for name in ("model", "device", "memory", "scheduler"))
    ) as predictor:
        units = (arguments["units"], arguments["z_units"])
        labeller = Labeller(Settings(None if all_wood else predictor), True, units)
        field = None if all_wood else arguments["label_field"]
        borders = Borders(
            cloud_files(arguments["inputs"]) if arguments["adjacent"] else [], labeller
        )
        chosen_model = str(arguments["model"]) != "default"
        yield ScanReader(
            labeller, field, arguments["point_format"], arguments["memory"], borders, chosen_model
        )


@dataclass(frozen=True)
class Measurement[Result]:
    """A tool that turns a scan into a folder of results.

    Attributes
    ----------
    patterns
        Of the files that ``measure`` writes.
    measure
        Takes the scan, its job, its output folder and the progress.
    table_of
        The rows that a result adds to the table of several scans.
    other_inputs
        The further files that a scan's result rests on, by parameter.
    """

    patterns: tuple[str, ...]
    measure: Callable[[Path | Cloud, jobs.Job, Path | None, Progress], Result]
    table_of: Callable[[Result], Columns]
    other_inputs: Callable[[Path], dict[str, list[Path]]]

    def _outputs(self, folder: Path | None) -> list[jobs.OutputFolder]:
        return [jobs.OutputFolder(folder, self.patterns)] if folder else []

    def _run(self, scan: Path | Cloud, folder: Path | None, progress: Progress) -> Result:
        def work(job: jobs.Job) -> Result:
            result = self.measure(scan, job, folder, progress)
            job.result = _as_json(self.table_of(result))
            return result

        result = jobs.run(self._outputs(folder), work, key=scan)
        progress(1, "Done")
        return result

    def _narrowed(self, file: Path) -> AbstractContextManager[None]:
        return provenance.narrowed(inputs=[file], **self.other_inputs(file))

    def of_one(self, inputs: Clouds, output: PathLike | None, progress: Progress) -> Result:
        files, folder = cloud_files(inputs), None if output is None else Path(output)
        with self._narrowed(files[0]) if files else nullcontext():
            return self._run(files[0] if files else in_memory(inputs), folder, progress)

    def of_each(
        self, inputs: Clouds, output: PathLike | None, summary: str, progress: Progress
    ) -> Batch[Columns]:
        """Measure several scans, each into a folder of its own inside ``output``.

        Their tables are joined in the file ``summary``, also if some scans fail. A scan is skipped
        if the same call has finished it, and its results are unchanged.
        """
        files, root = cloud_files(inputs), None if output is None else Path(output)
        stems = Counter(stem_of(file).lower() for file in files)
        if twice := [file for file in files if stems[stem_of(file).lower()] > 1]:
            raise SilvapointError(f"{twice[0]} and {twice[1]} would share a folder. Rename one.")
        if clashing := [
            file for file in files if stem_of(file).lower() in (summary, FOLDER_RECORD)
        ]:
            raise SilvapointError(f"The folder for {clashing[0]} would be a file too. Rename it.")
        folders = {file: root and root / stem_of(file) for file in files}

        def table_of_file(file: Path, share: Progress) -> Columns:
            with self._narrowed(file):
                if root and (earlier := jobs.finished_record(self._outputs(folders[file]))):
                    return _from_json(earlier["result"])
                return self.table_of(self._run(file, folders[file], share))

        with jobs.claim([jobs.OutputFolder(root, (summary,))] if root else [], files) as job:
            jobs.check([output for file in files for output in self._outputs(folders[file])], files)
            batch = each_file(files, table_of_file, progress)
            if root and batch.results:
                _write_joined(job.path(root) / summary, batch.results)
                _note_left_over(root, [folders[file] for file in batch.results])
                job.missing = [file.name for file in batch.failures]
                job.put_in_place(job.finish())
        return batch


def _note_left_over(root: Path, folders: list[Path | None]) -> None:
    """Results of other scans stay, and could be taken for part of this run."""
    others = {record.parent for record in root.glob(f"[!.]*/{FOLDER_RECORD}")} - set(folders)
    if others:
        names = ", ".join(sorted(folder.name for folder in others))
        messages.note(f"These earlier results stay, but are not in the joined table: {names}.")


def common_files(point_format: str) -> tuple[str, ...]:
    """What every measurement writes. A cloud that LAS cannot hold is written as PLY."""
    fallback = ("points.ply",) if point_format in ("las", "laz") else ()
    return ("report.html", f"points.{point_format}", *fallback)


def _as_json(table: Columns) -> dict[str, list[Any]]:
    return {
        name: [None if cell != cell else cell for cell in column.tolist()]
        for name, column in table.items()
    }


def _from_json(table: dict[str, list[Any]]) -> Columns:
    return {
        name: np.array([np.nan if cell is None else cell for cell in column])
        for name, column in table.items()
    }


def _write_joined(path: Path, tables: dict[Path, Columns]) -> None:
    from silvapoint.io.table_writer import write_table

    rows = list(tables.values())
    counts = [len(next(iter(table.values()))) for table in rows]
    files = np.repeat([messages.escaped(file.name) for file in tables], counts)
    joined = {name: np.concatenate([table[name] for table in rows]) for name in rows[0]}
    write_table(path, {"file": files, **joined})
