"""The ``qsm`` tool."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.inputs import Clouds, PathLike, several
from silvapoint.progress import Progress, portion, silent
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
    from silvapoint.scans.scan_reading import Scan, ScanReader
    from silvapoint.tools.neighbours import Neighbours
    from silvapoint.trees.surroundings import Surroundings
    from silvapoint.trees.tables import Columns

MOST_PRINTED = 12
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


@dataclass(frozen=True)
class TreeVolumes(messages.Result):
    """The trees of one scan.

    Attributes
    ----------
    trees
        The columns of trees.csv by name, one value per tree.
    plot
        The figures of plot.csv by name.
    cylinders
        The columns of each modelled tree's cylinder table, by its ``tree_id``.
    tree_id
        (N,) the tree of each point, or 0.
    """

    trees: Columns
    plot: dict[str, float]
    cylinders: dict[int, Columns]
    tree_id: np.ndarray
    folder: Path | None

    def summary(self) -> str:
        from silvapoint.trees.report import errors_shown, plot_shown, trees_shown

        parts: list[object] = []
        few = len(self.trees["tree_id"]) <= MOST_PRINTED
        if few:
            parts.append(trees_shown(self.trees))
        if len(self.cylinders) > 1 or not few:
            parts.append(plot_shown(self.plot))
        parts += errors_shown(self.trees)
        if self.folder:
            parts.append(f"Wrote {self.folder}")
        return "\n\n".join(map(str, parts))


@dataclass(frozen=True)
class ScansOfTrees(messages.Result):
    """The columns of trees.csv for each file."""

    trees: dict[Path, Columns]

    def summary(self) -> str:
        return "\n".join(
            f"{file}: {np.sum(own['status'] == 'ok')} trees, {np.nansum(own['volume_m3']):.3f} m³"
            for file, own in self.trees.items()
        )


def _given_trees(scan: Scan, field: str) -> np.ndarray:
    """The user's tree number (M,) of each cell; where points disagree, the highest."""
    given = np.zeros(len(scan.thinned) + 1, np.int32)
    for cloud, cell in scan.pieces():
        numbers = np.nan_to_num(cloud.require(field))
        if len(odd := numbers[(numbers % 1 != 0) | (numbers >= 2**31)]):
            raise SilvapointError(f"The field '{field}' holds {odd[0]:g}, which is no tree number.")
        np.maximum.at(given, cell, np.maximum(numbers, 0).astype(np.int32))
    if not given[:-1].any():
        raise SilvapointError(f"The field '{field}' has no tree number above 0.")
    return given[:-1]


def _warn_of_gaps(trees: Columns, has_ground: bool) -> None:
    failed = trees["tree_id"][trees["status"] != "ok"]
    if len(failed):
        listed = ", ".join(map(str, failed[:20])) + ", ..." * (len(failed) > 20)
        messages.warn(f"These trees were not modelled, and the totals lack them: {listed}.")
    if not has_ground and len(trees["tree_id"]) > 1:
        messages.warn("There is no ground, so heights count from each stem's lowest point.")
    measured = [values for name, values in trees.items() if name.startswith("measured_")]
    if measured and np.isnan(measured).all():
        messages.warn("No measured tree matches one of these by tree_id, or within 1 m of x and y.")


