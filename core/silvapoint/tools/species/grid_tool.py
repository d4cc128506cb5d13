"""The tool ``species grid``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.options import DEFAULT_PATCH_SIZE
from silvapoint.species.results import SpeciesLayerResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite
from silvapoint.tools.species import parameters


@tool("Make patch grid")
def species_grid(
    *,
    lidar: parameters.Lidar = None,
    area: Annotated[
        PathLike | None,
        Parameter(
            "area", "Area", "A file of polygons, or west,east,south,north; needed without lidar."
        ),
    ] = None,
    patch_size: Annotated[
        float, Parameter("number", "Patch size", "Squares lie on multiples of it.", "m", (1, 500))
    ] = DEFAULT_PATCH_SIZE,
    output: Annotated[PathLike, Parameter("output", "Patch grid", "A GeoPackage.", suffix=".gpkg")],
    crs: parameters.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> SpeciesLayerResult:
    """Draw the squares that 'species classify' would map, with an empty species field to fill
    in where you know it."""
    sources = species.SurveySources(lidar=lidar, crs=crs)
    return species.make_grid(sources, output, area, patch_size, progress)
