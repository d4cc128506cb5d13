"""What ``qsm`` and ``fuels`` share: a scan that is labelled and thinned, and folders of results."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, Cloud
from silvapoint.jobs import provenance
from silvapoint.jobs.batches import each_file, stem_of
from silvapoint.jobs.results import finished_result, protect_folder, results_folder
from silvapoint.progress import Progress
from silvapoint.tools.declaration import Parameter
from silvapoint.tools.inputs import Clouds, PathLike, cloud_files, in_memory, predicting

if TYPE_CHECKING:
    from silvapoint.tools.scan_reading import ScanReader

Columns = dict[str, np.ndarray]
ResultFolder = Annotated[
    PathLike | None,
    Parameter(
        "output",
        "Output folder",
        "Earlier results in it are replaced. Several scans each get a folder inside it.",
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
def scan_reader(arguments: Mapping[str, Any], all_wood: bool = False) -> Iterator["ScanReader"]:
    """The reader that a tool's ``arguments`` describe."""
    from silvapoint.tools.scan_reading import ScanReader
    from silvapoint.woodleaf.borders import Borders
    from silvapoint.woodleaf.labelling import Labeller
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
        yield ScanReader(labeller, field, arguments["point_format"], arguments["memory"], borders)


def results_of(folder: Path, table: Columns, work: Path | None) -> AbstractContextManager[Path]:
    """``results_folder``, noting the ``table`` for a later run that skips this scan."""
    return results_folder(
        folder,
        {name: [v if v == v else None for v in own.tolist()] for name, own in table.items()},
        work,
    )


def the_scan(inputs: Clouds) -> Path | Cloud:
    files = cloud_files(inputs)
    return files[0] if files else in_memory(inputs)


def each_scan(
    inputs: Clouds,
    output: PathLike | None,
    summary: str,
    run: Callable[[Path | Cloud, Path | None, Progress], Columns],
    progress: Progress,
    beside: Callable[[Path], dict[str, list[Path]]],
) -> dict[Path, Columns]:
    """``run`` on each of several scans, with a folder of its own inside ``output``.

    The tables that it returns are joined in the file ``summary``, also if some scans fail.
    A scan is skipped if the same call has finished it; ``beside`` gives its other input files.
    """
    files, folder = cloud_files(inputs), None if output is None else Path(output)
    stems = Counter(stem_of(file).lower() for file in files)
    if twice := [file for file in files if stems[stem_of(file).lower()] > 1]:
        raise SilvapointError(f"{twice[0]} and {twice[1]} would share a folder. Rename one.")
    if folder:
        protect_folder(folder, [summary], files)
    tables: dict[Path, Columns] = {}

    def one(number: int, share: Progress) -> None:
        file = files[number]
        own = folder and folder / stem_of(file)
        with provenance.amended(inputs=[file], **beside(file)):
            if own and (earlier := finished_result(own)):
                tables[file] = {
                    name: np.array([np.nan if v is None else v for v in values])
                    for name, values in earlier.items()
                }
            else:
                tables[file] = run(file, own, share)

    try:
        each_file(files, one, progress)
    finally:
        if folder and tables:
            _write_joined(folder / summary, tables)
    return tables


def _write_joined(path: Path, tables: dict[Path, Columns]) -> None:
    from silvapoint.io.table_writer import write_table

    rows = list(tables.values())
    files = np.repeat(
        [file.name for file in tables], [len(next(iter(own.values()))) for own in rows]
    )
    joined = {name: np.concatenate([own[name] for own in rows]) for name in rows[0]}
    with results_folder(path.parent) as scratch:
        write_table(scratch / path.name, {"file": files, **joined})
