"""The tool ``species summarise``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.results import SpeciesLayerResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite
from silvapoint.tools.species import parameters


@tool("Summarise by stand")
def species_summarise(
    *,
    map: parameters.MapFile,
    stands: Annotated[PathLike, Parameter("polygons", "Stands", "Their fields are kept.")],
    output: Annotated[
        PathLike, Parameter("output", "Stands by species", "A GeoPackage.", suffix=".gpkg")
    ],
    map_field: parameters.MapField = None,
    crs: parameters.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> SpeciesLayerResult:
    """Give each stand its main species, that one's share of the mapped area, the share of the
    stand that is mapped, and the hectares of every species."""
    return species.summarise(map, stands, output, map_field, crs, progress)
