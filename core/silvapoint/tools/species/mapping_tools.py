"""The tools ``species classify``, ``species assess`` and ``species summarise``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.evaluation.tables import Table
from silvapoint.io.files import atomic_write, protect_inputs
from silvapoint.learning.device import choose_device
from silvapoint.progress import Progress, portion, silent
from silvapoint.species.methods import INFRARED_ROLES
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Device, PathLike, Scheduler, report_paths
from silvapoint.tools.species import parameters as p
from silvapoint.tools.species.results import Outcome

if TYPE_CHECKING:
    from silvapoint.species.model import Prediction


def _area_table(areas: dict[str, np.ndarray]) -> Table:
    rows = [
        [species or f"({status})", f"{patches:,}", f"{hectares:,.2f}", f"{100 * share:.1f}"]
        for species, status, patches, hectares, share in zip(*areas.values(), strict=True)
    ]
    return Table("Area per species", ["Species", "Patches", "Hectares", "%"], rows)


def _reasons(prediction: "Prediction") -> list[str]:
    reasons, counts = np.unique(prediction.reason[prediction.best < 0], return_counts=True)
    notes = [
        f"No species for {n:,} patches: {why}." for why, n in zip(reasons, counts, strict=True)
    ]
    if (prediction.status == "unlike").sum() > (prediction.best >= 0).sum():
        notes.append(
            "Warning: the data differ from the training data. Label polygons here, and train again."
        )
    return notes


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
    progress: Progress = silent,
) -> Outcome:
    """Map species on a grid of patches, or in your own polygons. A patch that is empty, not
    forest or unlike the training patches gets that status and no species."""
    arguments = dict(locals())
    import geopandas as gpd
    import shapely

    from silvapoint.io import geopackage, vectors
    from silvapoint.io.table_writer import write_csv
    from silvapoint.jobs.cluster import workers_at
    from silvapoint.jobs.resuming import work_folder
    from silvapoint.species import mapping, maps
    from silvapoint.species.model import load_species_model
    from silvapoint.species.patches import overlapping
    from silvapoint.species.predicting import Run
    from silvapoint.species.style import species_colours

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
    geopackage.protect_layers(target)
    written = [
        target,
        Path(areas or target.with_name(f"{target.stem}_areas.csv")),
        Path(raster or target.with_name(f"{target.stem}_species.tif")),
    ]
    layers = [file for layer in (own, forest, region) if layer for file in layer.files]
    protect_inputs([Path(model), *survey.files, *layers], written)
    within, woods = (layer.shapes(survey.crs) if layer else None for layer in (region, forest))
    if woods is not None:
        survey.require_cover(woods, "forest mask")

    # Tiles are too many to take checksums of, so their times stand in.
    files = [own for own in (*survey.files, *layers) if own.is_file()]
    key = (
        [(str(own.resolve()), own.stat().st_size, own.stat().st_mtime_ns) for own in files],
        [str(polygons), str(mask), str(area)],
    )
    side = patch_size or trained.patch_size
    with (
        workers_at(scheduler) as workers,
        work_folder(target, key) as work,
        atomic_write(target, work) as layer_file,
        atomic_write(written[1]) as table_file,
    ):
        reads = Run(portion(progress, 0, 0.95), workers, work)
        if own:
            shapes, features = own.shapes(survey.crs), own.table
            if within is not None:
                inside = overlapping(shapes, within)
                shapes, features = shapes[inside], features[inside]
            if not len(shapes):
                raise SilvapointError("None of the polygons lies in the area.")
            prediction, share = mapping.classify_polygons(survey, trained, shapes, woods, reads)
            extra, cell = {"coverage": share.round(4)}, side / 10
        else:
            shapes = mapping.grid_for(survey, trained, side, within)
            features = gpd.GeoDataFrame(geometry=shapes, crs=survey.crs)
            prediction = mapping.classify_patches(survey, trained, shapes, woods, reads)
            extra, cell = {}, side
        progress(0.95, "Writing")
        colours, notes = species_colours(trained.classes), _reasons(prediction)
        results = maps.result_fields(trained.classes, prediction) | extra
        layer = maps.Layer.of(features, results, colours, trained.fingerprints)
        layer.write(layer_file, "species")
        totals = maps.areas_of(trained.classes, prediction, shapely.area(shapes))
        with table_file.open("wb") as stream:
            write_csv(stream, totals)
        with atomic_write(written[2]) as scratch:
            grid = maps.raster_grid(shapes, cell)
            maps.write_raster(scratch, grid, survey.crs, shapes, results["species"], colours)
        if grid.cell > 1.01 * cell:
            notes.append(f"The patches lie so far apart that the raster has {grid.cell:g} m cells.")
    progress(1, "Done")
    return Outcome(
        written,
        [_area_table(totals)],
        notes,
        survey.skipped,
        features=layer.table,
        incomplete=bool(survey.skipped),
    )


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
    progress: Progress = silent,
) -> Outcome:
    """Score a species map against reference polygons. A patch without a species is an error."""
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species.assessment import assess
    from silvapoint.species.labelled import read_labels
    from silvapoint.species.maps import SpeciesMap
    from silvapoint.species.report import write_report

    mapped, reference = read_polygons(Path(map), crs), read_polygons(Path(labels), crs)
    written = report_paths(Path(output)) if output else []
    protect_inputs([*mapped.files, *reference.files], written)
    progress(0.3, "Comparing")
    frame = mapped.metric_crs()
    accuracy, notes = assess(
        SpeciesMap.of(mapped, map_field, frame), read_labels(reference, field, frame)
    )
    if written:
        write_report(written, accuracy, notes)
    progress(1, "Done")
    return Outcome(written, notes=notes, accuracy=accuracy)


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
    progress: Progress = silent,
) -> Outcome:
    """Give each stand its main species, that one's share of the mapped area, the share of the
    stand that is mapped, and the hectares of every species."""
    from silvapoint.io.geopackage import protect_layers
    from silvapoint.io.vectors import read_polygons
    from silvapoint.species.maps import Layer, SpeciesMap
    from silvapoint.species.stands import stand_fields
    from silvapoint.species.style import species_colours

    source, units = read_polygons(Path(map), crs), read_polygons(Path(stands), crs)
    protect_inputs([*source.files, *units.files], [Path(output)])
    protect_layers(Path(output))
    progress(0.3, "Summarising")
    frame = source.metric_crs()
    mapped = SpeciesMap.of(source, map_field, frame)
    colours = species_colours({*mapped.colours, *mapped.species} - {""}) | mapped.colours
    results = stand_fields(mapped, list(colours), units.shapes(frame))
    layer = Layer.of(units.table, results, colours, mapped.fingerprints)
    with atomic_write(Path(output)) as scratch:
        layer.write(scratch, "stands")
    progress(1, "Done")
    note = f"{(results['coverage'] > 0).sum():,} of {len(units.table):,} stands have a species."
    return Outcome([Path(output)], notes=[note], features=layer.table)
