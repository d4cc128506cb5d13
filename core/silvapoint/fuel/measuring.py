"""From a labelled scan to its fuel classes, loads and grids: the work of ``fuels``."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.fuel.classes import Classes, classify
from silvapoint.fuel.files import FILES
from silvapoint.fuel.grid import VoxelGrid, voxel_grid_of, with_heights_above_stem_bases
from silvapoint.fuel.loads import find_loads
from silvapoint.fuel.metrics import measure_fuel
from silvapoint.fuel.options import FuelOptions
from silvapoint.fuel.rays import ReturnHistogram
from silvapoint.fuel.results import FuelDetails, PlotFuels
from silvapoint.fuel.scanners import Scanners, read_scanners, scans_of
from silvapoint.io.inputs import Clouds, several
from silvapoint.labels import Fuel
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.tables import TextTable
from silvapoint.scans.cells import LoadedCells
from silvapoint.scans.folders import Destination, Measurement, measure_scans
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.options import DeliveryOptions, LabelOptions, ResultOutputs
from silvapoint.scans.reading import open_arrays
from silvapoint.scans.thinning import Thinned
from silvapoint.terrain.boxes import beyond, sides
from silvapoint.trees.stems.detection import find_stems
from silvapoint.trees.windows import CROWN_REACH, fits_at_once
from silvapoint_models.geometry.voxels import bounds

FARTHEST_SCANNER = 100.0  # metres from the plot
BYTES_PER_CELL, BYTES_PER_VOXEL = 150, 110  # at the peak, as measured on real plots


def _scanner_tables(options: FuelOptions, file: Path | None) -> list[Path]:
    """The one table of scanner positions for ``file``, if there is any."""
    if options.scanners and options.scanners.is_dir() and file:
        return [options.scanners / f"{file.stem}_scanners.csv"]
    return [options.scanners] if options.scanners else []


def _scanners_in_files(scan: LabelledScan) -> Scanners | None:
    positions = scan.scanners
    if positions is None:
        return None
    known = np.flatnonzero(np.isfinite(positions).all(axis=1))
    # An E57 file of merged scans gives them all the same position.
    if not len(known) or len(np.unique(positions[known], axis=0)) < len(known):
        return None
    return Scanners(known + 1, positions[known])


def _flux(
    scan: LabelledScan, cells: LoadedCells, given: Scanners | None, grid: VoxelGrid
) -> np.ndarray | None:
    """The beams per square metre in each voxel, if the scanner positions allow that."""
    scanners = given or _scanners_in_files(scan)
    if scanners is None:
        return None
    positions = scanners.in_metres(scan.scale)
    origin = cells.thinned.origin
    low, high = origin + bounds(cells.thinned.xyz)
    if (away := np.maximum(low - positions, positions - high).max(axis=1).min()) > FARTHEST_SCANNER:
        problem = f"The nearest scanner position is {away:,.0f} m from the points."
        if given:
            raise SilvapointError(f"{problem} Give positions in the cloud's coordinates.")
        messages.warn(f"{problem} The positions in the file were not used.")
        return None
    returns = ReturnHistogram(positions - origin)
    for cloud, rows in scan.pieces():
        usable = scan.rows_in(cells, rows) >= 0
        returns.add(cloud.xyz[usable] * scan.scale - origin, scans_of(cloud, scanners)[usable])
    flux = returns.flux(grid)
    if flux is None:
        messages.warn(
            "The scanner positions were not used, since the scans are tilted, cut away from their "
            "positions or thinned by a grid."
        )
    return flux


def _classified(scan: LabelledScan, progress: Progress) -> tuple[LoadedCells, Thinned, Classes]:
    """The cells of the whole survey if they fit in memory, or else of this tile and round it;
    the same with heights in any case; and their classes."""

    def classified(margin: float | None) -> tuple[LoadedCells, Thinned, Classes]:
        cells = scan.thinned(margin)
        thinned = cells.thinned
        if not len(thinned):
            raise SilvapointError("None of its points can be used.")
        scan.budget.require(len(thinned) * BYTES_PER_CELL, "Or cut the scan into tiles.")
        progress(0.2, "Finding the stems")
        stems = find_stems(thinned)
        if thinned.height is None:
            thinned = with_heights_above_stem_bases(thinned, stems)
        return cells, thinned, classify(thinned, stems, portion(progress, 0.4, 1))

    if fits_at_once(len(scan.all_cells(portion(progress, 0, 0.2))), scan.budget):
        return scan.once("fuel classes", partial(classified, None))
    return classified(CROWN_REACH)


def _rows_of_tile(scan: Thinned, core: np.ndarray | None, cell_size: float) -> np.ndarray | slice:
    """The cells in those columns of the fuel grid whose centres lie in a tile's ``core``."""
    if core is None:
        return slice(None)
    # Off one half, so that the two sides of a cut through a column's centre round alike.
    box = np.floor(core / cell_size + 0.513) * cell_size
    if sides(box).min() <= 0:  # the tile is narrower than a column
        box = core
    return np.flatnonzero(beyond(scan.xyz, box - np.tile(scan.origin[:2], 2)) < 0)


