"""The tool ``species train``."""

from typing import Annotated

from silvapoint import species
from silvapoint.progress import Progress, silent
from silvapoint.species.models.methods import DEFAULT_METHOD
from silvapoint.species.options import (
    DEFAULT_CAP,
    DEFAULT_EPOCHS,
    DEFAULT_FOLDS,
    DEFAULT_PATCH_SIZE,
    INFRARED_ROLES,
)
from silvapoint.species.results import SpeciesAccuracyResult
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, ModelOutput, Overwrite, Report, Seed
from silvapoint.tools.species import parameters


@tool("Train species model")
def species_train(
    *,
    lidar: parameters.Lidar = None,
    imagery: parameters.Imagery = None,
    bands: parameters.Bands = None,
    labels: parameters.Labels,
    field: parameters.Field,
    group_field: parameters.GroupField = None,
    patch_size: parameters.PatchSize = DEFAULT_PATCH_SIZE,
    method: parameters.MethodName = DEFAULT_METHOD,
    output: ModelOutput,
    report: Report = None,
    fold_field: Annotated[
        str | None,
        Parameter(
            "field", "Fold field", "Your own cross-validation folds.", advanced=True, of="labels"
        ),
    ] = None,
    folds: Annotated[
        int,
        Parameter(
            "integer",
            "Folds",
            "1 trains once, on a 70/15/15 split.",
            bounds=(1, 100),
            advanced=True,
        ),
    ] = DEFAULT_FOLDS,
    cap: parameters.Cap = DEFAULT_CAP,
    dtm: parameters.Terrain = None,
    infrared: parameters.Infrared = None,
    infrared_bands: parameters.InfraredBands = INFRARED_ROLES,
    full_scale: parameters.FullScale = None,
    crs: parameters.Crs = None,
    epochs: parameters.Epochs = DEFAULT_EPOCHS,
    imagenet: parameters.ImageNet = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> SpeciesAccuracyResult:
    """Learn species from lidar, imagery or both, inside polygons of known species. The report
    gives the accuracy on groups of polygons that were held out."""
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
    label_options = species.SpeciesLabelOptions(
        polygons=labels,
        field=field,
        group_field=group_field,
        fold_field=fold_field,
        patch_size=patch_size,
        cap=cap,
    )
    options = species.FitOptions(
        method=method, seed=seed, epochs=epochs, device=device, imagenet=imagenet
    )
    return species.train(sources, label_options, options, output, report, folds, progress)
