"""The ``fuels`` tool."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.fuel.conversions import Conversions
from silvapoint.fuel.files import FILES
from silvapoint.io import Cloud
from silvapoint.io.inputs import Clouds, PathLike, several
from silvapoint.labels import Fuel
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.tables import TextTable
from silvapoint.tools.declaration import TOOLS, Parameter, tool
from silvapoint.tools.inputs import (
    Adjacent,
    Device,
    HeightUnits,
    Memory,
    ModelFile,
    Overwrite,
    Scheduler,
    Units,
)
from silvapoint.tools.scans import (
    LabelField,
    Measurement,
    PointFormat,
    ResultFolder,
    common_files,
    scan_reader,
)

if TYPE_CHECKING:
    from silvapoint.fuel.grid import VoxelGrid
    from silvapoint.fuel.metrics import Metrics
    from silvapoint.fuel.scanners import Scanners
    from silvapoint.scans.scan_reading import Scan, ScanReader

FARTHEST_SCANNER = 100.0  # metres from the plot


@dataclass(frozen=True)
class PlotFuels(messages.Result):
    """The fuel of one plot.

    Attributes
    ----------
    fuel_class
        (N,) int8 for each point: 1 ground, 2 stem, 3 branch, 4 canopy foliage, 5 surface foliage,
        6 shrub wood, 7 coarse debris, 8 fine debris, -1 unusable.
    metrics
        Its ``plot``, ``classes`` and ``profile`` are the tables by column, and ``maps`` the
        rasters, whose first row is the southern one.
    """

    fuel_class: np.ndarray
    metrics: Metrics
    folder: Path | None

    def summary(self) -> str:
        from silvapoint.fuel.report import tables_shown

        wrote = [f"Wrote {self.folder}"] if self.folder else []
        return "\n\n".join(map(str, [*tables_shown(self.metrics), *wrote]))


@dataclass(frozen=True)
class ScansOfFuel(messages.Result):
    """The columns of plot.csv for each file."""

    plots: dict[Path, dict[str, np.ndarray]]

    def summary(self) -> str:
        return "\n".join(
            f"{file}: canopy base height {own['canopy_base_height_m'][0]:.1f} m, bulk density "
            f"{own['canopy_bulk_density_kg_m3'][0]:.3f} kg/m³"
            for file, own in self.plots.items()
        )


def _conversions_used(conversions: Conversions) -> TextTable:
    values = asdict(conversions)
    rows = [
        [
            own.label,
            f"{values[own.name]:g} {own.unit}",
            "given" if values[own.name] != own.default else "default",
            own.help,
        ]
        for own in TOOLS["fuels"].parameters
        if own.name in values
    ]
    return TextTable("Conversions and inputs", ["Parameter", "Value", "Source", "Meaning"], rows)


def _flux(scan: Scan, given: Scanners | None, grid: VoxelGrid) -> np.ndarray | None:
    """The beams per square metre in each voxel, if the scanner positions allow that."""
    from silvapoint.fuel.rays import ReturnHistogram
    from silvapoint.fuel.scanners import Scanners, scans_of

    own = scan.source.sample.scanners
    # An E57 file of merged scans gives them all the same position.
    if given is None and (own is None or len(np.unique(own, axis=0)) < len(own)):
        return None
    scanners = given or Scanners(np.arange(len(np.asarray(own))) + 1, np.asarray(own))
    positions = scanners.in_metres(scan.scale)
    low, high = scan.thinned.origin, scan.thinned.origin + scan.thinned.xyz.max(axis=0)
    if (away := np.maximum(low - positions, positions - high).max(axis=1).min()) > FARTHEST_SCANNER:
        if given is None:
            return None
        raise SilvapointError(
            f"The nearest scanner position is {away:,.0f} m from the points. Give positions in the "
            "cloud's coordinates."
        )
    returns = ReturnHistogram(positions - scan.thinned.origin)
    for cloud, cell in scan.pieces():
        usable = cell >= 0
        returns.add(
            cloud.xyz[usable] * scan.scale - scan.thinned.origin, scans_of(cloud, scanners)[usable]
        )
    flux = returns.flux(grid)
    if flux is None:
        messages.warn(
            "The scanner positions were not used, since the scans are tilted, cut away from their "
            "positions or thinned by a grid."
        )
    return flux


@dataclass(frozen=True)
class _FuelSurvey:
    reader: ScanReader
    cell_size: float
    layer_height: float
    scanners: Path | None
    conversions: Conversions

    def scanner_tables(self, file: Path | None) -> list[Path]:
        """The one table of scanner positions for ``file``, if there is any."""
        if self.scanners and self.scanners.is_dir() and file:
            return [self.scanners / f"{file.stem}_scanners.csv"]
        return [self.scanners] if self.scanners else []

    def run(
        self, source: Path | Cloud, job: jobs.Job, folder: Path | None, progress: Progress
    ) -> PlotFuels:
        from silvapoint.fuel.scanners import read_scanners

        file = source if isinstance(source, Path) else None
        tables = self.scanner_tables(file)
        given = read_scanners(tables[0]) if tables else None
        with self.reader.opened(source, job, folder, portion(progress, 0, 0.5)) as scan:
            return self._measure(scan, given, job, folder, progress)

    def _measure(
        self,
        scan: Scan,
        given: Scanners | None,
        job: jobs.Job,
        folder: Path | None,
        progress: Progress,
    ) -> PlotFuels:
        from silvapoint.fuel.classes import classify
        from silvapoint.fuel.grid import voxel_grid_of, with_heights_above_stem_bases
        from silvapoint.fuel.loads import find_loads
        from silvapoint.fuel.metrics import measure_fuel
        from silvapoint.trees.stems.detection import find_stems

        progress(0.5, "Finding the stems")
        thinned, stems = scan.thinned, find_stems(scan.thinned)
        if thinned.height is None:
            thinned = with_heights_above_stem_bases(thinned, stems)
            messages.warn(
                "There is no ground, so heights count from the feet of the stems, and the surface "
                "fuel is unobserved."
            )
        grid = voxel_grid_of(thinned, self.cell_size, self.layer_height)
        classes = classify(thinned, stems, portion(progress, 0.55, 0.75))
        progress(0.75, "Measuring the fuel")
        flux = _flux(scan, given, grid)
        loads = find_loads(thinned, *scan.tally(), classes, grid, flux, self.conversions)
        metrics = measure_fuel(thinned, classes.fuel, loads, self.conversions)
        if not self.conversions.litter_load:
            messages.warn(
                "Lidar cannot weigh litter. Set 'litter_load' before running a fire model."
            )
        if folder:
            from silvapoint.fuel.export import write_fuel
            from silvapoint.fuel.report import render_report

            progress(0.85, "Writing")
            shown = (metrics, _conversions_used(self.conversions), flux is not None)
            page = render_report(scan.source.name, thinned, classes.fuel, loads.voxel >= 0, *shown)
            new, place = (
                job.path(folder),
                (thinned.origin, scan.scale, scan.source.sample.frame.wkt),
            )
            write_fuel(new, loads, metrics, self.conversions, *place)
            (new / "report.html").write_text(page, encoding="utf-8", errors="replace")
            scan.write(new, "fuel_class", classes.fuel, Fuel.UNUSABLE)
        return PlotFuels(scan.per_point(classes.fuel, Fuel.UNUSABLE), metrics, folder)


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
    ] = 1.0,
    layer_height: Annotated[float, _number("Layer height", "Of the voxels.", "m", 0.1, 2)] = 0.5,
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
    ] = 0.15,
    litter_load: Annotated[
        float, _number("Litter load", "Dry litter, from the field or a fuel model.", "kg/m²", 0, 20)
    ] = 0.0,
    live_moisture: Annotated[
        float,
        _number(
            "Live moisture",
            "Of foliage and living wood, by dry mass. Give that of your fire.",
            "%",
            0,
            400,
        ),
    ] = 100.0,
    dead_moisture: Annotated[
        float,
        _number(
            "Dead moisture",
            "Of litter and debris. Give that of your fire.",
            "%",
            0,
            100,
        ),
    ] = 6.0,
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
    ] = 0.5,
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
    ] = 0.4,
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
    ] = 513.0,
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
    ] = 0.014,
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
    ] = 4000.0,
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
    ] = 0.06,
    label_field: LabelField = "component",
    point_format: PointFormat = "laz",
    model: ModelFile = "default",
    device: Device = "auto",
    adjacent: Adjacent = True,
    memory: Memory = 3.0,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> PlotFuels | ScansOfFuel:
    """Give each point of a plot its fuel class, measure the canopy and surface fuel, and write
    grids for QUIC-Fire and FDS. The scan is segmented first if it has no labels.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``. One cloud gives ``PlotFuels``; a folder
    or several files give ``ScansOfFuel``.
    """
    arguments, table = dict(locals()), None if scanners is None else Path(scanners)
    conversions = Conversions(**{own.name: arguments[own.name] for own in fields(Conversions)})
    if table and several(inputs) and not table.is_dir():
        raise SilvapointError("For several scans, give 'scanners' a folder of NAME_scanners.csv.")
    with scan_reader(arguments) as reader:
        survey = _FuelSurvey(reader, cell_size, layer_height, table, conversions)
        measurement = Measurement(
            (*FILES, *common_files(point_format)),
            survey.run,
            lambda result: result.metrics.plot_row(),
            lambda file: {
                "scanners": survey.scanner_tables(file),
                "neighbours": reader.borders.neighbours(file),
            },
        )
        if not several(inputs):
            return measurement.of_one(inputs, output, progress)
        batch = measurement.of_each(inputs, output, "plots.csv", progress)
    result = ScansOfFuel(batch.results)
    batch.require_complete(result)
    return result
