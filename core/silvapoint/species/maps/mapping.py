"""Classify a grid of patches, or a user's own polygons."""

from collections import Counter

import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.species.data.patches import cut, grid_within, overlaps, typical_side
from silvapoint.species.data.survey import Survey
from silvapoint.species.features.observations import Status
from silvapoint.species.maps.predicting import Run, predict
from silvapoint.species.models.model import Prediction, SpeciesModel
from silvapoint_models.geometry.grouping import groups_of

COARSEST = 1.5  # times the training pixels
SIZE_RANGE = 2.0  # how far, in side, a patch may be smaller or larger than any in training


def unused_sources(model: SpeciesModel) -> dict[str, None]:
    """The sources that ``model`` does not take, and that therefore must not limit the map."""
    unused = [] if model.reading.bands else ["imagery", "infrared"]
    return dict.fromkeys(unused + ([] if model.reading.lidar else ["lidar", "dtm"]))


def require_sources(model: SpeciesModel, lidar: bool, imagery: bool) -> None:
    for source, needed, given in (
        ("lidar", model.reading.lidar, lidar),
        ("imagery", model.reading.bands, imagery),
    ):
        if needed and not given:
            raise SilvapointError(f"The model was trained with {source}. Give '{source}' too.")


def require_suitable(survey: Survey, model: SpeciesModel) -> None:
    reading, imagery = model.reading, survey.imagery
    if not imagery:
        return
    if missing := [band for band in reading.bands if band not in imagery.bands]:
        raise SilvapointError(
            f"The model was trained with imagery of the bands {', '.join(reading.bands)}. Give "
            f"'imagery' or 'infrared' that has {', '.join(missing)}."
        )
    if imagery.pixel_size > COARSEST * reading.pixel_size:
        raise SilvapointError(
            f"The imagery has {imagery.pixel_size:g} m pixels, but the model was trained on "
            f"{reading.pixel_size:g} m. Give finer imagery, or train on this one."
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
    survey: Survey, model: SpeciesModel, side: float, area: np.ndarray | None
) -> np.ndarray:
    """The squares that reach into the data, and into ``area`` if there is one."""
    _require_size(side, model, "The patches")
    if area is not None:
        survey.require_cover(area, "area")
    return grid_within(survey.footprints, area, side)


def _predict(
    survey: Survey, model: SpeciesModel, patches: np.ndarray, drawn: bool, run: Run
) -> Prediction:
    result, densities = predict(survey, model, patches, drawn, run)
    reasons = Counter(result.reason[result.reason != "no lidar"])
    if reasons and "" not in reasons and reasons.most_common(1)[0][0] == "lidar too sparse":
        raise SilvapointError(
            f"The lidar has {np.median(densities[densities > 0]):.2g} returns per m², but this "
            f"model needs at least {model.classifier.sparsest:.2g}."
        )
    return result


def _outside(patches: np.ndarray, forest: np.ndarray | None) -> np.ndarray:
    """Which patches lie mostly outside the ``forest`` polygons."""
    if forest is None:
        return np.zeros(len(patches), bool)
    patch, _, area = overlaps(patches, shapely.get_parts(shapely.union_all(forest)))
    return np.bincount(patch, area, len(patches)) < shapely.area(patches) / 2


def classify_patches(
    survey: Survey,
    model: SpeciesModel,
    patches: np.ndarray,
    forest: np.ndarray | None,
    run: Run,
    drawn: bool = False,
) -> Prediction:
    result = Prediction.blank(
        len(patches), len(model.classes), Status.NOT_FOREST, "outside the mask"
    )
    small = np.sqrt(shapely.area(patches)) < _size_limits(model)[0]
    result.status[small], result.reason[small] = (
        str(Status.UNLIKE),
        "smaller than the training patches",
    )
    if len(rows := np.flatnonzero(~small & ~_outside(patches, forest))):
        result[rows] = _predict(survey, model, patches[rows], drawn, run)
    return result


def classify_polygons(
    survey: Survey,
    model: SpeciesModel,
    polygons: np.ndarray,
    forest: np.ndarray | None,
    run: Run,
) -> tuple[Prediction, np.ndarray]:
    """Each polygon's prediction, and the share of it that this rests on.

    A polygon larger than the training patches is cut up as in training, and its patches are
    averaged. It takes the status that most of them have.
    """
    survey.require_cover(polygons, "polygons")
    area, bounds = shapely.area(polygons), shapely.bounds(polygons)
    _require_size(min(typical_side(polygons[area > 0]), model.patch_size), model, "The polygons")
    longest, largest = (bounds[:, 2:] - bounds[:, :2]).max(axis=1), model.patch_range[1]
    covered = survey.covers(polygons)
    large = np.flatnonzero(covered & ((area > 1.5 * largest**2) | (longest > 4 * largest)))
    whole = np.setdiff1d(np.flatnonzero(covered), large)
    pieces, owner = cut(polygons[large], model.patch_size)
    patches, owner = np.r_[polygons[whole], pieces], np.r_[whole, large[owner]]
    parts = classify_patches(survey, model, patches, forest, run, drawn=True)

    result = Prediction.blank(len(polygons), len(model.classes), Status.EMPTY, "outside the data")
    result.reason[area == 0] = "no area"
    share = np.zeros(len(polygons))
    for rows in groups_of(owner):
        polygon, good = owner[rows[0]], rows[parts.status[rows] == Status.OK]
        votes = Counter(zip(parts.status[rows], parts.reason[rows], strict=True))
        usual, count = votes.most_common(1)[0]
        result.status[polygon], result.reason[polygon] = usual
        if len(good) >= count:
            result.status[polygon], result.reason[polygon] = str(Status.OK), ""
            result.probabilities[polygon] = parts.probabilities[good].mean(axis=0)
            share[polygon] = len(good) / len(rows)
    return result, share
