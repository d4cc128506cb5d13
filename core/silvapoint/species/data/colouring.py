"""Give lidar points the colours of an orthophoto."""

from dataclasses import replace

import laspy
import numpy as np
import shapely

from silvapoint.io import Cloud
from silvapoint.progress import Progress
from silvapoint.species.data.imagery import Orthoimagery
from silvapoint.species.data.samples import BANDS
from silvapoint_models.geometry.grouping import groups_of

_WINDOW = 1024  # pixels across the part of the imagery that is read at once
# The LAS point format that adds colour, or infrared too, to each one. Staying within formats 0 to
# 5, or 6 to 10, keeps scan angles and flags.
_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_WITH_INFRARED = {6: 8, 7: 8, 9: 10}


def pixels_at(imagery: Orthoimagery, xy: np.ndarray, progress: Progress) -> np.ndarray:
    """The bands (4, N) from 0 to 1 at ``xy`` (N, 2), NaN where there is no imagery."""
    values = np.full((len(BANDS), len(xy)), np.nan, np.float32)
    size = imagery.pixel_size
    origin = shapely.bounds(imagery.footprints[0])[[0, 3]]  # so that windows lie on its pixels
    pixel = np.floor((xy - origin) / [size, -size]).astype(np.int64)
    window = pixel // _WINDOW
    parts = groups_of(window @ [1, 2**31])  # one number for each window
    for done, rows in enumerate(parts):
        progress(done / len(parts), "Colouring")
        low, high = pixel[rows].min(axis=0), pixel[rows].max(axis=0) + 1
        box = shapely.box(*origin + low * [size, -size], *origin + high * [size, -size])
        column, row = (pixel[rows] - low).T
        values[:, rows] = imagery.image(box, size, imagery.bands).pixels[:, row, column]
    return values


def coloured(cloud: Cloud, values: np.ndarray, bands: list[str]) -> Cloud:
    """A LAS ``cloud`` with ``bands`` of ``values`` (4, N). NaN leaves a point as it is."""
    current = cloud.las.point_format.id
    wanted = _WITH_INFRARED.get(current, current) if "nir" in bands else current
    wanted = _WITH_COLOUR.get(wanted, wanted)
    las = cloud.las if wanted == current else laspy.convert(cloud.las, point_format_id=wanted)
    fields = {}
    for band in bands:
        band_values, before = values[BANDS.index(band)], cloud.get(band)
        new = np.round(band_values.clip(0, 1) * 255) * 256  # as IGN's tools scale them
        fields[band] = np.where(np.isnan(band_values), 0 if before is None else before, new).astype(
            np.uint16
        )
    return replace(cloud, las=las).with_fields(fields)