def measure_scan(
    options: FuelOptions,
    inputs_shown: TextTable | None,
    scan: LabelledScan,
    destination: Destination | None,
    one_of_several: bool,
    progress: Progress,
) -> PlotFuels:
    """The fuel of ``scan``; a tile is classified with its surroundings, and counted without."""
    given = None
    for path in _scanner_tables(options, scan.sources[0].path):
        given = read_scanners(path)
    conversions = options.conversions
    cells, thinned, all_classes = _classified(scan, portion(progress, 0, 0.5))
    if cells.thinned.height is None:
        messages.warn(
            "There is no ground, so heights count from the feet of the stems, and the surface "
            "fuel is unobserved."
        )
    rows = _rows_of_tile(thinned, scan.core, options.cell_size)
    thinned, classes = thinned[rows], replace(all_classes, fuel=all_classes.fuel[rows])
    if not len(thinned):
        raise SilvapointError("None of its points can be used.")
    progress(0.5, "Measuring the fuel")
    grid = voxel_grid_of(thinned, options.cell_size, options.layer_height)
    scan.budget.require(
        len(cells.thinned) * BYTES_PER_CELL + int(np.prod(grid.shape)) * BYTES_PER_VOXEL,
        "Or raise 'cell_size' or 'layer_height'.",
    )
    flux = _flux(scan, cells, given, grid)
    point_count, wood_share = cells.point_count[rows], cells.wood_share[rows]
    loads = find_loads(thinned, point_count, wood_share, classes, grid, flux, conversions)
    metrics = measure_fuel(thinned, classes.fuel, loads, conversions)
    if not conversions.litter_load:
        messages.warn("Lidar cannot weigh litter. Set 'litter_load' before running a fire model.")
    if destination:
        from silvapoint.fuel.export import write_fuel
        from silvapoint.fuel.report import render_report

        progress(0.7, "Writing")
        folder, in_plot, by_rays = destination.scratch, loads.voxel >= 0, flux is not None
        page = render_report(
            scan.name, thinned, classes.fuel, in_plot, metrics, inputs_shown, by_rays
        )
        write_fuel(folder, loads, metrics, conversions, thinned.origin, scan.scale, scan.crs)
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
        points = folder / destination.points_file
        scan.write_points(points, "fuel_class", cells, all_classes.fuel, Fuel.UNUSABLE)
    details = FuelDetails(scan.per_point(cells, all_classes.fuel, Fuel.UNUSABLE), metrics)
    return PlotFuels(metrics.plot_row(), details, destination.folder if destination else None)


def measure(
    xyz: np.ndarray,
    component: np.ndarray,
    options: FuelOptions | None = None,
    wood_prob: np.ndarray | None = None,
    progress: Progress = silent,
) -> PlotFuels:
    """Measure the fuel of labelled points, without any file.

    Parameters
    ----------
    xyz
        (N, 3) metres, with z up.
    component
        (N,) 0 leaf, 1 wood, 2 ground or -1, as ``segment`` gives. If there is no 2, the ground is
        looked for.
    options
        By default those of ``fuels``.
    wood_prob
        (N,) as ``segment`` gives. With it, an uncertain point counts partly as wood and partly as
        leaf, as it does in ``fuels``.
    progress
        Called with the share done and the stage. Raising from it cancels the work.
    """
    with messages.collected() as said, open_arrays(xyz, component, wood_prob) as scan:
        result = measure_scan(options or FuelOptions(), None, scan, None, False, progress)
    result.messages[:] = said
    return result


def measure_delivery(
    inputs: Clouds,
    options: FuelOptions,
    inputs_shown: TextTable,
    labelling: LabelOptions,
    delivery: DeliveryOptions,
    outputs: ResultOutputs,
    progress: Progress,
) -> PlotFuels:
    """``inputs_shown`` lists the conversions for the report."""
    if options.scanners and not options.scanners.is_dir():
        if several(inputs) and not delivery.one_plot:
            raise SilvapointError(
                "For several scans, give 'scanners' a folder of NAME_scanners.csv, or set "
                "'one_plot'."
            )
        with messages.collected(pass_on=False):
            read_scanners(options.scanners)  # to fail before the work
    measurement = Measurement[PlotFuels](
        FILES,
        partial(measure_scan, options, inputs_shown),
        table_of=lambda result: result.columns,
        joined_name="plots.csv",
        from_joined=lambda table, names: PlotFuels(table),
        other_inputs=lambda file: {"scanners": _scanner_tables(options, file)},
    )
    return measure_scans(measurement, inputs, labelling, delivery, outputs, progress)
