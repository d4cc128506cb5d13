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
from silvapoint.species.data.samples import ReadSettings
from silvapoint.species.features.observations import (
    MIN_DENSITY,
    PatchObservation,
    PatchStatus,
    descriptor_table,
)
from silvapoint.species.models.kernels import (
    MAX_LANDMARKS,
    KernelRidgeEnsemble,
    Standardiser,
    draw_landmarks,
)
from silvapoint.species.models.methods import METHODS
from silvapoint.species.models.model import SpeciesClassifier, SpeciesModel, raw_scores
from silvapoint.species.models.novelty import NOVELTY_Z_LIMIT, NoveltyDetector
from silvapoint.species.models.splits import stratified_group_split
from silvapoint.species.options import FitOptions

if TYPE_CHECKING:
    from silvapoint.species.models.networks import Loader, NetworkScorer

_INNER_FOLDS = 4  # for calibration, where there are no validation patches
_VALIDATION_SPLIT = (0.85, 0.15)  # of a network's patches, in the same case
_IMAGE_SIDES = (32, 224)  # pixels; the least and the most
_RESNET_STRIDE = 32  # pixels; image sides are multiples of it
_INVERSE_TEMPERATURES = np.geomspace(0.02, 50, 120)  # the candidates
_USUAL_DENSITY = (0.05, 0.95)  # quantiles of the training patches' returns per square metre
_MAX_DENSITY_DROP = 3  # a model accepts lidar this many times sparser than the usual range


