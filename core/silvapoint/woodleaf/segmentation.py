"""Label every point of a scan as leaf, wood or ground."""

from dataclasses import dataclass, field

import numpy as np

from silvapoint import messages
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.terrain import Ground, classified_ground, find_ground
from silvapoint.woodleaf import refinement, suitability
from silvapoint.woodleaf.prediction import Predictor, wood_probability
from silvapoint_models.geometry.pyramid import NEIGHBOURS
from silvapoint_models.geometry.voxels import Voxels, voxelise

KNOWN, OTHER = 1, 2
# A voxel's kind. By class, its points are ground if the file says so and plants if not.
NO_LABEL, PLANT, GROUND, BY_CLASS = range(4)
VOXEL_LABEL = np.dtype([("kind", "u1"), ("wood_prob", "f4"), ("height", "f4")])
CLASS_IGNORED = "Class 2 does not form a ground surface here, and was ignored."


@dataclass(frozen=True)
class Segmentation(messages.Result):
    """Labels for N points, in their order.

    Attributes
    ----------
    component
        (N,) int8: 0 leaf, 1 wood, 2 ground, -1 unusable.
    wood_prob
        (N,) float32 from 0 to 1. Ground and unusable points have 0.
    height
        (N,) float32 metres above the ground; NaN for unusable points, or if there is no ground.
    """

    component: np.ndarray
    wood_prob: np.ndarray
    height: np.ndarray
    # Counted on the way for a cloud whose labels are on disk, where a second look is slow.
    counted: dict[str, int] | None = field(default=None, repr=False)

    def counts(self) -> dict[str, int]:
        """Points per component, by name."""
        return self.counted or count_components(self.component)

    def summary(self) -> str:
        total = len(self.component)
        shares = ", ".join(f"{n / total:.1%} {name}" for name, n in self.counts().items() if n)
        return f"{total:,} points{': ' if shares else ''}{shares}."


def count_components(component: np.ndarray) -> dict[str, int]:
    return {kind.name.lower(): int(np.count_nonzero(component == kind)) for kind in Component}


@dataclass(frozen=True)
class Settings:
    predictor: Predictor | None  # without one, all that is not ground is wood
    find_ground: bool = True
    check_density: bool = True
    refinement: frozenset[str] = frozenset()


def usable_rows(xyz: np.ndarray, excluded: np.ndarray | None, settings: Settings) -> np.ndarray:
    usable = np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2])
    if excluded is not None:
        usable &= ~excluded
    usable[usable] = suitability.near_the_rest(xyz if usable.all() else xyz[usable])
    if "outliers" in settings.refinement and usable.any():
        voxels, voxel = voxelise(xyz[usable])
        usable[usable] = ~refinement.outliers(voxels.xyz)[voxel]
    return usable


def _ground(voxels: Voxels, marks: np.ndarray, settings: Settings) -> tuple[Ground | None, bool]:
    """The ground among the voxels, and whether it is the one that the file's classes give."""
    if (marks & KNOWN).any() and (ground := classified_ground(voxels.xyz, marks & KNOWN > 0)):
        return ground, True
    return find_ground(voxels.xyz) if settings.find_ground else None, False


def marks_of(voxel: np.ndarray, count: int, known: np.ndarray | None) -> np.ndarray:
    """For each of ``count`` voxels, whether it has points of ``KNOWN`` ground, and ``OTHER``."""
    if known is None or not known.any():
        return np.full(count, OTHER, np.uint8)
    marks = np.zeros(count, np.uint8)
    marks[voxel[~known]] = OTHER
    marks[voxel[known]] |= KNOWN
    return marks


def label_voxels(
    voxels: Voxels, marks: np.ndarray, settings: Settings, progress: Progress = silent
) -> np.ndarray:
    """The ``VOXEL_LABEL`` (M,) of a whole cloud's voxels, or of a tile's."""
    labels = np.zeros(len(voxels), VOXEL_LABEL)
    labels["height"] = np.nan
    if len(voxels) < NEIGHBOURS:
        return labels
    ground, by_class = _ground(voxels, marks, settings)
    labels["kind"], plant = BY_CLASS if by_class else PLANT, marks & OTHER > 0
    if ground:
        labels["height"] = ground.height
    if not by_class:
        plant = ~ground.is_ground if ground else np.ones(len(voxels), bool)
        labels["kind"][~plant] = GROUND
    if settings.predictor is None:
        labels["wood_prob"] = plant
    elif plant.any():
        plants = voxels if plant.all() else voxels[plant]
        found = wood_probability(plants, settings.predictor, progress)
        labels["wood_prob"][plant] = refinement.refined(plants.xyz, found, settings.refinement)
    return labels


def label_points(
    labels: np.ndarray, voxel: np.ndarray, known: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Component, wood_prob and height (N,) of points, from their ``voxel`` (N,) in ``labels``."""
    kind, wood_prob, height = (
        np.ascontiguousarray(labels[name])[voxel] for name in VOXEL_LABEL.names or ()
    )
    is_ground = kind == GROUND if known is None else (kind == GROUND) | (kind == BY_CLASS) & known
    wood_prob[is_ground] = 0
    component = np.where(is_ground, np.int8(Component.GROUND), wood_prob > 0.5)
    component[kind == NO_LABEL] = Component.UNUSABLE
    return component, wood_prob, height


def segment_points(
    xyz: np.ndarray,
    settings: Settings,
    known_ground: np.ndarray | None = None,
    excluded: np.ndarray | None = None,
    progress: Progress = silent,
) -> Segmentation:
    """Label ``xyz`` (N, 3), float64 metres with z up, wherever on the map it lies.

    ``known_ground`` (N,) marks points already classified as ground, and ``excluded`` (N,) noise.
    Excluded points, points without coordinates and strays kilometres away are unusable, and so
    is every point of a cloud too small to have a shape.
    """
    count = len(xyz)
    result = Segmentation(
        np.full(count, Component.UNUSABLE, np.int8),
        np.zeros(count, np.float32),
        np.full(count, np.nan, np.float32),
    )
    usable = usable_rows(xyz, excluded, settings)
    rows = slice(None) if usable.all() else usable
    progress(0, "Finding the ground")
    voxels, voxel = voxelise(xyz[rows])
    if len(voxels) < NEIGHBOURS:
        messages.warn(
            f"Too few points to label: {len(voxels)} at least 2 cm apart, of {NEIGHBOURS} needed."
        )
        return result
    if settings.check_density:
        suitability.check_density(voxels, voxel)

    known = None if known_ground is None else known_ground[rows]
    marks = marks_of(voxel, len(voxels), known)
    labels = label_voxels(voxels, marks, settings, portion(progress, 0.1, 1))
    if (marks & KNOWN).any() and labels["kind"][0] != BY_CLASS:
        messages.warn(CLASS_IGNORED)
    result.component[rows], result.wood_prob[rows], result.height[rows] = label_points(
        labels, voxel, known
    )
    return result
