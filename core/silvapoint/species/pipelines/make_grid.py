"""Draw the grid of patches, for the user to label."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io.geopackage import write_geopackage
from silvapoint.io.inputs import PathLike
from silvapoint.io.vectors import read_area
from silvapoint.progress import Progress, silent
from silvapoint.species.data.patches import grid_within
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.options import DEFAULT_PATCH_SIZE, SurveySources
from silvapoint.species.results import SpeciesLayerResult


def make_grid(
    sources: SurveySources,
    output: PathLike,
    area: PathLike | None = None,
    patch_size: float = DEFAULT_PATCH_SIZE,
    progress: Progress = silent,
) -> SpeciesLayerResult:
    """Write the squares of ``patch_size`` metres that reach into the lidar, ``area`` or both."""
    survey = AirborneSurvey(sources) if sources.lidar else None
    region = read_area(str(area), sources.crs, survey.crs if survey else None) if area else None
    if survey:
        crs = survey.crs
    elif region:
        crs = region.metric_crs()
    else:
        raise SilvapointError("Give 'lidar', 'area' or both.")
    target = Path(output)
    outputs = [jobs.OutputFile(target, recorded=False, layer="patches", for_editing=True)]
    inputs = [file for source in (survey, region) if source for file in source.files]
    jobs.check(outputs, inputs)

    area_shapes = region.shapes(crs) if region else None
    if survey and area_shapes is not None:
        survey.require_overlap(area_shapes, "area")
    footprints = survey.footprints if survey else np.asarray(area_shapes)
    squares = grid_within(footprints, area_shapes, patch_size)
    columns = {
        "patch": np.arange(len(squares)) + 1,
        "species": pd.Series([None] * len(squares), dtype="string"),
    }
    table = gpd.GeoDataFrame(columns, geometry=squares, crs=crs)
    jobs.run(
        outputs,
        lambda job: write_geopackage(job.path(target), "patches", table, note=None),
        inputs,
        key=repr((sources, area, patch_size)),
    )
    if survey:
        survey.warn_of_skipped()
    messages.note(f"{len(squares):,} patches of {patch_size:g} m, in {crs.name}.")
    progress(1, "Done")
    skipped = survey.skipped if survey else {}
    return SpeciesLayerResult(written=[target], skipped=skipped, features=table).require_complete()