@dataclass(frozen=True)
class FittedClassifier:
    classifier: SpeciesClassifier
    losses: list[tuple[float, float]]  # of a network, in training and validation, per epoch


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Temperature scaling: the factor that makes the softmax of held-out ``scores`` likeliest.

    ``scores`` are (N, K). Targets are smoothed as Platt's are, so that a few easy samples do not
    prove certainty.
    """
    if not len(labels):
        return 1.0
    classes, smoothing = scores.shape[1], 1 / (len(labels) + 2)
    targets = np.eye(classes)[labels] * (1 - smoothing) + smoothing / classes

    def log_likelihood(factor: float) -> float:
        return (targets * log_softmax(factor * scores, axis=1)).sum()

    return float(max(_INVERSE_TEMPERATURES, key=log_likelihood))


@dataclass(frozen=True)
class SpeciesTrainer:
    """Fits classifiers to subsets of the labelled patches, which are given as their rows."""

    patches: LabelledPatches
    observations: Sequence[PatchObservation]
    read_settings: ReadSettings
    options: FitOptions

    def observations_at(self, rows: np.ndarray) -> list[PatchObservation]:
        return [self.observations[row] for row in rows]

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """Those of ``rows`` whose patches have enough data and canopy."""
        is_ok = [patch.status == PatchStatus.OK for patch in self.observations_at(rows)]
        return rows[np.array(is_ok, bool)]

    def _density_range(self, rows: np.ndarray) -> np.ndarray:
        """The usual range of returns per square metre."""
        return np.quantile(
            [observation.density for observation in self.observations_at(rows)], _USUAL_DENSITY
        )

    def _fit_ensemble(
        self, z: np.ndarray, blocks: np.ndarray, labels: np.ndarray
    ) -> KernelRidgeEnsemble:
        return KernelRidgeEnsemble.fit(z, blocks, labels, len(self.patches.classes))

    def _inner_folds(self, rows: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        groups = self.patches.groups[rows]
        groups = groups if len(set(groups)) > 1 else rows
        return stratified_group_split(
            self.patches.labels[rows], groups, shares[: len(set(groups))], self.options.seed
        )

    def _calibrate_by_folds(self, rows: np.ndarray, z: np.ndarray, blocks: np.ndarray) -> float:
        """The inverse temperature, from inner folds. For a large set, one of them is enough."""
        labels, fold = self.patches.labels[rows], self._inner_folds(rows, [1] * _INNER_FOLDS)
        folds_used = 1 if len(rows) > MAX_LANDMARKS else fold.max() + 1
        held_out = [fold == number for number in range(folds_used)]
        scores = [
            self._fit_ensemble(z[~test], blocks, labels[~test]).scores(z[test]) for test in held_out
        ]
        return fit_inverse_temperature(
            np.vstack(scores), np.hstack([labels[test] for test in held_out])
        )

    def _examples(self, rows: np.ndarray) -> tuple[list[Loader], np.ndarray]:
        """The network inputs and the labels of ``rows``."""
        patches = self.observations_at(rows)
        loaders = [patch.network_input for patch in patches if patch.network_input]
        return loaders, self.patches.labels[rows]

    def _fit_network(
        self, rows: np.ndarray, validation: np.ndarray, progress: Progress
    ) -> tuple[NetworkScorer, list[tuple[float, float]]]:
        import torch

        from silvapoint.species.models import networks

        options = self.options
        pixels = typical_side(self.patches.patches) / self.read_settings.pixel_size
        side = int(np.clip(_RESNET_STRIDE * round(pixels / _RESNET_STRIDE), *_IMAGE_SIDES))
        torch.manual_seed(options.seed)
        network = networks.NetworkScorer.new(
            METHODS[options.method], len(self.patches.classes), side, options.device
        )
        training = self._examples(np.resize(rows, max(len(rows), 2)))  # batch norm needs two
        held_out = self._examples(validation)
        return network, networks.train_network(network, training, held_out, options, progress)

    def fit(
        self, rows: np.ndarray, validation: np.ndarray | None, progress: Progress
    ) -> FittedClassifier:
        """Learn from ``rows``. Without ``validation`` rows, some of their groups are held out."""
        rows, labels = self.usable(rows), self.patches.labels
        validation = self.usable(rows[:0] if validation is None else validation)
        if len(rows) < 2:
            raise SilvapointError("Too few labelled patches have data to train and test a model.")
        table, blocks = descriptor_table(self.observations_at(rows))
        standardise, landmarks = Standardiser.of(table), draw_landmarks(labels[rows])
        novelty = NoveltyDetector.fit(
            standardise(table[landmarks], NOVELTY_Z_LIMIT),
            blocks,
            self.patches.groups[rows[landmarks]],
        )
        min_density = float(np.fmax(self._density_range(rows)[0] / _MAX_DENSITY_DROP, MIN_DENSITY))

        scorer: KernelRidgeEnsemble | NetworkScorer
        if METHODS[self.options.method].network:
            if not len(validation):
                held_out = self._inner_folds(rows, _VALIDATION_SPLIT) == 1
                rows, validation = rows[~held_out], rows[held_out]
            scorer, losses = self._fit_network(rows, validation, progress)
        else:
            progress(0, "Fitting")
            scorer, losses = self._fit_ensemble(standardise(table), blocks, labels[rows]), []
        if len(validation):
            z = standardise(descriptor_table(self.observations_at(validation))[0])
            inverse_temperature = fit_inverse_temperature(
                raw_scores(scorer, z, self.observations_at(validation)), labels[validation]
            )
        else:
            inverse_temperature = self._calibrate_by_folds(rows, standardise(table), blocks)
        trained_classes = np.bincount(labels[rows], minlength=len(self.patches.classes)) > 0
        return FittedClassifier(
            SpeciesClassifier(
                standardise, novelty, scorer, inverse_temperature, trained_classes, min_density
            ),
            losses,
        )

    def model(self, fit: FittedClassifier, rows: np.ndarray) -> SpeciesModel:
        """``fit`` of ``rows``, with what is needed to read new patches in the same way."""
        rows, read_settings = self.usable(rows), self.read_settings
        patches, labels = self.patches.patches[rows], self.patches.labels[rows]
        if read_settings.lidar:
            read_settings = replace(read_settings, max_density=float(self._density_range(rows)[1]))
        sides = np.sqrt(shapely.area(patches))
        provenance = {
            "silvapoint": VERSION,
            "seed": self.options.seed,
            "patches": np.bincount(labels, minlength=len(self.patches.classes)).tolist(),
            "losses": fit.losses,
        }
        return SpeciesModel(
            self.options.method,
            self.patches.classes,
            read_settings,
            typical_side(patches),
            (float(sides.min()), float(sides.max())),
            fit.classifier,
            self.patches.fingerprints,
            provenance,
        )
