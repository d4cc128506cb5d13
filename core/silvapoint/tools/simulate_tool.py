"""The ``simulate`` tool."""

from typing import Annotated

from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.simulation.forms import FORM_GROUPS, FORMS
from silvapoint.simulation.results import SimulationResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite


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
) -> SimulationResult:
    """Grow a tree or a plot and scan it, with the truth for every point and every tree."""
    from silvapoint.simulation.pipeline import SimulationOptions, simulate_scan

    options = SimulationOptions(
        seed=seed,
        scene=scene,
        form=form,
        leaves=leaves,
        spacing=spacing,
        scans=scans,
        scanner=scanner,
        plot_size=plot_size,
        slope=slope,
        understorey=understorey,
        wind=wind,
        registration=registration,
    )
    return simulate_scan(output, options, progress)
