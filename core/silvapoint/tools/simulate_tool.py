"""The ``simulate`` tool."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud, check_writable
from silvapoint.io.formats import write_pieces
from silvapoint.io.inputs import PathLike
from silvapoint.jobs import provenance
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import paths_of
from silvapoint.simulation.forms import FORM_GROUPS, FORMS
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite

if TYPE_CHECKING:
    from silvapoint.simulation.trees import TreeTruth

MOST_POINTS = 100_000_000
DEFAULT_SPACING = {"plot": 0.05, "tree": 0.012}


@dataclass(frozen=True)
class Simulation(messages.Result):
    """A simulated scan. The cloud's fields hold each point's truth, and ``trees`` each tree's."""

    cloud: Cloud
    trees: list[TreeTruth]
    written: list[Path]

    def summary(self) -> str:
        trees = "1 tree" if len(self.trees) == 1 else f"{len(self.trees)} trees"
        wrote = "".join(f"\nWrote {path}" for path in self.written)
        return f"Simulated {len(self.cloud):,} points on {trees}.{wrote}"


def _write(simulation: Simulation, job: jobs.Job) -> None:
    from silvapoint.io.table_writer import write_table

    cloud_path, trees_path, scanners_path = map(job.path, simulation.written)
    rows = [asdict(tree) for tree in simulation.trees]
    trees = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    positions = np.asarray(simulation.cloud.scanners)
    scanners = {
        "scan_id": np.arange(len(positions)) + 1,
        **dict(zip("xyz", positions.T, strict=True)),
    }
    write_table(trees_path, trees)
    write_table(scanners_path, scanners)
    write_pieces(cloud_path, [simulation.cloud], provenance.as_text())


@tool("Simulate a scan")
def simulate(
    output: Annotated[
        PathLike | None,
        Parameter(
            "output",
            "Output",
            "The cloud to write. NAME_trees.csv and NAME_scanners.csv go beside it.",
            command_required=True,
        ),
    ] = None,
    *,
    seed: Annotated[
        int,
        Parameter("integer", "Seed", "The same seed gives the same scan.", bounds=(0, 2**31 - 1)),
    ] = 0,
    scene: Annotated[
        str,
        Parameter(
            "choice", "Scene", "A whole plot, or one tree without ground.", choices=("plot", "tree")
        ),
    ] = "plot",
    form: Annotated[
        str,
        Parameter(
            "choice", "Tree form", "One growth form, or a group.", choices=(*FORM_GROUPS, *FORMS)
        ),
    ] = "mixed",
    leaves: Annotated[
        bool,
        Parameter("switch", "Leaves", "Leaf-on. In a leaf-off plot, needleleaves stay green."),
    ] = True,
    spacing: Annotated[
        float | None,
        Parameter(
            "number",
            "Spacing",
            "Between one scan's beams at 10 m. By default 0.05 for a plot, 0.012 for a tree.",
            unit="m",
            bounds=(0.002, 0.1),
        ),
    ] = None,
    scans: Annotated[
        int, Parameter("integer", "Scans", "Number of scanner positions.", bounds=(1, 100))
    ] = 4,
    scanner: Annotated[
        str,
        Parameter(
            "choice",
            "Scanner",
            "tripod and mobile have footprint, noise and mixed returns; ideal has none.",
            choices=("tripod", "mobile", "ideal"),
        ),
    ] = "tripod",
    plot_size: Annotated[
        float, Parameter("number", "Plot size", "Side of the plot.", unit="m", bounds=(5, 80))
    ] = 15.0,
    slope: Annotated[
        float, Parameter("number", "Slope", "Of the terrain.", unit="degrees", bounds=(0, 45))
    ] = 8.0,
    understorey: Annotated[
        float,
        Parameter(
            "number", "Understorey", "Amount of shrubs, grass and fallen wood.", bounds=(0, 1)
        ),
    ] = 0.5,
    wind: Annotated[
        float | None,
        Parameter(
            "number",
            "Wind",
            "Sway of twigs and leaves. By default drawn from the seed.",
            unit="m",
            bounds=(0, 0.3),
            advanced=True,
        ),
    ] = None,
    registration: Annotated[
        float | None,
        Parameter(
            "number",
            "Registration error",
            "Of each scanner position. By default drawn from the seed.",
            unit="m",
            bounds=(0, 0.1),
            advanced=True,
        ),
    ] = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Simulation:
    """Grow a tree or a plot and scan it, with the truth for every point and every tree."""
    from silvapoint.simulation import stands
    from silvapoint.simulation.scanner import Scanner, pilot_scan, scan

    outputs = []
    if output is not None:
        path = Path(output)
        check_writable(path)
        tables = (path.with_name(f"{path.stem}_{kind}.csv") for kind in ("trees", "scanners"))
        outputs = [
            jobs.OutputFile(path),
            *(jobs.OutputFile(table, named=False) for table in tables),
        ]
    beam_spacing = spacing or DEFAULT_SPACING[scene]

    def work(job: jobs.Job) -> Simulation:
        progress(0, "Growing")
        # Separate streams, so that the same forest can be scanned in different ways.
        growth, optics, noise = np.random.default_rng(seed).spawn(3)
        if scene == "tree":
            stand = stands.single_tree(growth, form, leaves, scans)
        else:
            stand = stands.plot(growth, form, leaves, scans, plot_size, slope, understorey)
        instrument = Scanner() if scanner == "ideal" else Scanner.draw(optics, scanner == "mobile")
        instrument = replace(
            instrument,
            wind=instrument.wind if wind is None else wind,
            registration=instrument.registration if registration is None else registration,
        )
        if beam_spacing < 0.02 or scans > 20:
            expected = (
                pilot_scan(optics, stand.scene, stand.positions, instrument) / beam_spacing**2
            )
            if expected > MOST_POINTS:
                raise SilvapointError(
                    f"That would give about {expected / 1e6:,.0f} million points, and the limit is "
                    f"{MOST_POINTS / 1e6:.0f} million. Widen 'spacing' or lower 'scans'."
                )
        returns = scan(
            noise,
            stand.scene,
            stand.positions,
            instrument,
            beam_spacing,
            portion(progress, 0.1, 0.9),
        )
        fields = {
            "true_component": returns.component,
            "true_fuel_class": returns.fuel_class,
            "true_tree_id": returns.tree_id,
            "scan_id": returns.scan_id,
        }
        cloud = Cloud(returns.xyz.round(4), fields, scanners=stand.positions)
        simulation = Simulation(cloud, stand.trees, paths_of(outputs))
        if outputs:
            progress(0.9, "Writing")
            _write(simulation, job)
        return simulation

    simulation = jobs.run(outputs, work)
    progress(1, "Done")
    return simulation
