"""Colour the points of one lidar file from imagery."""

from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import check_writable, read_cloud
from silvapoint.io.crs import reprojection
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.formats import write_pieces
from silvapoint.io.inputs import PathLike
from silvapoint.jobs import provenance
from silvapoint.progress import Progress, portion, silent
from silvapoint.species.data.colouring import coloured, pixels_at
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.options import SurveySources, path_list
from silvapoint.species.results import SpeciesResult


def colour(sources: SurveySources, output: PathLike, progress: Progress = silent) -> SpeciesResult:
    """Write the one file of ``sources.lidar`` to ``output``, with the bands of the imagery."""
    lidar, target = path_list(sources.lidar), Path(output)
    suffixes = {path.suffix.lower() for path in (*lidar, target)}
    if len(lidar) != 1 or not suffixes <= {".las", ".laz"}:
        raise SilvapointError("The lidar and the output must each be one .las or .laz file.")
    check_writable(target)
    survey = AirborneSurvey(sources)
    if not (survey.imagery and survey.lidar):
        raise SilvapointError("Give 'imagery' or 'infrared'.")
    tile, imagery = survey.lidar.tiles[0], survey.imagery

    def work(job: jobs.Job) -> SpeciesResult:
        progress(0, "Reading")
        cloud = read_cloud(tile.path)
        xy = cloud.xyz[:, :2]
        if reproject := reprojection(tile.crs, survey.crs, xy[:1]):
            xy = reproject(xy)
        values = pixels_at(imagery, xy, portion(progress, 0.3, 0.7))
        with_colour = int((~np.isnan(values)).any(axis=0).sum())
        if not with_colour:
            with errors_prefixed_with(tile.path):
                raise SilvapointError("The imagery is blank or missing above all its points.")
        survey.warn_of_skipped()
        messages.note(f"{with_colour:,} of {len(cloud):,} points were coloured.")
        progress(0.7, "Writing")
        write_pieces(
            job.path(target), [coloured(cloud, values, imagery.bands)], provenance.as_text()
        )
        return SpeciesResult(written=[target], skipped=survey.skipped)

    result = jobs.run([jobs.OutputFile(target)], work, survey.files, key=repr(sources))
    progress(1, "Done")
    return result.require_complete()
