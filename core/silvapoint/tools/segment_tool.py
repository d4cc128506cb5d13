"""The ``segment`` tool."""

from typing import Annotated

from silvapoint.io import WRITABLE
from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.scans.options import DeliveryOptions, LabelOptions, SegmentOutputs
from silvapoint.scans.results import Segmentation
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    Adjacent,
    CheckOrientation,
    Device,
    FilterNoise,
    HeightUnits,
    Memory,
    ModelOrFile,
    OnePlot,
    Overwrite,
    Scheduler,
    Units,
    optional_path,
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
    model: ModelOrFile = "default",
    ground: Annotated[
        str,
        Parameter(
            "choice",
            "Ground",
            "auto: look for ground, with class 2 as evidence. detect: ignore class 2. "
            "none: call nothing ground.",
            choices=("auto", "detect", "none"),
        ),
    ] = "auto",
    one_plot: OnePlot = False,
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
            "Passes over differently cut blocks. By default as the network was published.",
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
    check_orientation: CheckOrientation = True,
    filter_noise: FilterNoise = True,
    adjacent: Adjacent = True,
    memory: Memory = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Segmentation:
    """Label every point of a terrestrial or mobile scan. Adds the fields component (0 leaf,
    1 wood, 2 ground, -1 unusable) and wood_prob.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``.
    """
    from silvapoint.scans.segmenting import segment_scans

    labelling = LabelOptions(
        model=model,
        units=units,
        z_units=z_units,
        check_orientation=check_orientation,
        filter_noise=filter_noise,
        device=device,
        memory=memory,
        scheduler=scheduler,
        ground=ground,
        check_density=check_density,
        tile_size=tile_size,
        votes=votes,
        refine=refine,
        block_points=block_points,
    )
    delivery = DeliveryOptions(adjacent=adjacent, one_plot=one_plot)
    outputs = SegmentOutputs(
        output=optional_path(output),
        display_copy=optional_path(display_copy),
        add_height=add_height,
        classify_ground=classify_ground,
        field_prefix=field_prefix,
        output_format=output_format,
    )
    return segment_scans(inputs, labelling, delivery, outputs, progress)
