"""Turn polygons of known species into labelled patches."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pyproj
import shapely

from silvapoint.errors import SilvapointError
from silvapoint.io.vectors import Polygons
from silvapoint.species.data.patches import cut_into_patches
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.models.splits import default_groups
from silvapoint.species.options import SpeciesLabelOptions

MAX_CLASSES = 200
# A field holds identifiers if it has over this many values, and they are nearly all different.
MAX_DISTINCT_VALUES, MAX_DISTINCT_SHARE = 20, 0.9


@dataclass(frozen=True)
class LabelledPolygons:
    """The P polygons that have a species and an area."""

    rows: np.ndarray  # (P,) in the file
    shapes: np.ndarray
    species: np.ndarray  # (P,) text
    fingerprints: np.ndarray  # (P,) uint32 hashes, which identify a polygon but do not locate it
    left_out: int


def read_labels(polygons: Polygons, field: str, crs: pyproj.CRS) -> LabelledPolygons:
    shapes, species = polygons.shapes(crs), polygons.text(field)
    rows = np.flatnonzero((species != "") & ~shapely.is_empty(shapes))
    if not len(rows):
        raise SilvapointError(
            f"The species field '{field}' is empty in all {len(shapes):,} polygons of "
            f"{polygons.path}."
        )
    count = len(set(species[rows]))
    if count > MAX_CLASSES or count > max(MAX_DISTINCT_VALUES, MAX_DISTINCT_SHARE * len(rows)):
        raise SilvapointError(
            f"The species field '{field}' has {count:,} different values in {len(rows):,} "
            "polygons, so it holds identifiers or measurements. Choose the field with the species."
        )
    # Formats differ in where a ring starts and which way it runs, but not in its corners.
    outlines = polygons.table.geometry.to_numpy()[rows]
    corners = (np.unique(shapely.get_coordinates(outline), axis=0) for outline in outlines)
    digests = b"".join(hashlib.blake2s(xy.tobytes(), digest_size=4).digest() for xy in corners)
    fingerprints = np.frombuffer(digests, "<u4")
    return LabelledPolygons(
        rows, shapes[rows], species[rows], fingerprints, len(shapes) - len(rows)
    )


@dataclass(frozen=True)
class LabelledPatches:
    """N patches. ``notes`` say what was left out."""

    classes: list[str]
    patches: np.ndarray
    labels: np.ndarray  # (N,) indices into ``classes``
    groups: np.ndarray  # (N,) numbers of the units that are never split
    polygon_ids: np.ndarray  # (N,) numbers of their polygons
    folds: np.ndarray | None  # (N,) where the user gave them
    fingerprints: np.ndarray  # of the polygons
    notes: list[str]

    def subset(self, rows: np.ndarray) -> LabelledPatches:
        return replace(
            self,
            patches=self.patches[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            polygon_ids=self.polygon_ids[rows],
            folds=None if self.folds is None else self.folds[rows],
        )


def left_out_notes(counts: dict[str, int]) -> list[str]:
    return [f"Left out: {count:,} {what}." for what, count in counts.items() if count]


def _field_codes(polygons: Polygons, field: str, rows: np.ndarray) -> np.ndarray:
    values = polygons.text(field)[rows]
    if blank := (values == "").sum():
        raise SilvapointError(f"The field '{field}' is empty in {blank:,} polygons with a species.")
    return np.unique(values, return_inverse=True)[1]


def _unambiguous(patches: np.ndarray, species: np.ndarray) -> np.ndarray:
    """Where polygons overlap, a patch counts once, and not at all if they disagree."""
    _, first, same = np.unique(shapely.to_wkb(patches), return_index=True, return_inverse=True)
    disputed = np.bincount(same, species != species[first][same]) > 0
    return np.isin(np.arange(len(patches)), first[~disputed])


def label_patches(
    survey: AirborneSurvey, polygons: Polygons, options: SpeciesLabelOptions
) -> LabelledPatches:
    """The patches of those ``polygons`` that have a species and lie within the survey."""
    field, group_field, fold_field = options.field, options.group_field, options.fold_field
    labels = read_labels(polygons, field, survey.crs)
    survey.require_overlap(labels.shapes, "labelled polygons")
    covered = np.flatnonzero(survey.covers(labels.shapes))
    rows, shapes = labels.rows[covered], labels.shapes[covered]
    groups = _field_codes(polygons, group_field, rows) if group_field else default_groups(shapes)
    folds = _field_codes(polygons, fold_field, rows) if fold_field else None
    if (
        folds is not None
        and group_field
        and len(set(zip(groups, folds, strict=True))) > groups.max() + 1
    ):
        raise SilvapointError(
            f"A group of '{group_field}' lies in several folds of '{fold_field}', which would "
            "inflate the scores. Correct the folds, or leave one of the two fields out."
        )

    patches, polygon_ids = cut_into_patches(shapes, options.patch_size)
    species = labels.species[covered][polygon_ids]
    inside, unambiguous = survey.covers(patches), _unambiguous(patches, species)
    classes, codes = np.unique(species[inside & unambiguous], return_inverse=True)
    if len(classes) < 2:
        raise SilvapointError(
            f"Within the data, '{field}' has only the species '{''.join(classes)}'. At least two "
            "are needed."
        )
    counts = {
        "polygons without a species or an area": labels.left_out,
        "polygons outside the data": len(labels.rows) - len(rows),
        "patches that overlapping polygons repeat or dispute": int((~unambiguous).sum()),
    }
    polygon_ids = polygon_ids[inside & unambiguous]
    return LabelledPatches(
        list(classes),
        patches[inside & unambiguous],
        codes,
        groups[polygon_ids],
        polygon_ids,
        None if folds is None else folds[polygon_ids],
        labels.fingerprints[covered],
        left_out_notes(counts),
    )
