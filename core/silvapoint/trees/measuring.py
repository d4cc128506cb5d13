"""From a labelled scan to the tables and files of its trees: the work of ``qsm``."""

from functools import partial

import numpy as np
import shapely

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import Clouds, several
from silvapoint.progress import Progress, portion, silent
from silvapoint.scans.cells import LoadedCells
from silvapoint.scans.deliveries.seams import WIDEST_GAP
from silvapoint.scans.folders import Destination, Measurement, measure_scans
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.options import DeliveryOptions, LabelOptions, ResultOutputs
from silvapoint.scans.reading import open_arrays
from silvapoint.terrain.boxes import area_covered
from silvapoint.trees import tables
from silvapoint.trees.inventory import (
    Inventory,
    require_trees,
    take_inventory,
    take_inventory_by_windows,
)
from silvapoint.trees.numbering import given_trees
from silvapoint.trees.options import TreeOptions
from silvapoint.trees.results import PlotDetails, TreeVolumes
from silvapoint.trees.tables import Columns
from silvapoint.trees.windows import CROWN_REACH, fits_at_once, windows_of

FILES = (
    "trees.csv",
    "plot.csv",
    "taper.csv",
    "trees.gpkg",
    "crowns.gpkg",
    "cylinders/tree_*[0-9].txt",
    "cylinders/tree_*[0-9].csv",
    "meshes/tree_*[0-9].ply",
)
MOST_LISTED = 20  # trees in a warning


def _inventory(
    scan: LabelledScan, options: TreeOptions, progress: Progress
) -> tuple[LoadedCells, Inventory]:
    """The trees of the whole survey if it fits in memory, or else of this tile and round it."""

    def take(margin: float | None) -> tuple[LoadedCells, Inventory]:
        cells = scan.thinned(margin)
        if not len(cells.thinned):
            return cells, Inventory(cells.thinned, [], None)
        if options.tree_field:
            given = given_trees(scan, cells, options.tree_field)
            return cells, take_inventory(cells.thinned, options, given, progress)
        if fits_at_once(len(cells.thinned), scan.budget):
            return cells, take_inventory(cells.thinned, options, None, progress)
        windows = windows_of(cells.thinned, scan.budget)
        return cells, take_inventory_by_windows(cells.thinned, windows, options, progress)

    cell_count = len(scan.all_cells(portion(progress, 0, 0)))
    if not options.tree_field and fits_at_once(cell_count, scan.budget):
        return scan.once("inventory", partial(take, None))
    return take(CROWN_REACH)


def _cut_by_missing_tiles(inventory: Inventory, scan: LabelledScan) -> Inventory:
    """The convex outline of a survey does not show a hole or a bay among its tiles."""
    assert scan.cores is not None
    covered = scan.once("covered", partial(area_covered, scan.cores, WIDEST_GAP))
    if shapely.get_num_interior_rings(shapely.get_parts(covered)).any():
        messages.warn("A tile seems to be missing. Trees that reach into it are 'cut_by_edge'.")
    return inventory.cut_by(covered)


def _warn_of_gaps(trees: Columns, has_ground: bool) -> None:
    failed = [str(tree_id) for tree_id in trees["tree_id"][trees["status"] != "ok"]]
    if len(failed) > MOST_LISTED:
        failed[MOST_LISTED:] = ["..."]
    if failed:
        listed = ", ".join(failed)
        messages.warn(f"These trees were not modelled, and the totals lack them: {listed}.")
    if not has_ground and len(trees["tree_id"]) > 1:
        messages.warn("There is no ground, so heights count from each stem's lowest point.")
    measured = [values for name, values in trees.items() if name.startswith("measured_")]
    if measured and np.isnan(measured).all():
        messages.warn("No measured tree matches one of these by tree_id, or within 1 m of x and y.")


