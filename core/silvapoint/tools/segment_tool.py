"""The ``segment`` tool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, check_writable
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, in_memory, several
from silvapoint.jobs import provenance
from silvapoint.jobs.batches import each_file, stem_of
from silvapoint.progress import Progress, silent
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    Adjacent,
    Device,
    HeightUnits,
    Memory,
    ModelFile,
    Overwrite,
    Scheduler,
    Units,
    predicting,
)

if TYPE_CHECKING:
    from silvapoint.scans.segmenter import Segmenter
    from silvapoint.woodleaf.segmentation import Segmentation


@dataclass(frozen=True)
class SegmentedFiles(messages.Result):
    """Points per component for each file written."""

    counts: dict[Path, dict[str, int]]
    summaries: list[str]

    def summary(self) -> str:
        return "\n".join(self.summaries)


def _outputs_in(folder: Path, files: list[Path], file_format: str) -> list[Path]:
    if folder.is_file() or (folder.suffix.lower() in WRITABLE and not folder.is_dir()):
        raise SilvapointError(f"Several inputs need a folder as the output, not the file {folder}.")
    outputs: dict[str, Path] = {}
    for file in files:
        suffix = file.suffix if file.suffix.lower() in WRITABLE else ".laz"
        name = stem_of(file) + (suffix if file_format == "same" else f".{file_format}")
        if name.lower() in outputs:
            raise SilvapointError(f"Two inputs would both be written to {name}. Rename {file}.")
        outputs[name.lower()] = folder / name
    return list(outputs.values())


def _declared(output: Path | None, copy: Path | None, named: bool) -> list[jobs.OutputFile]:
    from silvapoint.scans.segmenter import style_of

    files = [jobs.OutputFile(path, named) for path in (output, copy) if path]
    if copy:
        files.append(jobs.OutputFile(style_of(copy), named=False))
    return files


def _run_files(
    segmenter: Segmenter,
    files: list[Path],
    outputs: list[Path],
    copies: Sequence[Path | None],
    adjacent: bool,
    progress: Progress,
) -> SegmentedFiles:
    """A file is skipped if the same call made its outputs, and they are unchanged."""
    from silvapoint.scans.borders import Borders

    paths = dict(zip(files, zip(outputs, copies, strict=True), strict=True))
    declared = {file: _declared(*paths[file], named=False) for file in files}
    jobs.check([output for file in files for output in declared[file]], files)
    borders = Borders(files if adjacent else [], segmenter.labeller)

    def run(file: Path, share: Progress) -> tuple[dict[str, int], str]:
        output, copy = paths[file]
        with provenance.narrowed(inputs=[file], neighbours=borders.neighbours(file)):
            if earlier := jobs.finished_record(declared[file]):
                found = earlier["result"]
                return found["counts"], f"{output}: {found['summary']} It was finished already."
            result = jobs.run(
                declared[file],
                lambda job: segmenter.run(file, job, output, copy, share, borders.context(file)),
            )
        return result.counts(), f"{output}: {result.summary()}"

    batch = each_file(files, run, progress)
    result = SegmentedFiles(
        {paths[file][0]: counts for file, (counts, _) in batch.results.items()},
        [summary for _, summary in batch.results.values()],
    )
    batch.require_complete(result)
    return result


def _run(
    segmenter: Segmenter,
    inputs: Clouds,
    target: Path | None,
    copy: Path | None,
    output_format: str,
    adjacent: bool,
    progress: Progress,
) -> Segmentation | SegmentedFiles:
    files = cloud_files(inputs)
    if several(inputs):
        if target is None:
            raise SilvapointError("Several inputs need a folder as the output.")
        outputs = _outputs_in(target, files, output_format)
        copies = _outputs_in(copy, files, "copc.laz") if copy else [None] * len(files)
        return _run_files(segmenter, files, outputs, copies, adjacent, progress)
    if copy and not copy.name.lower().endswith(".copc.laz"):
        raise SilvapointError(f"The display copy's name must end in .copc.laz, unlike {copy.name}.")
    declared = _declared(None, copy, named=True)
    if target:
        in_folder = bool(files) and (target.is_dir() or not target.suffix)
        if in_folder:
            [target] = _outputs_in(target, files, output_format)
        check_writable(target)
        declared.insert(0, jobs.OutputFile(target, named=not in_folder))
    cloud = files[0] if files else in_memory(inputs)
    return jobs.run(
        declared, lambda job: segmenter.run(cloud, job, target, copy, progress), key=cloud
    )


@tool("Separate wood and leaves")
def segment(
    inputs: Annotated[
        Clouds, Parameter("clouds", "Point clouds", "Scans of trees or plots: files or folders.")
    ],
    output: Annotated[
        PathLike | None,
        Parameter(
            "output",
            "Output",
            "A file, whose extension sets its format, or a folder for several inputs.",
            suffix=".laz",
            command_required=True,
        ),
    ] = None,
    *,
    display_copy: Annotated[
        PathLike | None,
        Parameter(
            "extra output",
            "Display copy",
            "Also write a .copc.laz that QGIS opens in colour; for several inputs, a folder.",
            suffix=".copc.laz",
        ),
    ] = None,
    model: ModelFile = "default",
    ground: Annotated[
        str,
        Parameter(
            "choice",
            "Ground",
            "auto: use class 2 if present, else look for ground. detect: ignore class 2. "
            "none: call nothing ground.",
            choices=("auto", "detect", "none"),
        ),
    ] = "auto",
    units: Units = "auto",
    z_units: HeightUnits = "auto",
    add_height: Annotated[
        bool,
        Parameter("switch", "Add height", "Also add height_above_ground, in metres."),
    ] = False,
    classify_ground: Annotated[
        bool,
        Parameter(
            "switch",
            "Classify ground",
            "Give class 2 to ground points that have class 0 or 1.",
            advanced=True,
        ),
    ] = False,
    field_prefix: Annotated[
        str,
        Parameter("text", "Field prefix", "Put before the new fields' names.", advanced=True),
    ] = "",
    output_format: Annotated[
        str,
        Parameter(
            "choice",
            "Output format",
            "Format of files written to a folder. same: the input's, or LAZ for E57, PTX and PCD.",
            choices=("same", *(suffix[1:] for suffix in WRITABLE)),
            advanced=True,
        ),
    ] = "same",
    tile_size: Annotated[
        float | None,
        Parameter(
            "number",
            "Tile size",
            "Longest side of a tile. By default tiles are as large as fits the memory.",
            unit="m",
            bounds=(2, 5000),
            advanced=True,
        ),
    ] = None,
    check_density: Annotated[
        bool,
        Parameter(
            "switch",
            "Check density",
            "Refuse clouds too sparse to label, such as airborne lidar.",
            advanced=True,
        ),
    ] = True,
    votes: Annotated[
        int | None,
        Parameter(
            "integer",
            "Votes",
            "Passes over differently cut blocks. By default the network's own.",
            bounds=(1, 32),
            advanced=True,
        ),
    ] = None,
    refine: Annotated[
        str,
        Parameter(
            "text",
            "Refinement",
            "none, all, or some of outliers,smooth,support,components.",
            advanced=True,
        ),
    ] = "none",
    block_points: Annotated[
        int | None,
        Parameter(
            "integer",
            "Block size",
            "Most points in a published network's column or octant.",
            bounds=(256, 131_072),
            advanced=True,
        ),
    ] = None,
    device: Device = "auto",
    adjacent: Adjacent = True,
    memory: Memory = 3.0,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> "Segmentation | SegmentedFiles":  # noqa: UP037  # inspect.signature would evaluate it
    """Label every point of a terrestrial or mobile scan. Adds the fields component (0 leaf,
    1 wood, 2 ground, -1 unusable) and wood_prob.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``. One cloud gives a ``Segmentation``;
    a folder or several files give ``SegmentedFiles``.
    """
    from silvapoint.scans.labelling import Labeller
    from silvapoint.scans.segmenter import Segmenter
    from silvapoint.woodleaf.refinement import parse_steps
    from silvapoint.woodleaf.segmentation import Settings

    target, copy = (None if own is None else Path(own) for own in (output, display_copy))
    with predicting(model, device, memory, scheduler) as usual:
        predictor = replace(
            usual, tile_size=tile_size or np.inf, votes=votes, block_points=block_points
        )
        settings = Settings(predictor, ground != "none", check_density, parse_steps(refine))
        labeller = Labeller(settings, ground == "auto", (units, z_units))
        segmenter = Segmenter(labeller, add_height, classify_ground, field_prefix, memory)
        result = _run(segmenter, inputs, target, copy, output_format, adjacent, progress)
    progress(1, "Done")
    return result
