"""Label every point of a scan as leaf, wood or ground."""

from dataclasses import dataclass, field

import numpy as np

from silvapoint.labels import Component
from silvapoint.progress import Progress, portion, silent
from silvapoint.terrain import Ground, classified_ground, find_ground
from silvapoint.woodleaf import refinement, suitability
from silvapoint.woodleaf.prediction import Predictor, wood_probability
from silvapoint_models.pyramid import NEIGHBOURS
from silvapoint_models.voxels import Voxels, voxelise


@dataclass(frozen=True)
class Segmentation:
    """Labels for N points, in their order.

    Attributes
    ----------
    component
        (N,) int8: 0 leaf, 1 wood, 2 ground, -1 unusable.
    wood_prob
        (N,) float32 from 0 to 1. Ground and unusable points have 0.
    height
        (N,) float32 metres above the ground; NaN for unusable points, or if there is no ground.
    notes
        What a user should know about this cloud, in sentences.
    """

    component: np.ndarray
    wood_prob: np.ndarray
    height: np.ndarray
    notes: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        """Points per component, by name."""
        return {kind.name.lower(): int((self.component == kind).sum()) for kind in Component}

    def __str__(self) -> str:
        total = len(self.component)
        shares = ", ".join(f"{n / total:.1%} {name}" for name, n in self.counts().items() if n)
        return " ".join([f"{total:,} points{': ' if shares else ''}{shares}.", *self.notes])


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


def _ground(
    voxels: Voxels,
    voxel: np.ndarray,
    known: np.ndarray | None,
    settings: Settings,
    notes: list[str],
) -> tuple[Ground | None, np.ndarray]:
    """The ground among the voxels, and which points (N,) are ground."""
    if known is not None and known.any():
        marked = np.zeros(len(voxels), bool)
        marked[voxel[known]] = True
        if ground := classified_ground(voxels.xyz, marked):
            return ground, known
        notes.append("Class 2 does not form a ground surface here, and was ignored.")
    ground = find_ground(voxels.xyz) if settings.find_ground else None
    return ground, ground.is_ground[voxel] if ground else np.zeros(len(voxel), bool)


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
        result.notes.append(
            f"Too few points to label: {len(voxels)} at least 2 cm apart, of {NEIGHBOURS} needed."
        )
        return result
    if settings.check_density:
        suitability.check_density(voxels, voxel)

    known = None if known_ground is None else known_ground[rows]
    ground, is_ground = _ground(voxels, voxel, known, settings, result.notes)
    plant = np.zeros(len(voxels), bool)
    plant[voxel[~is_ground]] = True
    probability = np.zeros(len(voxels), np.float32)
    if settings.predictor is None:
        probability[:] = 1
    elif plant.any():
        plants = voxels if plant.all() else voxels[plant]
        found = wood_probability(plants, settings.predictor, portion(progress, 0.1, 1))
        probability[plant] = refinement.refined(plants.xyz, found, settings.refinement)

    wood_prob = np.where(is_ground, np.float32(0), probability[voxel])
    result.wood_prob[rows] = wood_prob
    result.component[rows] = np.where(is_ground, np.int8(Component.GROUND), wood_prob > 0.5)
    if ground:
        result.height[rows] = ground.height[voxel]
    return result
