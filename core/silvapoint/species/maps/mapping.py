"""Classify a grid of patches, or a user's own polygons."""

from collections import Counter
from dataclasses import replace

import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.species.data.patches import (
    MAX_ELONGATION,
    cut_into_patches,
    grid_within,
    overlaps,
    typical_side,
)
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.features.observations import PatchStatus
from silvapoint.species.maps.predicting import PredictionRun, predict
from silvapoint.species.models.model import SpeciesModel, SpeciesPrediction
from silvapoint.species.options import SurveySources
from silvapoint_models.geometry.grouping import groups_of

MAX_PIXEL_RATIO = 1.5  # imagery may have pixels this many times as large as in training
MAX_AREA_RATIO = 1.5  # a polygon this many times the largest training patch is cut into patches
SIZE_RANGE = 2.0  # how far, in side, a patch may be smaller or larger than any in training


def sources_for(model: SpeciesModel, sources: SurveySources) -> SurveySources:
    """Those of ``sources`` that ``model`` takes. The others must not limit the map."""
    if not model.read_settings.lidar:
        sources = replace(sources, lidar=None, dtm=None)
    elif not sources.lidar:
        raise SilvapointError("The model was trained with lidar. Give 'lidar' too.")
    if not model.read_settings.bands:
        sources = replace(sources, imagery=None, infrared=None)
    elif not (sources.imagery or sources.infrared):
        raise SilvapointError("The model was trained with imagery. Give 'imagery' too.")
    return sources


def require_suitable_imagery(survey: AirborneSurvey, model: SpeciesModel) -> None:
    read_settings, imagery = model.read_settings, survey.imagery
    if not imagery:
        return
    if missing := [band for band in read_settings.bands if band not in imagery.bands]:
        raise SilvapointError(
            f"The model was trained with imagery of the bands {', '.join(read_settings.bands)}. "
            f"Give 'imagery' or 'infrared' that has {', '.join(missing)}."
        )
    if imagery.pixel_size > MAX_PIXEL_RATIO * read_settings.pixel_size:
        raise SilvapointError(
            f"The imagery has {imagery.pixel_size:g} m pixels, but the model was trained on "
            f"{read_settings.pixel_size:g} m. Give finer imagery, or train on this one."
        )


def _size_limits(model: SpeciesModel) -> tuple[float, float]:
    return model.patch_range[0] / SIZE_RANGE, model.patch_range[1] * SIZE_RANGE


def _require_size(side: float, model: SpeciesModel, what: str) -> None:
    low, high = _size_limits(model)
    if not low <= side <= high:
        raise SilvapointError(
            f"{what} are {side:g} m across, but the model suits {low:.3g} to {high:.3g} m. Train "
            "one on patches of that size."
        )


def grid_for(
    survey: AirborneSurvey, model: SpeciesModel, side: float, area: np.ndarray | None
) -> np.ndarray:
    """The squares that reach into the data, and into ``area`` if there is one."""
    _require_size(side, model, "The patches")
    if area is not None:
        survey.require_overlap(area, "area")
    return grid_within(survey.footprints, area, side)


def _predict(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    user_drawn: bool,
    run: PredictionRun,
) -> SpeciesPrediction:
    result, densities = predict(survey, model, patches, user_drawn, run)
    reasons = Counter(result.reason[result.reason != "no lidar"])
    if reasons and "" not in reasons and reasons.most_common(1)[0][0] == "lidar too sparse":
        raise SilvapointError(
            f"The lidar has {np.median(densities[densities > 0]):.2g} returns per m², but this "
            f"model needs at least {model.classifier.min_density:.2g}."
        )
    return result


def _outside_forest(patches: np.ndarray, forest: np.ndarray | None) -> np.ndarray:
    """Which patches lie mostly outside the ``forest`` polygons."""
    if forest is None:
        return np.zeros(len(patches), bool)
    patch, _, area = overlaps(patches, shapely.get_parts(shapely.union_all(forest)))
    return np.bincount(patch, area, len(patches)) < shapely.area(patches) / 2


def classify_patches(
    survey: AirborneSurvey,
    model: SpeciesModel,
    patches: np.ndarray,
    forest: np.ndarray | None,
    run: PredictionRun,
    user_drawn: bool = False,
) -> SpeciesPrediction:
    result = SpeciesPrediction.blank(
        len(patches), len(model.classes), PatchStatus.NOT_FOREST, "outside the mask"
    )
    small = np.sqrt(shapely.area(patches)) < _size_limits(model)[0]
    result.status[small] = str(PatchStatus.UNLIKE)
    result.reason[small] = "smaller than the training patches"
    if len(rows := np.flatnonzero(~small & ~_outside_forest(patches, forest))):
        result[rows] = _predict(survey, model, patches[rows], user_drawn, run)
    return result


def classify_polygons(
    survey: AirborneSurvey,
    model: SpeciesModel,
    polygons: np.ndarray,
    forest: np.ndarray | None,
    run: PredictionRun,
) -> tuple[SpeciesPrediction, np.ndarray]:
    """Each polygon's prediction, and the share of its patches that got a species.

    A polygon larger than the training patches is cut up as in training, and its patches are
    averaged. It takes the status that most of them have.
    """
    survey.require_overlap(polygons, "polygons")
    area, bounds = shapely.area(polygons), shapely.bounds(polygons)
    _require_size(min(typical_side(polygons[area > 0]), model.patch_size), model, "The polygons")
    longest, largest = (bounds[:, 2:] - bounds[:, :2]).max(axis=1), model.patch_range[1]
    covered = survey.covers(polygons)
    oversized = (area > MAX_AREA_RATIO * largest**2) | (longest > MAX_ELONGATION * largest)
    large = np.flatnonzero(covered & oversized)
    whole = np.setdiff1d(np.flatnonzero(covered), large)
    pieces, polygon_ids = cut_into_patches(polygons[large], model.patch_size)
    patches, polygon_ids = np.r_[polygons[whole], pieces], np.r_[whole, large[polygon_ids]]
    parts = classify_patches(survey, model, patches, forest, run, user_drawn=True)

    result = SpeciesPrediction.blank(
        len(polygons), len(model.classes), PatchStatus.EMPTY, "outside the data"
    )
    result.reason[area == 0] = "no area"
    coverage = np.zeros(len(polygons))
    for rows in groups_of(polygon_ids):
        polygon, classified = polygon_ids[rows[0]], rows[parts.status[rows] == PatchStatus.OK]
        votes = Counter(zip(parts.status[rows], parts.reason[rows], strict=True))
        commonest, count = votes.most_common(1)[0]
        result.status[polygon], result.reason[polygon] = commonest
        if len(classified) >= count:
            result.status[polygon], result.reason[polygon] = str(PatchStatus.OK), ""
            result.probabilities[polygon] = parts.probabilities[classified].mean(axis=0)
            coverage[polygon] = len(classified) / len(rows)
    return result, coverage
