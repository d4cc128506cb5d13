"""Score a species map against reference polygons."""

from dataclasses import replace

import numpy as np
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.crs import no_overlap
from silvapoint.io.names import name_key, unify_spelling
from silvapoint.species.accuracy import SpeciesAccuracy, accuracy_of, overall_scores
from silvapoint.species.data.labelled import LabelledPolygons, left_out_notes
from silvapoint.species.data.patches import cut_into_patches, overlaps
from silvapoint.species.maps.layers import SpeciesMap
from silvapoint.species.models.splits import default_groups

SAME_POLYGON_IOU = 0.9  # the intersection over union from which two polygons count as the same


def _grid_side(features: np.ndarray) -> float | None:
    """The side of ``features`` if they are the squares of one grid, or else None."""
    bounds = shapely.bounds(features)
    sides = np.r_[(bounds[:, 2:] - bounds[:, :2]).ravel(), np.sqrt(shapely.area(features))]
    side = round(float(sides[0]), 4)
    aligned = np.allclose(bounds / side, np.round(bounds / side), rtol=0, atol=1e-4)
    return side if np.allclose(sides, side, rtol=1e-4) and aligned else None


def _best_match(samples: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The feature (S,) that overlaps each sample best, or -1, and their IoU."""
    sample, feature, area = overlaps(samples, features)
    iou = area / (shapely.area(samples[sample]) + shapely.area(features[feature]) - area)
    order = np.argsort(iou, kind="stable")
    match, best_iou = np.full(len(samples), -1), np.zeros(len(samples))
    match[sample[order]], best_iou[sample[order]] = feature[order], iou[order]
    return match, best_iou


def match_samples(references: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples, as the index of their reference polygon and of their map feature, or -1.

    A reference that the map has as a feature is one sample. Any other gives the patches wholly
    inside it, as in training, or on a map of polygons those mostly inside it. If it holds none, it
    is one sample, of the feature that overlaps it best. References beyond the map give none.
    """
    match, best_iou = _best_match(references, features)
    larger = np.flatnonzero((match >= 0) & (best_iou < SAME_POLYGON_IOU))
    if side := _grid_side(features[~shapely.is_empty(features)]):
        patches, reference = cut_into_patches(references[larger], side)
        feature = _best_match(patches, features)[0]
    else:
        feature, reference, area = overlaps(features, references[larger])
        inside = area > shapely.area(features[feature]) / 2
        feature, reference = feature[inside], reference[inside]
    single = np.setdiff1d(np.flatnonzero(match >= 0), larger[reference])
    return np.r_[single, larger[reference]], np.r_[match[single], feature]


def score_map(mapped: SpeciesMap, labels: LabelledPolygons) -> tuple[SpeciesAccuracy, list[str]]:
    """The accuracy, and notes on what was left out."""
    reference, feature = match_samples(labels.shapes, mapped.shapes)
    if not len(reference):
        raise no_overlap({"reference": labels.shapes, "map": mapped.shapes})
    mapped_names = np.r_[mapped.species, [""]][feature]
    names = np.array(unify_spelling([*labels.species[reference], *mapped_names]), object)
    classes = sorted(set(names) - {""})
    index = {name: k for k, name in enumerate(classes)} | {"": -1}
    truth, predicted = np.array([index[name] for name in names]).reshape(2, -1)
    on_map = {name_key(name) for name in {*mapped.colours, *mapped.species}} - {""}
    if on_map and not on_map & {name_key(name) for name in set(labels.species)}:
        raise SilvapointError(
            f"The reference has species such as '{labels.species[0]}', and the map such as "
            f"'{min(on_map)}', with none in common. Choose the field that has the map's names."
        )
    accuracy = accuracy_of(
        classes,
        truth,
        predicted,
        np.r_[mapped.confidence, np.nan][feature],
        np.r_[mapped.reason, ["not on the map"]][feature],
        default_groups(labels.shapes)[reference],
        np.full(len(truth), np.bincount(truth).argmax()),
        f"The map was compared with {len(set(reference)):,} reference polygons.",
    )
    if (trained := np.isin(labels.fingerprints[reference], mapped.fingerprints)).any():
        warning = (
            f"{len(set(reference[trained])):,} of the reference polygons were used to train the "
            "model, so the scores overstate its accuracy. Its training report has unbiased ones."
        )
        beside = dict(accuracy.beside)
        if not trained.all():
            beside["Not trained on"] = overall_scores(classes, truth[~trained], predicted[~trained])
        accuracy = replace(accuracy, beside=beside, warnings=[warning, *accuracy.warnings])
    counts = {
        "polygons without a species or an area": labels.left_out,
        "polygons beyond the map": len(labels.shapes) - len(set(reference)),
    }
    return accuracy, left_out_notes(counts)
