"""The tool ``species colour``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.options import INFRARED_ROLES
from silvapoint.species.results import SpeciesResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.species import parameters


@tool("Colour points from imagery")
def species_colour(
    *,
    lidar: Annotated[PathLike, Parameter("cloud", "Lidar", "One LAS, LAZ or COPC file.")],
    imagery: parameters.Imagery = None,
    bands: parameters.Bands = None,
    output: Annotated[
        PathLike, Parameter("output", "Coloured points", "A LAS or LAZ file.", suffix=".laz")
    ],
    infrared: parameters.Infrared = None,
    infrared_bands: parameters.InfraredBands = INFRARED_ROLES,
    full_scale: parameters.FullScale = None,
    crs: parameters.Crs = None,
    progress: Progress = silent,
) -> SpeciesResult:
    """Give every point the red, green, blue and near infrared of the pixel above it. Points
    without imagery keep their own colour."""
    sources = species.SurveySources(
        lidar=lidar,
        imagery=imagery,
        infrared=infrared,
        bands=bands,
        infrared_bands=infrared_bands,
        full_scale=full_scale,
        crs=crs,
    )
    return species.colour(sources, output, progress)