@dataclass(frozen=True)
class _TreeSurvey:
    reader: ScanReader
    neighbours: Neighbours
    least_dbh: float
    twig_radius: float
    tree_field: str | None
    diameter_limit: float
    wood_density: float | None
    plot_area: float | None
    measured: Path | None

    def run(
        self, source: Path | Cloud, job: jobs.Job, folder: Path | None, progress: Progress
    ) -> TreeVolumes:
        from silvapoint.trees import harvest, tables

        file = source if isinstance(source, Path) else None
        limit = tables.limit_column(self.diameter_limit)
        measured = harvest.read_measured(self.measured, limit) if self.measured else None
        surroundings = None
        if file and not self.tree_field and self.reader.borders.neighbours(file):
            surroundings = self.neighbours.round(file, portion(progress, 0, 0.3))
            progress = portion(progress, 0.3, 1)
        with self.reader.opened(source, job, folder, portion(progress, 0, 0.4)) as scan:
            return self._measure(scan, surroundings, measured, job, folder, progress)

    def _measure(
        self,
        scan: Scan,
        surroundings: Surroundings | None,
        measured: Columns | None,
        job: jobs.Job,
        folder: Path | None,
        progress: Progress,
    ) -> TreeVolumes:
        from silvapoint.trees import harvest, tables
        from silvapoint.trees.inventory import require_trees, take_inventory

        given = _given_trees(scan, self.tree_field) if self.tree_field else None
        inventory = take_inventory(
            scan.thinned,
            self.least_dbh,
            self.twig_radius,
            given,
            surroundings,
            portion(progress, 0.4, 0.75),
        )
        require_trees(inventory, self.least_dbh)
        trees = tables.tree_table(inventory, scan.scale, self.diameter_limit, self.wood_density)
        if measured:
            trees |= harvest.beside(trees, measured, scan.scale)
        plot = tables.plot_figures(inventory, trees, self.plot_area)
        _warn_of_gaps(trees, inventory.scan.height is not None)
        tree_id = inventory.tree_ids()[: len(scan.thinned)]
        if folder:
            from silvapoint.trees.export import write_inventory
            from silvapoint.trees.report import render_report

            progress(0.75, "Writing")
            new = job.path(folder)
            write_inventory(new, inventory, trees, plot, scan.scale, scan.source.sample.frame.wkt)
            page = render_report(scan.source.name, inventory, trees, plot)
            (new / "report.html").write_text(page, encoding="utf-8", errors="replace")
            scan.write(new, "tree_id", tree_id, 0)
        cylinders = tables.cylinder_tables(inventory)
        return TreeVolumes(trees, plot, cylinders, scan.per_point(tree_id, 0), folder)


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
    ] = 0.05,
    diameter_limit: Annotated[
        float,
        Parameter(
            "number",
            "Diameter limit",
            "Report the volume of wood this thick or more, beside that over 7 and 10 cm.",
            "m",
            (0.005, 2),
        ),
    ] = 0.1,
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
    units: Units = "auto",
    z_units: HeightUnits = "auto",
    twig_radius: Annotated[
        float,
        Parameter(
            "number", "Twig radius", "Branches taper to this.", "m", (0.0005, 0.02), advanced=True
        ),
    ] = 0.002,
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
    model: ModelFile = "default",
    device: Device = "auto",
    adjacent: Adjacent = True,
    memory: Memory = 3.0,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> TreeVolumes | ScansOfTrees:
    """Find the trees of a terrestrial scan, model each as cylinders, and report its height, DBH and
    volume. The scan is segmented first if it has no labels.

    ``inputs`` may also be an (N, 3) array or a ``Cloud``. One cloud gives ``TreeVolumes``; a folder
    or several files give ``ScansOfTrees``.
    """
    arguments, table = dict(locals()), None if measured is None else Path(measured)
    from silvapoint.tools.neighbours import Neighbours

    if table and several(inputs):
        raise SilvapointError("'measured' describes one scan. Run the scans one by one.")
    with scan_reader(arguments, all_wood) as reader:
        survey = _TreeSurvey(
            reader,
            Neighbours(reader),
            least_dbh,
            twig_radius,
            tree_field,
            diameter_limit,
            wood_density,
            plot_area,
            table,
        )
        measurement = Measurement(
            (*FILES, *common_files(point_format)),
            survey.run,
            lambda result: result.trees,
            lambda file: {"neighbours": reader.borders.neighbours(file)},
        )
        if not several(inputs):
            return measurement.of_one(inputs, output, progress)
        batch = measurement.of_each(inputs, output, "trees.csv", progress)
    result = ScansOfTrees(batch.results)
    batch.require_complete(result)
    return result
