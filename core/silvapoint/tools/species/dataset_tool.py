"""The tool ``species dataset``."""

from typing import Annotated

from silvapoint import species
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.species.options import DEFAULT_CAP, DEFAULT_PATCH_SIZE, INFRARED_ROLES
from silvapoint.species.results import SpeciesDatasetResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Seed
from silvapoint.tools.species import parameters


@tool("Build training set")
def species_dataset(
    *,
    lidar: parameters.Lidar = None,
    imagery: parameters.Imagery = None,
    bands: parameters.Bands = None,
    labels: parameters.Labels,
    field: parameters.Field,
    group_field: parameters.GroupField = None,
    patch_size: parameters.PatchSize = DEFAULT_PATCH_SIZE,
    output: Annotated[
        PathLike, Parameter("output", "Data set", "A new or empty folder.", suffix="/")
    ],
    cap: parameters.Cap = DEFAULT_CAP,
    infrared: parameters.Infrared = None,
    infrared_bands: parameters.InfraredBands = INFRARED_ROLES,
    full_scale: parameters.FullScale = None,
    crs: parameters.Crs = None,
    seed: Seed = 0,
    progress: Progress = silent,
) -> SpeciesDatasetResult:
    """Cut labelled polygons into patches, split them 70/15/15 by group, and write their coloured
    points and images in PureForest's layout, for 'species pureforest' or for other programs."""
    sources = species.SurveySources(
        lidar=lidar,
        imagery=imagery,
        infrared=infrared,
        bands=bands,
        infrared_bands=infrared_bands,
        full_scale=full_scale,
        crs=crs,
    )
    label_options = species.SpeciesLabelOptions(
        polygons=labels, field=field, group_field=group_field, patch_size=patch_size, cap=cap
    )
    return species.build_dataset(sources, label_options, output, seed, progress)
