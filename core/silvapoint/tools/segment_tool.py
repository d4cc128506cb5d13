"""The ``segment`` tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, Cloud, check_writable, read_cloud, write_cloud
from silvapoint.io.cloud import find_name
from silvapoint.io.files import concerning, protect_inputs
from silvapoint.labels import GROUND_CLASS, Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.tools.batches import each_file, stem_of
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    Clouds,
    Device,
    HeightUnits,
    PathLike,
    Units,
    WoodLeafModel,
    cloud_files,
    in_memory,
    several,
)

if TYPE_CHECKING:
    from silvapoint.woodleaf.labelling import Labeller
    from silvapoint.woodleaf.segmentation import Segmentation

UNCLASSIFIED = (0, 1)


@dataclass(frozen=True)
class SegmentedFiles:
    """Points per component for each file written."""

    counts: dict[Path, dict[str, int]]
    summaries: list[str]

    def __str__(self) -> str:
        return "\n".join(self.summaries)


@dataclass(frozen=True)
class _Job:
    """One set of options, applied to any number of clouds."""

    labeller: "Labeller"
    add_height: bool
    classify_ground: bool
    prefix: str

    def field_names(self, cloud: Cloud) -> list[str]:
        """The fields to add. Those of an earlier run are replaced, but never someone else's."""
        wanted = ["component", "wood_prob", *["height_above_ground"] * self.add_height]
        names = [self.prefix + name for name in wanted]
        found = [find_name(cloud.fields, name) for name in names]
        if any(found) and not all(found[:2]):
            raise SilvapointError(
                f"It already has a field '{next(filter(None, found))}' that Silvapoint did not "
                "write. Set 'field_prefix', for instance to sp_, to keep both."
            )
        return names

    def labelled(self, cloud: Cloud, result: "Segmentation") -> Cloud:
        values = (result.component, result.wood_prob, result.height)
        fields = dict(zip(self.field_names(cloud), values, strict=False))
        if self.classify_ground:
            classes = cloud.get("classification")
            classes = np.zeros(len(cloud), np.uint8) if classes is None else classes.copy()
            classes[(result.component == Component.GROUND) & np.isin(classes, UNCLASSIFIED)] = (
                GROUND_CLASS
            )
            fields["classification"] = classes
        return cloud.with_fields(fields)

    def run(
        self, source: Path | Cloud, output: Path | None, copy: Path | None, progress: Progress
    ) -> "Segmentation":
        progress(0, "Reading")
        cloud = source if isinstance(source, Cloud) else read_cloud(source)
        with concerning(source if isinstance(source, Path) else None):
            if output:  # fail before the work, not after it
                trial = dict.fromkeys(self.field_names(cloud), np.zeros(0, np.float32))
                check_writable(output, cloud.with_fields(trial))
            result = self.labeller.label(cloud, portion(progress, 0.15, 0.9))
        if output:
            progress(0.9, "Writing")
            write_cloud(output, self.labelled(cloud, result))
        if copy:
            from silvapoint.woodleaf.display import write_display_copy

            progress(0.95, "Writing the display copy")
            labelled = self.labelled(cloud, result)
            write_display_copy(copy, labelled, next(iter(labelled.added)))
        progress(1, "Done")
        return result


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


def _run_files(
    job: _Job,
    files: list[Path],
    outputs: list[Path],
    copies: Sequence[Path | None],
    progress: Progress,
) -> SegmentedFiles:
    def run(number: int, share: Progress) -> tuple[dict[str, int], str]:
        result = job.run(files[number], outputs[number], copies[number], share)
        return result.counts(), f"{outputs[number]}: {result}"

    counts, summaries = zip(*each_file(files, run, progress), strict=True)
    return SegmentedFiles(dict(zip(outputs, counts, strict=True)), list(summaries))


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
    model: WoodLeafModel = "default",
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
            "Format of files written to a folder. same: the input's, or LAZ for E57 and PCD.",
            choices=("same", *(suffix[1:] for suffix in WRITABLE)),
            advanced=True,
        ),
    ] = "same",
    tile_size: Annotated[
        float | None,
        Parameter(
            "number",
            "Tile size",
            "Longest side of a tile. By default tiles are as large as fits about 1.5 GiB.",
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
    progress: Progress = silent,
) -> "Segmentation | SegmentedFiles":
    """Label every point of a terrestrial or mobile scan. Adds the fields component (0 leaf,
    1 wood, 2 ground, -1 unusable) and wood_prob.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``. One cloud gives a ``Segmentation``;
    a folder or several files give ``SegmentedFiles``.
    """
    from silvapoint.learning.device import choose_device
    from silvapoint.learning.model_file import load_model
    from silvapoint.woodleaf.labelling import Labeller
    from silvapoint.woodleaf.prediction import Predictor
    from silvapoint.woodleaf.refinement import parse_steps
    from silvapoint.woodleaf.segmentation import Settings

    files = cloud_files(inputs)
    predictor = Predictor(
        load_model(str(model)), choose_device(device), tile_size or np.inf, votes, block_points
    )
    settings = Settings(predictor, ground != "none", check_density, parse_steps(refine))
    labeller = Labeller(settings, ground == "auto", (units, z_units))
    job = _Job(labeller, add_height, classify_ground, field_prefix)
    target = None if output is None else Path(output)
    copy = None if display_copy is None else Path(display_copy)
    if several(inputs):
        if target is None:
            raise SilvapointError("Several inputs need a folder as the output.")
        outputs = _outputs_in(target, files, output_format)
        copies = _outputs_in(copy, files, "copc.laz") if copy else []
        protect_inputs(files, outputs + copies)
        return _run_files(job, files, outputs, copies or [None] * len(files), progress)
    if target:
        if files and (target.is_dir() or not target.suffix):
            [target] = _outputs_in(target, files, output_format)
        check_writable(target)
    if copy and not copy.name.lower().endswith(".copc.laz"):
        raise SilvapointError(f"The display copy's name must end in .copc.laz, unlike {copy.name}.")
    protect_inputs(files, filter(None, [target, copy]))
    return job.run(files[0] if files else in_memory(inputs), target, copy, progress)