def measure_scan(
    options: TreeOptions,
    measured: Columns | None,
    scan: LabelledScan,
    destination: Destination | None,
    one_of_several: bool,
    progress: Progress,
) -> TreeVolumes:
    """The trees that stand on ``scan``, beside any that were ``measured`` in the field."""
    cells, inventory = _inventory(scan, options, portion(progress, 0, 0.6))
    tree_id = np.zeros(len(cells.thinned), np.int32)
    rows: np.ndarray | slice = slice(None)
    has_ground = cells.thinned.height is not None
    if scan.core is not None:
        if not inventory.trees:
            messages.warn(f"No stem of {options.least_dbh} m or more was found in it or near it.")
        if options.plot_area:
            messages.warn(
                "'plot_area' was taken as the area of each tile. If it is that of all together, "
                "set 'one_plot'."
            )
        inventory, rows = inventory.of_tile(scan.core, scan.covers, not options.tree_field)
    elif one_of_several and not inventory.trees and (has_ground or not len(cells.thinned)):
        messages.warn(f"No stem of {options.least_dbh} m or more was found.")
    else:
        require_trees(inventory, options.least_dbh)
    if scan.cores is not None:
        inventory = _cut_by_missing_tiles(inventory, scan)
    tree_id[rows] = inventory.tree_ids()
    trees = tables.tree_table(inventory, scan.scale, options.diameter_limit, options.wood_density)
    if measured:
        from silvapoint.trees.harvest import beside

        trees |= beside(trees, measured, scan.scale)
    plot = tables.plot_figures(inventory, trees, options.plot_area)
    _warn_of_gaps(trees, has_ground)
    if destination:
        from silvapoint.trees.export import write_inventory
        from silvapoint.trees.report import render_report

        progress(0.6, "Writing")
        folder = destination.scratch
        write_inventory(folder, inventory, trees, plot, scan.scale, scan.crs)
        page = render_report(scan.name, inventory, trees, plot)
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
        scan.write_points(folder / destination.points_file, "tree_id", cells, tree_id, 0)
    details = PlotDetails(
        plot, tables.cylinder_tables(inventory), scan.per_point(cells, tree_id, 0)
    )
    return TreeVolumes(trees, details, destination.folder if destination else None)


def _field_data(options: TreeOptions) -> Columns | None:
    if options.measured is None:
        return None
    from silvapoint.trees.harvest import read_measured

    return read_measured(options.measured, tables.limit_column(options.diameter_limit))


def measure(
    xyz: np.ndarray,
    component: np.ndarray,
    options: TreeOptions | None = None,
    progress: Progress = silent,
) -> TreeVolumes:
    """Find and model the trees of labelled points, without any file.

    Parameters
    ----------
    xyz
        (N, 3) metres, with z up.
    component
        (N,) 0 leaf, 1 wood, 2 ground or -1, as ``segment`` gives. If there is no 2, the ground is
        looked for.
    options
        By default those of ``qsm``.
    progress
        Called with the share done and the stage. Raising from it cancels the work.
    """
    options = options or TreeOptions()
    with messages.collected() as said, open_arrays(xyz, component) as scan:
        result = measure_scan(options, _field_data(options), scan, None, False, progress)
    result.messages[:] = said
    return result


def measure_delivery(
    inputs: Clouds,
    options: TreeOptions,
    labelling: LabelOptions,
    delivery: DeliveryOptions,
    outputs: ResultOutputs,
    progress: Progress,
) -> TreeVolumes:
    if options.measured and several(inputs) and not delivery.one_plot:
        raise SilvapointError(
            "'measured' describes one plot. Run the scans one by one, or set 'one_plot'."
        )
    measurement = Measurement[TreeVolumes](
        FILES,
        partial(measure_scan, options, _field_data(options)),
        table_of=lambda result: result.columns,
        joined_name="trees.csv",
        from_joined=lambda table, names: TreeVolumes(table, file_names=names),
    )
    return measure_scans(measurement, inputs, labelling, delivery, outputs, progress)
