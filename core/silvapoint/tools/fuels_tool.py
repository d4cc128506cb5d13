"""The ``fuels`` tool."""

from dataclasses import asdict
from typing import Annotated

from silvapoint.fuel.conversions import Conversions
from silvapoint.fuel.options import FuelOptions
from silvapoint.fuel.results import PlotFuels
from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.reports.tables import TextTable
from silvapoint.scans.options import DeliveryOptions, LabelOptions, ResultOutputs
from silvapoint.tools.declaration import TOOLS, Parameter, tool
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


def _as_declared(conversions: Conversions) -> TextTable:
    """The ``conversions`` with their labels, units and help, for the report."""
    values = asdict(conversions)
    rows = [
        [
            parameter.label,
            f"{values[parameter.name]:g} {parameter.unit}",
            "default" if values[parameter.name] == parameter.default else "given",
            parameter.help,
        ]
        for parameter in TOOLS["fuels"].parameters
        if parameter.name in values
    ]
    return TextTable("Conversions and inputs", ["Parameter", "Value", "Source", "Meaning"], rows)


def _number(
    label: str, help: str, unit: str, low: float, high: float, advanced: bool = False
) -> Parameter:
    return Parameter("number", label, help, unit, (low, high), advanced=advanced)


@tool("Map wildfire fuels")
def fuels(
    inputs: Annotated[
        Clouds, Parameter("clouds", "Point clouds", "Scans of plots: files or folders.")
    ],
    output: ResultFolder = None,
    *,
    cell_size: Annotated[
        float, _number("Cell size", "Of the rasters and voxels.", "m", 0.1, 30)
    ] = FuelOptions.cell_size,
    layer_height: Annotated[
        float, _number("Layer height", "Of the voxels.", "m", 0.1, 2)
    ] = FuelOptions.layer_height,
    scanners: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Scanner positions",
            "A CSV table of scan_id, x, y and z, or a folder with NAME_scanners.csv for each scan. "
            "E57 and PTX files have their own.",
            suffix=".csv",
        ),
    ] = None,
    leaf_mass: Annotated[
        float,
        _number(
            "Leaf mass",
            "Dry mass per one-sided area. The default is the median of American conifers in the "
            "TRY database, as FastFuels has it; that of broadleaves is 0.07.",
            "kg/m²",
            0.005,
            2,
        ),
    ] = Conversions.leaf_mass,
    litter_load: Annotated[
        float, _number("Litter load", "Dry litter, from the field or a fuel model.", "kg/m²", 0, 20)
    ] = Conversions.litter_load,
    live_moisture: Annotated[
        float,
        _number(
            "Live moisture",
            "Of foliage and living wood, by dry mass. Give that of your fire.",
            "%",
            0,
            400,
        ),
    ] = Conversions.live_moisture,
    dead_moisture: Annotated[
        float,
        _number(
            "Dead moisture",
            "Of litter and debris. Give that of your fire.",
            "%",
            0,
            100,
        ),
    ] = Conversions.dead_moisture,
    one_plot: OnePlot = False,
    units: Units = "auto",
    z_units: HeightUnits = "auto",
    clumping: Annotated[
        float,
        _number(
            "Clumping",
            "Share of the leaf area that its own shoot does not hide. The default was fitted on "
            "simulated plots.",
            "",
            0.1,
            1,
            True,
        ),
    ] = Conversions.clumping,
    twig_mass: Annotated[
        float,
        _number(
            "Twig mass",
            "Twigs under 6 mm per mass of canopy foliage. The default is that of firs by "
            "Brown (1978), as the Forest Vegetation Simulator has it.",
            "kg/kg",
            0,
            5,
            True,
        ),
    ] = Conversions.twig_mass,
    wood_density: Annotated[
        float,
        _number(
            "Wood density",
            "Dry mass per volume. The default is Rothermel's.",
            "kg/m³",
            50,
            1500,
            True,
        ),
    ] = Conversions.wood_density,
    stick_diameter: Annotated[
        float,
        _number(
            "Stick diameter",
            "Of branches, shrub wood and fine debris. The default is mid-way in the 10-hour class.",
            "m",
            0.001,
            0.076,
            True,
        ),
    ] = Conversions.stick_diameter,
    leaf_surface: Annotated[
        float,
        _number(
            "Leaf surface",
            "Surface over volume of foliage and litter. The default is QUIC-Fire's.",
            "1/m",
            100,
            20_000,
            True,
        ),
    ] = Conversions.leaf_surface,
    litter_depth: Annotated[
        float,
        _number(
            "Litter depth",
            "From the field. No fuel bed is exported shallower than this.",
            "m",
            0.005,
            1,
            True,
        ),
    ] = Conversions.litter_depth,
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
) -> PlotFuels:
    """Give each point of a plot its fuel class, measure the canopy and surface fuel, and write
    grids for QUIC-Fire and FDS. The scan is segmented first if it has no labels.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``.
    """
    from silvapoint.fuel.measuring import measure_delivery

    conversions = Conversions(
        leaf_mass=leaf_mass,
        clumping=clumping,
        twig_mass=twig_mass,
        wood_density=wood_density,
        stick_diameter=stick_diameter,
        leaf_surface=leaf_surface,
        litter_load=litter_load,
        litter_depth=litter_depth,
        live_moisture=live_moisture,
        dead_moisture=dead_moisture,
    )
    options = FuelOptions(
        cell_size=cell_size,
        layer_height=layer_height,
        scanners=optional_path(scanners),
        conversions=conversions,
    )
    labelling = LabelOptions(
        label_field=label_field,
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
    shown = _as_declared(conversions)
    return measure_delivery(inputs, options, shown, labelling, delivery, outputs, progress)
