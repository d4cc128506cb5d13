"""The tool ``species assess``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.results import SpeciesAccuracyResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite
from silvapoint.tools.species import parameters


@tool("Assess accuracy")
def species_assess(
    *,
    map: parameters.MapFile,
    labels: Annotated[
        PathLike,
        Parameter(
            "polygons", "Reference polygons", "Polygons of known species that were not trained on."
        ),
    ],
    field: parameters.Field,
    output: Annotated[
        PathLike | None,
        Parameter(
            "output",
            "Report",
            "The HTML report. Its figures go into a .json file beside it.",
            suffix=".html",
            command_default="assessment.html",
        ),
    ] = None,
    map_field: parameters.MapField = None,
    crs: parameters.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> SpeciesAccuracyResult:
    """Score a species map against reference polygons. A patch without a species is an error."""
    return species.assess(map, labels, field, output, map_field, crs, progress)
