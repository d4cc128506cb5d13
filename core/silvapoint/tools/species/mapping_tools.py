"""The tools ``species classify``, ``species assess`` and ``species summarise``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion, silent
from silvapoint.reports.files import paths_of, report_files
from silvapoint.reports.tables import TextTable
from silvapoint.species.models.methods import INFRARED_ROLES
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, Overwrite, Scheduler
from silvapoint.tools.species import parameters as p
from silvapoint.tools.species.results import Outcome, tell, warn_of_skipped

if TYPE_CHECKING:
    from silvapoint.jobs.cluster import Workers
    from silvapoint.species.models.model import Prediction


def _area_table(areas: dict[str, np.ndarray]) -> TextTable:
    rows = [
        [species or f"({status})", f"{patches:,}", f"{hectares:,.2f}", f"{100 * share:.1f}"]
        for species, status, patches, hectares, share in zip(*areas.values(), strict=True)
    ]
    return TextTable("Area per species", ["Species", "Patches", "Hectares", "%"], rows)


def _explain_gaps(prediction: Prediction) -> None:
    reasons, counts = np.unique(prediction.reason[prediction.best < 0], return_counts=True)
    for why, count in zip(reasons, counts, strict=True):
        messages.note(f"No species for {count:,} patches: {why}.")
    if (prediction.status == "unlike").sum() > (prediction.best >= 0).sum():
        messages.warn(
            "The data differ from the training data. Label polygons here, and train again."
        )


@tool("Classify species")
def species_classify(
    *,
    model: Annotated[
        PathLike, Parameter("file", "Model", "A model from 'species train'.", suffix=".safetensors")
    ],
    lidar: p.Lidar = None,
    imagery: p.Imagery = None,
    bands: p.Bands = None,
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
    dtm: p.Terrain = None,
    infrared: p.Infrared = None,
    infrared_bands: p.InfraredBands = INFRARED_ROLES,
    full_scale: p.FullScale = None,
    crs: p.Crs = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Map species on a grid of patches, or in your own polygons. A patch that is empty, not
    forest or unlike the training patches gets that status and no species."""
    arguments = dict(locals())
    import geopandas as gpd
    import shapely

    from silvapoint.io import vectors
    from silvapoint.io.table_writer import write_table
    from silvapoint.jobs.cluster import workers_at
    from silvapoint.species.data.patches import overlapping
    from silvapoint.species.maps import layers as maps
    from silvapoint.species.maps import mapping
    from silvapoint.species.maps.predicting import Run
    from silvapoint.species.maps.style import species_colours
    from silvapoint.species.models.model import load_species_model

    trained = load_species_model(Path(model), choose_device(device))
    mapping.require_sources(trained, bool(lidar), bool(imagery or infrared))
    if scheduler:  # workers start in folders of their own
        arguments |= {
            name: [own.absolute() for own in arguments[name] or ()]
            for name in ("lidar", "imagery", "infrared", "dtm")
        }
    survey = p.open_survey(arguments | mapping.unused_sources(trained))
    mapping.require_suitable(survey, trained)
    own, forest = (
        vectors.read_polygons(Path(path), crs) if path else None for path in (polygons, mask)
    )
    region = vectors.read_area(str(area), crs, survey.crs) if area else None
    target = Path(output)
    table_path = Path(areas or target.with_name(f"{target.stem}_areas.csv"))
    raster_path = Path(raster or target.with_name(f"{target.stem}_species.tif"))
    outputs = [
        jobs.OutputFile(target, recorded=False, layer="species"),
        jobs.OutputFile(table_path, named=bool(areas)),
        jobs.OutputFile(raster_path, named=bool(raster)),
    ]
    layers = [file for layer in (own, forest, region) if layer for file in layer.files]
    within, woods = (layer.shapes(survey.crs) if layer else None for layer in (region, forest))
    if woods is not None:
        survey.require_cover(woods, "forest mask")

    side = patch_size or trained.patch_size

    def work(job: jobs.Job, workers: Workers) -> Outcome:
        reads = Run(portion(progress, 0, 0.95), workers, job.steps)
        if own:
            shapes, features = own.shapes(survey.crs), own.table
            if within is not None:
                inside = overlapping(shapes, within)
                shapes, features = shapes[inside], features[inside]
            if not len(shapes):
                raise SilvapointError("None of the polygons lies in the area.")
            grid = maps.raster_grid(shapes, side / 10)
            prediction, share = mapping.classify_polygons(survey, trained, shapes, woods, reads)
            extra = {"coverage": share.round(4)}
        else:
            shapes = mapping.grid_for(survey, trained, side, within)
            features = gpd.GeoDataFrame(geometry=shapes, crs=survey.crs)
            grid = maps.raster_grid(shapes, side)
            prediction = mapping.classify_patches(survey, trained, shapes, woods, reads)
            extra = {}
        progress(0.95, "Writing")
        warn_of_skipped(survey.skipped)
        job.missing = [path.name for path in survey.skipped]
        _explain_gaps(prediction)
        colours = species_colours(trained.classes)
        results = maps.result_fields(trained.classes, prediction) | extra
        layer = maps.Layer.of(features, results, colours, trained.fingerprints)
        totals = maps.areas_of(trained.classes, prediction, shapely.area(shapes))
        layer.write(job.path(target), "species")
        write_table(job.path(table_path), totals)
        maps.write_raster(
            job.path(raster_path), grid, survey.crs, shapes, results["species"], colours
        )
        return Outcome(
            paths_of(outputs), [_area_table(totals)], survey.skipped, features=layer.table
        )

    with workers_at(scheduler) as workers:
        outcome = jobs.run(
            outputs,
            lambda job: work(job, workers),
            [*survey.files, *layers],
            key=[str(polygons), str(mask), str(area)],  # with the names of their layers
        )
    progress(1, "Done")
    return outcome.require_complete()


