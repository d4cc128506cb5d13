"""The tool ``species example``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.results import SpeciesResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Seed


@tool("Create example data")
def species_example(
    *,
    output: Annotated[
        PathLike, Parameter("output", "Example data", "A new or empty folder.", suffix="/")
    ],
    stands: Annotated[
        int,
        Parameter("integer", "Stands across", "Each is 100 m wide.", bounds=(2, 20), advanced=True),
    ] = 6,
    seed: Seed = 0,
    progress: Progress = silent,
) -> SpeciesResult:
    """Write a small simulated landscape of three species: lidar tiles, orthophotos, and stands
    to train on and to assess with. Accuracy on it says nothing about real forests."""
    return species.create_example(output, stands, seed, progress)
