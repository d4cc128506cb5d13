"""A trained species model, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from silvapoint.species.data.samples import ReadSettings
from silvapoint.species.features.observations import PatchObservation, PatchStatus, descriptor_table
from silvapoint.species.models.kernels import KernelRidgeEnsemble, Standardiser
from silvapoint.species.models.novelty import NOVELTY_Z_LIMIT, SOURCES, NoveltyDetector

if TYPE_CHECKING:
    from silvapoint.species.models.networks import NetworkScorer


@dataclass(frozen=True)
class SpeciesPrediction:
    """For N patches. Probabilities (N, K) are NaN unless the status is ok."""

    probabilities: np.ndarray
    status: np.ndarray
    reason: np.ndarray

    @staticmethod
    def blank(count: int, classes: int, status: PatchStatus, reason: str) -> SpeciesPrediction:
        texts = (np.array([str(text)], object).repeat(count) for text in (status, reason))
        return SpeciesPrediction(np.full((count, classes), np.nan, np.float32), *texts)

    def __setitem__(self, rows: Any, part: SpeciesPrediction) -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(part, name)

    @property
    def best(self) -> np.ndarray:
        """The likeliest class (N,), or -1."""
        return np.where(self.status == PatchStatus.OK, self.probabilities.argmax(axis=1), -1)


@dataclass(frozen=True)
class SpeciesClassifier:
    """Gives each observed patch calibrated class probabilities, or a reason why it has none."""

    standardise: Standardiser
    novelty: NoveltyDetector
    scorer: KernelRidgeEnsemble | NetworkScorer
    inverse_temperature: float  # multiplies the scores before the softmax
    trained_classes: np.ndarray  # (K,) whether the class had samples
    min_density: float  # returns per square metre

    def predict(self, observations: Sequence[PatchObservation]) -> SpeciesPrediction:
        classes = len(self.trained_classes)
        result = SpeciesPrediction.blank(len(observations), classes, PatchStatus.OK, "")
        for row, observation in enumerate(observations):
            status, reason = observation.status, observation.reason
            if status == PatchStatus.OK and observation.density < self.min_density:
                status, reason = PatchStatus.EMPTY, "lidar too sparse"
            result.status[row], result.reason[row] = str(status), reason
        rows = np.flatnonzero(result.status == PatchStatus.OK)
        if not len(rows):
            return result

        table = descriptor_table([observations[row] for row in rows.tolist()])[0]
        novel_by_source = self.novelty.is_novel(self.standardise(table, NOVELTY_Z_LIMIT))
        for source, novel in zip(SOURCES, novel_by_source, strict=True):
            result.status[rows[novel]] = str(PatchStatus.UNLIKE)
            result.reason[rows[novel]] = f"{source} unlike the training patches"
        accepted = ~novel_by_source.any(axis=0)
        if accepted.any():
            patches = [observations[row] for row in rows[accepted]]
            scores = raw_scores(self.scorer, self.standardise(table[accepted]), patches)
            logits = np.where(self.trained_classes, self.inverse_temperature * scores, -np.inf)
            result.probabilities[rows[accepted]] = softmax(logits, axis=1)
        return result


def raw_scores(
    scorer: KernelRidgeEnsemble | NetworkScorer,
    z: np.ndarray,
    observations: Sequence[PatchObservation],
) -> np.ndarray:
    if isinstance(scorer, KernelRidgeEnsemble):
        return scorer.scores(z)
    return scorer.scores([patch.network_input for patch in observations if patch.network_input])


@dataclass(frozen=True)
class SpeciesModel:
    """A classifier, with all that is needed to read new patches as its training patches were."""

    method: str
    classes: list[str]
    read_settings: ReadSettings
    patch_size: float  # metres; the side of a typical training patch, and so of the map's grid
    patch_range: tuple[float, float]  # the same for the smallest and the largest
    classifier: SpeciesClassifier
    fingerprints: np.ndarray  # of the training polygons
    provenance: dict[str, Any]
