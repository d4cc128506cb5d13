"""Give lidar points the colours of an orthophoto."""

from dataclasses import replace

import laspy
import numpy as np
import shapely

from silvapoint.io import Cloud
from silvapoint.progress import Progress
from silvapoint.species.data.imagery import Imagery
from silvapoint.species.data.samples import BANDS
from silvapoint_models.geometry.grouping import groups_of

_WINDOW = 1024  # pixels
# Each point format's nearest relative with colour, and with infrared too. Staying in the family
# keeps scan angles and flags.
_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_WITH_INFRARED = {6: 8, 7: 8, 9: 10}


def pixels_at(imagery: Imagery, xy: np.ndarray, progress: Progress) -> np.ndarray:
    """The bands (4, N) from 0 to 1 at ``xy`` (N, 2), NaN where there is no imagery."""
    values = np.full((len(BANDS), len(xy)), np.nan, np.float32)
    size = imagery.pixel_size
    origin = shapely.bounds(imagery.footprints[0])[[0, 3]]  # so that windows lie on its pixels
    pixel = np.floor((xy - origin) / [size, -size]).astype(np.int64)
    window = pixel // _WINDOW
    key = window @ [1, 2**31]
    parts = groups_of(key)
    for done, rows in enumerate(parts):
        progress(done / len(parts), "Colouring")
        low, high = pixel[rows].min(axis=0), pixel[rows].max(axis=0) + 1
        box = shapely.box(*origin + low * [size, -size], *origin + high * [size, -size])
        column, row = (pixel[rows] - low).T
        values[:, rows] = imagery.picture(box, size, imagery.bands).pixels[:, row, column]
    return values


def coloured(cloud: Cloud, values: np.ndarray, bands: list[str]) -> Cloud:
    """A LAS ``cloud`` with ``bands`` of ``values`` (4, N). Where those are NaN it keeps its own."""
    own = cloud.las.point_format.id
    wanted = _WITH_INFRARED.get(own, own) if "nir" in bands else own
    wanted = _WITH_COLOUR.get(wanted, wanted)
    las = cloud.las if wanted == own else laspy.convert(cloud.las, point_format_id=wanted)
    fields = {}
    for band in bands:
        plane, before = values[BANDS.index(band)], cloud.get(band)
        new = np.round(plane.clip(0, 1) * 255) * 256  # as IGN's tools scale them
        fields[band] = np.where(np.isnan(plane), 0 if before is None else before, new).astype(
            np.uint16
        )
    return replace(cloud, las=las).with_fields(fields)