@tool("Assess accuracy")
def species_assess(
    *,
    map: p.MapFile,
    labels: Annotated[
        PathLike,
        Parameter(
            "polygons", "Reference polygons", "Polygons of known species that were not trained on."
        ),
    ],
    field: p.Field,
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
    map_field: p.MapField = None,
    crs: p.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Score a species map against reference polygons. A patch without a species is an error."""
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species.data.labelled import read_labels
    from silvapoint.species.maps.assessment import assess
    from silvapoint.species.maps.layers import SpeciesMap
    from silvapoint.species.report import write_report

    mapped, reference = read_polygons(Path(map), crs), read_polygons(Path(labels), crs)
    outputs = report_files(Path(output)) if output else []

    def work(job: jobs.Job) -> Outcome:
        progress(0.3, "Comparing")
        frame = mapped.metric_crs()
        accuracy, notes = assess(
            SpeciesMap.of(mapped, map_field, frame), read_labels(reference, field, frame)
        )
        tell(notes, accuracy)
        if outputs:
            write_report([job.path(path) for path in paths_of(outputs)], accuracy)
        return Outcome(paths_of(outputs), accuracy=accuracy)

    outcome = jobs.run(outputs, work, [*mapped.files, *reference.files], [str(map), str(labels)])
    progress(1, "Done")
    return outcome


@tool("Summarise by stand")
def species_summarise(
    *,
    map: p.MapFile,
    stands: Annotated[PathLike, Parameter("polygons", "Stands", "Their fields are kept.")],
    output: Annotated[
        PathLike, Parameter("output", "Stands by species", "A GeoPackage.", suffix=".gpkg")
    ],
    map_field: p.MapField = None,
    crs: p.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Give each stand its main species, that one's share of the mapped area, the share of the
    stand that is mapped, and the hectares of every species."""
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species.maps.layers import Layer, SpeciesMap
    from silvapoint.species.maps.stands import stand_fields
    from silvapoint.species.maps.style import species_colours

    source, units = read_polygons(Path(map), crs), read_polygons(Path(stands), crs)
    target = Path(output)

    def work(job: jobs.Job) -> Outcome:
        progress(0.3, "Summarising")
        frame = source.metric_crs()
        mapped = SpeciesMap.of(source, map_field, frame)
        colours = species_colours({*mapped.colours, *mapped.species} - {""}) | mapped.colours
        results = stand_fields(mapped, list(colours), units.shapes(frame))
        found = (results["coverage"] > 0).sum()
        messages.note(f"{found:,} of {len(units.table):,} stands have a species.")
        layer = Layer.of(units.table, results, colours, mapped.fingerprints)
        layer.write(job.path(target), "stands")
        return Outcome([target], features=layer.table)

    declared = jobs.OutputFile(target, recorded=False, layer="stands")
    outcome = jobs.run([declared], work, [*source.files, *units.files])
    progress(1, "Done")
    return outcome
