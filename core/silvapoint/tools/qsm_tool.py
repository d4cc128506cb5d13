"""The ``qsm`` tool."""

from typing import Annotated

from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.scans.options import DeliveryOptions, LabelOptions, ResultOutputs
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import (
    Adjacent,
    CheckOrientation,
    Device,
    FilterNoise,
    HeightUnits,
    LabelField,
    Memory,
    ModelOrFile,
    OnePlot,
    Overwrite,
    PointFormat,
    ResultFolder,
    Scheduler,
    Units,
    optional_path,
)
from silvapoint.trees.options import TreeOptions
from silvapoint.trees.results import TreeVolumes


@tool("Measure trees and their volumes")
def qsm(
    inputs: Annotated[
        Clouds, Parameter("clouds", "Point clouds", "Scans of trees or plots: files or folders.")
    ],
    output: ResultFolder = None,
    *,
    all_wood: Annotated[
        bool,
        Parameter("switch", "All wood", "The scan is leaf-off, or its leaves were removed."),
    ] = False,
    least_dbh: Annotated[
        float,
        Parameter("number", "Least DBH", "Thinner stems are understorey.", "m", (0.01, 2)),
    ] = TreeOptions.least_dbh,
    diameter_limit: Annotated[
        float,
        Parameter(
            "number",
            "Diameter limit",
            "Report the volume of wood this thick or more, beside that over 7 and 10 cm.",
            "m",
            (0.005, 2),
        ),
    ] = TreeOptions.diameter_limit,
    wood_density: Annotated[
        float | None,
        Parameter(
            "number",
            "Wood density",
            "Dry mass over green volume, for biomass.",
            "kg/m³",
            (50, 1500),
        ),
    ] = None,
    plot_area: Annotated[
        float | None,
        Parameter(
            "number",
            "Plot area",
            "For figures per hectare. By default that of the scan's outline.",
            "m²",
            (1, 1e8),
        ),
    ] = None,
    measured: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Measured trees",
            "A CSV table to compare with: x and y, or tree_id, and columns with units, such "
            "as DBH (cm) or Volume (m3).",
            suffix=".csv",
        ),
    ] = None,
    one_plot: OnePlot = False,
    units: Units = "auto",
    z_units: HeightUnits = "auto",
    twig_radius: Annotated[
        float,
        Parameter(
            "number", "Twig radius", "Branches taper to this.", "m", (0.0005, 0.02), advanced=True
        ),
    ] = TreeOptions.twig_radius,
    tree_field: Annotated[
        str | None,
        Parameter(
            "text",
            "Tree field",
            "A field that already numbers the trees from 1, to use instead of finding them.",
            advanced=True,
        ),
    ] = None,
    label_field: LabelField = "component",
    point_format: PointFormat = "laz",
    model: ModelOrFile = "default",
    device: Device = "auto",
    check_orientation: CheckOrientation = True,
    filter_noise: FilterNoise = True,
    adjacent: Adjacent = True,
    memory: Memory = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> TreeVolumes:
    """Find the trees of a terrestrial scan, model each as cylinders, and report its height, DBH and
    volume. The scan is segmented first if it has no labels.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``.
    """
    from silvapoint.trees.measuring import measure_delivery

    options = TreeOptions(
        least_dbh=least_dbh,
        diameter_limit=diameter_limit,
        wood_density=wood_density,
        plot_area=plot_area,
        twig_radius=twig_radius,
        tree_field=tree_field,
        measured=optional_path(measured),
    )
    labelling = LabelOptions(
        label_field=label_field,
        all_wood=all_wood,
        model=model,
        units=units,
        z_units=z_units,
        check_orientation=check_orientation,
        filter_noise=filter_noise,
        device=device,
        memory=memory,
        scheduler=scheduler,
    )
    delivery = DeliveryOptions(adjacent=adjacent, one_plot=one_plot)
    outputs = ResultOutputs(output=optional_path(output), point_format=point_format)
    return measure_delivery(inputs, options, labelling, delivery, outputs, progress)
