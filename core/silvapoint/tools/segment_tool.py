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
from silvapoint.io.units import in_metres
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    UNITS,
    Clouds,
    Device,
    PathLike,
    Units,
    WoodLeafModel,
    cloud_files,
    given_paths,
    in_memory,
)

if TYPE_CHECKING:
    from silvapoint.woodleaf.segmentation import Segmentation, Settings

GROUND_CLASS, UNCLASSIFIED = 2, (0, 1)
# Low and high noise, and the withheld flag as LAS and CloudCompare name it.
UNUSABLE_CODES = {"classification": (7, 18), "withheld": (1,), "withheld_flag": (1,)}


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

    settings: "Settings"
    use_classes: bool
    units: tuple[str, str]
    add_height: bool
    classify_ground: bool
    prefix: str

    def label(self, cloud: Cloud, progress: Progress) -> "Segmentation":
        from silvapoint.woodleaf.segmentation import segment_points

        classes = cloud.get("classification")
        known = classes == GROUND_CLASS if classes is not None and self.use_classes else None
        excluded = np.zeros(len(cloud), bool)
        for name, codes in UNUSABLE_CODES.items():
            if (values := cloud.get(name)) is not None:
                excluded |= np.isin(values, codes)
        xyz = in_metres(cloud.xyz, cloud.frame, *self.units)
        return segment_points(xyz, self.settings, known, excluded, progress)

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
            result = self.label(cloud, portion(progress, 0.15, 0.9))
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
        stem = file.stem[:-5] if file.stem.lower().endswith(".copc") else file.stem
        name = stem + (suffix if file_format == "same" else f".{file_format}")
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
    """Go on past a bad file, and raise at the end."""
    done, failures = SegmentedFiles({}, []), []
    for number, (file, output, copy) in enumerate(zip(files, outputs, copies, strict=True)):
        share = portion(progress, number / len(files), (number + 1) / len(files), f"{file.name}: ")
        try:
            result = job.run(file, output, copy, share)
        except SilvapointError as error:
            failures.append(str(error))
        else:
            done.counts[output] = result.counts()
            done.summaries.append(f"{output}: {result}")
    if failures:
        count = f"{len(failures)} of {len(files)} files failed; {len(done.counts)} were written."
        raise SilvapointError("\n".join([count, *failures]))
    return done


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
    z_units: Annotated[
        str,
        Parameter(
            "choice", "Height units", "Unit of z, if it differs.", choices=UNITS, advanced=True
        ),
    ] = "auto",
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
    from silvapoint.woodleaf.prediction import Predictor
    from silvapoint.woodleaf.refinement import parse_steps
    from silvapoint.woodleaf.segmentation import Settings

    files = cloud_files(inputs)
    predictor = Predictor(
        load_model(str(model)), choose_device(device), tile_size or np.inf, votes, block_points
    )
    settings = Settings(predictor, ground != "none", check_density, parse_steps(refine))
    job = _Job(
        settings, ground == "auto", (units, z_units), add_height, classify_ground, field_prefix
    )
    target = None if output is None else Path(output)
    copy = None if display_copy is None else Path(display_copy)
    if len(files) > 1 or any(path.is_dir() for path in given_paths(inputs)):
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
