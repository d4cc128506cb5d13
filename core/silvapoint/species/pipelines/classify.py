"""Map species with a trained model."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.io.mosaic import Grid
from silvapoint.io.table_writer import write_table
from silvapoint.io.vectors import Polygons, read_area, read_polygons
from silvapoint.jobs.cluster import workers_at
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import paths_of
from silvapoint.species.data.patches import overlapping
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.features.observations import PatchStatus
from silvapoint.species.maps import layers, mapping
from silvapoint.species.maps.predicting import PredictionRun
from silvapoint.species.maps.style import species_colours
from silvapoint.species.models.model import SpeciesModel, SpeciesPrediction
from silvapoint.species.models.model_file import load_species_model
from silvapoint.species.options import MapOptions, MapOutputs, SurveySources
from silvapoint.species.results import SpeciesMapResult

CELLS_PER_PATCH_SIDE = 10  # in the raster of polygons, whose outlines follow no grid
_PREDICTING_SHARE = 0.95  # of the progress bar


@dataclass(frozen=True)
class _MapUnits:
    """The N squares or polygons that each get a species."""

    features: gpd.GeoDataFrame  # with the user's fields and coordinate system
    shapes: np.ndarray  # (N,) in the survey's coordinate system
    raster_grid: Grid


def _grid_units(
    survey: AirborneSurvey, model: SpeciesModel, side: float, area: np.ndarray | None
) -> _MapUnits:
    squares = mapping.grid_for(survey, model, side, area)
    features = gpd.GeoDataFrame(geometry=squares, crs=survey.crs)
    return _MapUnits(features, squares, layers.raster_grid(squares, side))


def _polygon_units(
    survey: AirborneSurvey, polygons: Polygons, side: float, area: np.ndarray | None
) -> _MapUnits:
    features, shapes = polygons.table, polygons.shapes(survey.crs)
    if area is not None:
        inside = overlapping(shapes, area)
        features, shapes = features[inside], shapes[inside]
    if not len(shapes):
        raise SilvapointError("None of the polygons lies in the area.")
    return _MapUnits(features, shapes, layers.raster_grid(shapes, side / CELLS_PER_PATCH_SIDE))


def _output_files(outputs: MapOutputs) -> list[jobs.OutputFile]:
    """The layer, the table of areas and the raster."""
    layer = Path(outputs.layer)
    areas = Path(outputs.areas or layer.with_name(f"{layer.stem}_areas.csv"))
    raster = Path(outputs.raster or layer.with_name(f"{layer.stem}_species.tif"))
    return [
        jobs.OutputFile(layer, recorded=False, layer="species"),
        jobs.OutputFile(areas, named=bool(outputs.areas)),
        jobs.OutputFile(raster, named=bool(outputs.raster)),
    ]


def _explain_missing_species(prediction: SpeciesPrediction) -> None:
    reasons, counts = np.unique(prediction.reason[prediction.best < 0], return_counts=True)
    for reason, count in zip(reasons, counts, strict=True):
        messages.note(f"No species for {count:,} patches: {reason}.")
    if (prediction.status == PatchStatus.UNLIKE).sum() > (prediction.best >= 0).sum():
        messages.warn(
            "The data differ from the training data. Label polygons here, and train again."
        )


def classify(
    model_file: PathLike,
    sources: SurveySources,
    options: MapOptions,
    outputs: MapOutputs,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
) -> SpeciesMapResult:
    """Write a species map as a layer, a table of areas and a raster.

    ``scheduler`` is the address of a Dask scheduler, whose workers then read and predict.
    """
    model = load_species_model(Path(model_file), choose_device(device))
    needed = mapping.sources_for(model, sources)
    # Workers have other working directories.
    survey = AirborneSurvey(needed.with_absolute_paths() if scheduler else needed)
    mapping.require_suitable_imagery(survey, model)

    polygons = read_polygons(Path(options.polygons), sources.crs) if options.polygons else None
    mask = read_polygons(Path(options.mask), sources.crs) if options.mask else None
    region = read_area(str(options.area), sources.crs, survey.crs) if options.area else None
    output_files = _output_files(outputs)
    area = region.shapes(survey.crs) if region else None
    forest = mask.shapes(survey.crs) if mask else None
    if forest is not None:
        survey.require_overlap(forest, "forest mask")
    side = options.patch_size or model.patch_size

    def work(job: jobs.Job) -> SpeciesMapResult:
        run = PredictionRun(portion(progress, 0, _PREDICTING_SHARE), workers, job.steps)
        if polygons:
            units = _polygon_units(survey, polygons, side, area)
            prediction, coverage = mapping.classify_polygons(
                survey, model, units.shapes, forest, run
            )
            fields = layers.result_fields(model.classes, prediction)
            fields["coverage"] = coverage.round(4)
        else:
            units = _grid_units(survey, model, side, area)
            prediction = mapping.classify_patches(survey, model, units.shapes, forest, run)
            fields = layers.result_fields(model.classes, prediction)

        progress(_PREDICTING_SHARE, "Writing")
        survey.warn_of_skipped()
        job.missing = [path.name for path in survey.skipped]
        _explain_missing_species(prediction)
        colours = species_colours(model.classes)
        layer = layers.SpeciesLayer.of(units.features, fields, colours, model.fingerprints)
        areas = layers.areas_of(model.classes, prediction, shapely.area(units.shapes))
        layer_path, areas_path, raster_path = map(job.path, paths_of(output_files))
        layer.write(layer_path, "species")
        write_table(areas_path, areas)
        layers.write_raster(
            raster_path, units.raster_grid, survey.crs, units.shapes, fields["species"], colours
        )
        return SpeciesMapResult(
            written=paths_of(output_files),
            skipped=survey.skipped,
            features=layer.table,
            areas=pd.DataFrame(areas),
        )

    polygon_files = [file for layer in (polygons, mask, region) if layer for file in layer.files]
    inputs = [Path(model_file), *survey.files, *polygon_files]
    with workers_at(scheduler) as workers:
        result = jobs.run(output_files, work, inputs, key=repr((sources, options)))
    progress(1, "Done")
    return result.require_complete()
