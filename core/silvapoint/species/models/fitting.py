"""Fit a calibrated classifier to observed patches, by any of the methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import shapely
from scipy.special import log_softmax

from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.patches import typical_side
from silvapoint.species.data.samples import Reading
from silvapoint.species.features.observations import SPARSEST, Observation, Status, descriptor_table
from silvapoint.species.models import novelty as familiarity
from silvapoint.species.models.kernels import (
    MOST_LANDMARKS,
    KernelExperts,
    Standard,
    draw_landmarks,
)
from silvapoint.species.models.methods import METHODS, Recipe
from silvapoint.species.models.model import Classifier, SpeciesModel, raw_scores
from silvapoint.species.models.splits import deal

if TYPE_CHECKING:
    from silvapoint.species.models.networks import Network

_INNER_FOLDS = 4
_IMAGE_SIDES = (32, 224)  # pixels


@dataclass(frozen=True)
class Fit:
    classifier: Classifier
    losses: list[tuple[float, float]]  # of a network, in training and validation, per epoch


def calibrated_sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor that makes the softmax of held-out ``scores`` (N, K) likeliest.

    Targets are softened as Platt's are, so that a few easy samples do not prove certainty.
    """
    if not len(labels):
        return 1.0
    doubt = 1 / (len(labels) + 2)
    targets = np.eye(scores.shape[1])[labels] * (1 - doubt) + doubt / scores.shape[1]
    factors = np.geomspace(0.02, 50, 120)
    return float(max(factors, key=lambda f: (targets * log_softmax(f * scores, axis=1)).sum()))


@dataclass(frozen=True)
class Learner:
    """Observed patches, any of which it can learn from."""

    patches: LabelledPatches
    observations: Sequence[Observation]
    reading: Reading
    recipe: Recipe

    def __getitem__(self, rows: np.ndarray) -> list[Observation]:
        return [self.observations[row] for row in rows]

    def usable(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.array([own.status == Status.OK for own in self[rows]], bool)]

    def _densities(self, rows: np.ndarray) -> np.ndarray:
        """The usual range of returns per square metre."""
        return np.quantile([own.density for own in self[rows]], [0.05, 0.95])

    def _experts(self, z: np.ndarray, blocks: np.ndarray, labels: np.ndarray) -> KernelExperts:
        return KernelExperts.fit(z, blocks, labels, len(self.patches.classes))

    def _inner_folds(self, rows: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        groups = self.patches.groups[rows]
        groups = groups if len(set(groups)) > 1 else rows
        return deal(self.patches.labels[rows], groups, shares[: len(set(groups))], self.recipe.seed)

    def _cross_calibrated(self, rows: np.ndarray, z: np.ndarray, blocks: np.ndarray) -> float:
        labels, fold = self.patches.labels[rows], self._inner_folds(rows, [1] * _INNER_FOLDS)
        held = [fold == k for k in range(1 if len(rows) > MOST_LANDMARKS else fold.max() + 1)]
        scores = [self._experts(z[~out], blocks, labels[~out]).scores(z[out]) for out in held]
        return calibrated_sharpness(np.vstack(scores), np.hstack([labels[out] for out in held]))

    def _network(
        self, rows: np.ndarray, validation: np.ndarray, progress: Progress
    ) -> tuple[Network, list[tuple[float, float]]]:
        import torch

        from silvapoint.species.models import networks

        recipe, pixels = self.recipe, typical_side(self.patches.patches) / self.reading.pixel_size
        side = int(np.clip(32 * round(pixels / 32), *_IMAGE_SIDES))
        torch.manual_seed(recipe.seed)
        network = networks.Network.new(
            METHODS[recipe.method], len(self.patches.classes), side, recipe.device
        )
        training, held_out = (
            (
                [own.network_input for own in self[part] if own.network_input],
                self.patches.labels[part],
            )
            for part in (np.resize(rows, max(len(rows), 2)), validation)  # batch norm needs two
        )
        return network, networks.train_network(network, training, held_out, recipe, progress)

    def fit(self, rows: np.ndarray, validation: np.ndarray | None, progress: Progress) -> Fit:
        """Learn from ``rows``. Without ``validation`` rows, groups among them take that part."""
        rows, labels = self.usable(rows), self.patches.labels
        validation = self.usable(rows[:0] if validation is None else validation)
        if len(rows) < 2:
            raise SilvapointError("Too few labelled patches have data to train and test a model.")
        table, blocks = descriptor_table(self[rows])
        standard, known = Standard.of(table), draw_landmarks(labels[rows])
        usual = familiarity.Familiarity.fit(
            standard(table[known], familiarity.LIMIT), blocks, self.patches.groups[rows[known]]
        )
        sparsest = float(np.fmax(self._densities(rows)[0] / 3, SPARSEST))

        scorer: KernelExperts | Network
        if METHODS[self.recipe.method].network:
            if not len(validation):
                held = self._inner_folds(rows, [0.85, 0.15]) == 1
                rows, validation = rows[~held], rows[held]
            scorer, losses = self._network(rows, validation, progress)
        else:
            progress(0, "Fitting")
            scorer, losses = self._experts(standard(table), blocks, labels[rows]), []
        if len(validation):
            z = standard(descriptor_table(self[validation])[0])
            sharpness = calibrated_sharpness(
                raw_scores(scorer, z, self[validation]), labels[validation]
            )
        else:
            sharpness = self._cross_calibrated(rows, standard(table), blocks)
        seen = np.bincount(labels[rows], minlength=len(self.patches.classes)) > 0
        return Fit(Classifier(standard, usual, scorer, sharpness, seen, sparsest), losses)

    def model(self, fit: Fit, rows: np.ndarray) -> SpeciesModel:
        """``fit`` of ``rows``, with what is needed to read new patches in the same way."""
        rows, reading = self.usable(rows), self.reading
        patches, labels = self.patches.patches[rows], self.patches.labels[rows]
        if reading.lidar:
            reading = replace(reading, densest=float(self._densities(rows)[1]))
        sides = np.sqrt(shapely.area(patches))
        provenance = {
            "silvapoint": VERSION,
            "seed": self.recipe.seed,
            "patches": np.bincount(labels, minlength=len(self.patches.classes)).tolist(),
            "losses": fit.losses,
        }
        return SpeciesModel(
            self.recipe.method,
            self.patches.classes,
            reading,
            typical_side(patches),
            (float(sides.min()), float(sides.max())),
            fit.classifier,
            self.patches.fingerprints,
            provenance,
        )
