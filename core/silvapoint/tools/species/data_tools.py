"""The tools ``species grid``, ``species colour`` and ``species example``."""

from pathlib import Path
from typing import Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import check_writable, read_cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.formats import write_pieces
from silvapoint.io.inputs import PathLike
from silvapoint.jobs import provenance
from silvapoint.progress import Progress, portion, silent
from silvapoint.species.models.methods import INFRARED_ROLES
from silvapoint.tools.declaration import Parameter, tool
from silvapoint.tools.inputs import Overwrite, Seed
from silvapoint.tools.species import parameters as p
from silvapoint.tools.species.results import Outcome, warn_of_skipped


@tool("Make patch grid")
def species_grid(
    *,
    lidar: p.Lidar = None,
    area: Annotated[
        PathLike | None,
        Parameter(
            "area", "Area", "A file of polygons, or west,east,south,north; needed without lidar."
        ),
    ] = None,
    patch_size: Annotated[
        float, Parameter("number", "Patch size", "Squares lie on multiples of it.", "m", (1, 500))
    ] = 50,
    output: Annotated[PathLike, Parameter("output", "Patch grid", "A GeoPackage.", suffix=".gpkg")],
    crs: p.Crs = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Outcome:
    """Draw the squares that 'species classify' would map, with an empty species field to fill
    in where you know it."""
    arguments = dict(locals())
    import geopandas as gpd
    import pandas as pd

    from silvapoint.io import geopackage, vectors
    from silvapoint.species.data.patches import grid_within

    if not (lidar or area):
        raise SilvapointError("Give 'lidar', 'area' or both.")
    survey = p.open_survey(arguments) if lidar else None
    region = vectors.read_area(str(area), crs, survey.crs if survey else None) if area else None
    target = Path(output)
    declared = jobs.OutputFile(target, recorded=False, layer="patches", for_editing=True)
    inputs = [file for source in (survey, region) if source for file in source.files]
    jobs.check([declared], inputs)
    frame = survey.crs if survey else region.metric_crs()  # type: ignore[union-attr]
    within = region.shapes(frame) if region else None
    if survey and within is not None:
        survey.require_cover(within, "area")
    squares = grid_within(survey.footprints if survey else np.asarray(within), within, patch_size)
    columns = {
        "patch": np.arange(len(squares)) + 1,
        "species": pd.Series([None] * len(squares), dtype="string"),
    }
    table = gpd.GeoDataFrame(columns, geometry=squares, crs=frame)
    jobs.run(
        [declared],
        lambda job: geopackage.write_geopackage(job.path(target), "patches", table, note=None),
        inputs,
    )
    skipped = survey.skipped if survey else {}
    warn_of_skipped(skipped)
    messages.note(f"{len(squares):,} patches of {patch_size:g} m, in {frame.name}.")
    progress(1, "Done")
    return Outcome([target], skipped=skipped, features=table).require_complete()


@tool("Colour points from imagery")
def species_colour(
    *,
    lidar: Annotated[PathLike, Parameter("cloud", "Lidar", "One LAS, LAZ or COPC file.")],
    imagery: p.Imagery = None,
    bands: p.Bands = None,
    output: Annotated[
        PathLike, Parameter("output", "Coloured points", "A LAS or LAZ file.", suffix=".laz")
    ],
    infrared: p.Infrared = None,
    infrared_bands: p.InfraredBands = INFRARED_ROLES,
    full_scale: p.FullScale = None,
    crs: p.Crs = None,
    progress: Progress = silent,
) -> Outcome:
    """Give every point the red, green, blue and near infrared of the pixel above it. Points
    without imagery keep their own colour."""
    arguments = dict(locals())
    from silvapoint.io.crs import reprojection
    from silvapoint.species.data.colouring import coloured, pixels_at

    source, target = Path(lidar), Path(output)
    if {source.suffix.lower(), target.suffix.lower()} - {".las", ".laz"}:
        raise SilvapointError("The lidar and the output must each be one .las or .laz file.")
    check_writable(target)
    survey = p.open_survey(arguments | {"lidar": [source]})
    if not (survey.imagery and survey.lidar):
        raise SilvapointError("Give 'imagery' or 'infrared'.")
    tile, images = survey.lidar.tiles[0], survey.imagery

    def work(job: jobs.Job) -> Outcome:
        progress(0, "Reading")
        cloud = read_cloud(source)
        xy = cloud.xyz[:, :2]
        move = reprojection(tile.crs, survey.crs, xy[:1])
        values = pixels_at(images, move(xy) if move else xy, portion(progress, 0.3, 0.7))
        with errors_prefixed_with(source):
            if not (seen := int((~np.isnan(values)).any(axis=0).sum())):
                raise SilvapointError("The imagery is blank or missing above all its points.")
        warn_of_skipped(survey.skipped)
        messages.note(f"{seen:,} of {len(cloud):,} points were coloured.")
        progress(0.7, "Writing")
        write_pieces(
            job.path(target), [coloured(cloud, values, images.bands)], provenance.as_text()
        )
        return Outcome([target], skipped=survey.skipped)

    outcome = jobs.run([jobs.OutputFile(target)], work, survey.files)
    progress(1, "Done")
    return outcome.require_complete()


@tool("Create example data")
def species_example(
    *,
    output: Annotated[
        PathLike, Parameter("output", "Example data", "A new or empty folder.", suffix="/")
    ],
    stands: Annotated[
        int,
        Parameter("integer", "Stands across", "Each is 100 m wide.", bounds=(2, 20), advanced=True),
    ] = 6,
    seed: Seed = 0,
    progress: Progress = silent,
) -> Outcome:
    """Write a small simulated landscape of three species: lidar tiles, orthophotos, and stands
    to train on and to assess with. Accuracy on it says nothing about real forests."""
    from silvapoint.simulation.landscape import simulate_landscape
    from silvapoint.species.data.example import write_example

    def work(job: jobs.Job) -> Outcome:
        progress(0, "Simulating")
        landscape = simulate_landscape(stands, seed)
        progress(0.6, "Writing")
        write_example(job.path(Path(output)), landscape)
        messages.note("These data are simulated; README.txt lists them.")
        return Outcome([Path(output)])

    outcome = jobs.run([jobs.OutputFolder(Path(output))], work)
    progress(1, "Done")
    return outcome
