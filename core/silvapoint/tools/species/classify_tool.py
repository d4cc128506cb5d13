"""The tool ``species classify``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.options import INFRARED_ROLES
from silvapoint.species.results import SpeciesMapResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, Overwrite, Scheduler
from silvapoint.tools.species import parameters


@tool("Classify species")
def species_classify(
    *,
    model: Annotated[
        PathLike, Parameter("file", "Model", "A model from 'species train'.", suffix=".safetensors")
    ],
    lidar: parameters.Lidar = None,
    imagery: parameters.Imagery = None,
    bands: parameters.Bands = None,
    polygons: Annotated[
        PathLike | None,
        Parameter("polygons", "Polygons", "Crowns, plots or stands to classify instead of a grid."),
    ] = None,
    area: Annotated[
        PathLike | None,
        Parameter("area", "Area", "Map only here: a file of polygons, or west,east,south,north."),
    ] = None,
    mask: Annotated[
        PathLike | None,
        Parameter(
            "polygons", "Forest mask", "Patches mostly outside these polygons are not forest."
        ),
    ] = None,
    output: Annotated[
        PathLike, Parameter("output", "Species map", "A GeoPackage.", suffix=".gpkg")
    ],
    raster: Annotated[
        PathLike | None,
        Parameter(
            "extra output",
            "Species raster",
            "By default MAP_species.tif beside the map.",
            suffix=".tif",
        ),
    ] = None,
    areas: Annotated[
        PathLike | None,
        Parameter(
            "extra output",
            "Area per species",
            "By default MAP_areas.csv beside the map.",
            suffix=".csv",
        ),
    ] = None,
    patch_size: Annotated[
        float | None,
        Parameter("number", "Patch size", "By default the model's.", "m", (1, 500), advanced=True),
    ] = None,
    dtm: parameters.Terrain = None,
    infrared: parameters.Infrared = None,
    infrared_bands: parameters.InfraredBands = INFRARED_ROLES,
    full_scale: parameters.FullScale = None,
    crs: parameters.Crs = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> SpeciesMapResult:
    """Map species on a grid of patches, or in your own polygons. A patch that is empty, not
    forest or unlike the training patches gets that status and no species."""
    sources = species.SurveySources(
        lidar=lidar,
        imagery=imagery,
        infrared=infrared,
        dtm=dtm,
        bands=bands,
        infrared_bands=infrared_bands,
        full_scale=full_scale,
        crs=crs,
    )
    options = species.MapOptions(polygons=polygons, area=area, mask=mask, patch_size=patch_size)
    outputs = species.MapOutputs(layer=output, raster=raster, areas=areas)
    return species.classify(model, sources, options, outputs, device, scheduler, progress)
