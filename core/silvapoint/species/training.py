"""Train a species model on a survey, and test it on groups that it has not seen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.jobs.device import choose_device
from silvapoint.progress import Progress, portion
from silvapoint.reports.tables import TextTable
from silvapoint.species.accuracy import SpeciesAccuracy, accuracy_of
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.patches import typical_side
from silvapoint.species.data.samples import PatchSample, ReadSettings
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.features.network_inputs import NetworkInput, network_input
from silvapoint.species.features.observations import (
    MIN_DENSITY,
    PatchObservation,
    PatchStatus,
    observe,
)
from silvapoint.species.models.fitting import FittedClassifier, SpeciesTrainer
from silvapoint.species.models.methods import METHODS, SpeciesMethod
from silvapoint.species.models.model import SpeciesModel, SpeciesPrediction
from silvapoint.species.models.model_file import save_species_model
from silvapoint.species.models.splits import SPLITS, stratified_group_split, within_cap
from silvapoint.species.options import FitOptions
from silvapoint.species.report import write_report

CROWN_SIZED = 12.0  # metres; smaller patches are described together with their surroundings
MAX_PIXELS_ACROSS = 256  # a typical patch; finer imagery is resampled
DEFAULT_PIXEL_SIZE = 0.2  # metres, as in PureForest; stands in where there is no imagery
# Per patch. Networks get more, because they go on to thin them to one per voxel.
MAX_RETURNS_FOR_DESCRIPTORS, MAX_RETURNS_FOR_NETWORKS = 40_000, 160_000


def resolve_options(options: FitOptions) -> FitOptions:
    """``options`` with the actual device. Missing ImageNet weights fail now, before the work."""
    method = METHODS[options.method]
    if method.images:
        from silvapoint.species.models.imagenet import imagenet_weights

        imagenet_weights(options.imagenet)
    return replace(options, device=choose_device(options.device if method.network else "cpu"))


def read_settings_for(
    name: str, lidar: bool, bands: list[str], pixel_size: float, side: float
) -> ReadSettings:
    """How the method ``name`` reads patches of ``side`` metres from the sources at hand."""
    method = METHODS[name]
    for source, wanted, given in (
        ("lidar", method.lidar, lidar),
        ("imagery", method.imagery, bands),
    ):
        if wanted and not given:
            raise SilvapointError(f"The method '{name}' needs '{source}'.")
    return ReadSettings(
        lidar=lidar and method.lidar is not False,
        bands=bands if method.imagery is not False else [],
        pixel_size=max(pixel_size, float(f"{side / MAX_PIXELS_ACROSS:.2g}")),
        max_returns=MAX_RETURNS_FOR_NETWORKS if method.network else MAX_RETURNS_FOR_DESCRIPTORS,
        surroundings=side < CROWN_SIZED,
    )


def survey_read_settings(name: str, survey: AirborneSurvey, patches: np.ndarray) -> ReadSettings:
    imagery = survey.imagery
    bands, pixel_size = (imagery.bands, imagery.pixel_size) if imagery else ([], DEFAULT_PIXEL_SIZE)
    return read_settings_for(name, bool(survey.lidar), bands, pixel_size, typical_side(patches))


def _load_network_input(path: Path) -> NetworkInput:
    with np.load(path) as arrays:
        return NetworkInput(**arrays)


@contextmanager
def observed(
    survey: AirborneSurvey,
    patches: np.ndarray,
    read_settings: ReadSettings,
    method: SpeciesMethod,
    progress: Progress,
) -> Iterator[list[PatchObservation]]:
    """Every patch's observation. Network inputs are kept in temporary files meanwhile."""
    with TemporaryDirectory(prefix="silvapoint-") as folder:
        file_numbers = count()

        def observe_and_store(sample: PatchSample) -> PatchObservation:
            observation = observe(sample, read_settings, user_drawn=True)
            if not (method.network and observation.status == PatchStatus.OK):
                return observation
            path = Path(folder, f"{next(file_numbers)}.npz")
            np.savez(path, **vars(network_input(sample, method)))
            return replace(observation, network_input=partial(_load_network_input, path))

        by_row = dict(survey.map(observe_and_store, patches, read_settings, progress))
        yield [by_row[row] for row in range(len(patches))]


def _require_two_species(trainer: SpeciesTrainer) -> None:
    usable = trainer.usable(np.arange(len(trainer.observations)))
    if len(set(trainer.patches.labels[usable])) < 2:
        reasons = Counter(
            observation.reason for observation in trainer.observations if observation.reason
        )
        cause = ", ".join(f"{reason} ({number:,})" for reason, number in reasons.most_common())
        if reasons.most_common(1)[0][0] == "lidar too sparse":
            density = np.median([observation.density for observation in trainer.observations])
            cause += f". It has {density:.2g} returns per m², and {MIN_DENSITY:g} are needed"
        raise SilvapointError(f"Fewer than two species have usable patches. The rest: {cause}.")


def describe_model(model: SpeciesModel) -> str:
    read_settings, sources = model.read_settings, []
    if read_settings.lidar:
        sources.append(f"lidar of {model.classifier.min_density:.3g} returns per m² or more")
    if read_settings.bands:
        sources.append(f"{read_settings.pixel_size:g} m imagery ({', '.join(read_settings.bands)})")
    return (
        f"This {model.method} model maps {model.patch_size:g} m patches from "
        + " and ".join(sources)
        + "."
    )


@dataclass(frozen=True)
class EvaluatedModel:
    model: SpeciesModel
    accuracy: SpeciesAccuracy

    def save(self, paths: Sequence[Path], extra_tables: Sequence[TextTable] = ()) -> None:
        """``paths`` are those of the model, of its report and of the report's figures."""
        model_path, *report_paths = paths
        save_species_model(model_path, self.model)
        write_report(report_paths, self.accuracy, extra_tables)


@dataclass(frozen=True)
class FittedFold:
    """A classifier, with the rows of the patches that it was fitted to and is tested on."""

    training: np.ndarray
    test: np.ndarray
    fit: FittedClassifier


def held_out_accuracy(
    trainer: SpeciesTrainer, folds: list[FittedFold], method: str
) -> SpeciesAccuracy:
    """The accuracy over the test patches of all ``folds``. ``method`` says how they were made."""
    patches = trainer.patches
    predicted = SpeciesPrediction.blank(
        len(patches.labels), len(patches.classes), PatchStatus.EMPTY, ""
    )
    majority = np.full(len(patches.labels), -1)
    for fold in folds:
        predicted[fold.test] = fold.fit.classifier.predict(trainer.observations_at(fold.test))
        majority[fold.test] = np.bincount(patches.labels[fold.training]).argmax()
    tested = majority >= 0
    return accuracy_of(
        patches.classes,
        patches.labels[tested],
        predicted.best[tested],
        predicted.probabilities.max(axis=1)[tested],
        predicted.reason[tested],
        patches.groups[tested],
        majority[tested],
        method,
    )


def _assign_folds(patches: LabelledPatches, wanted: int, seed: int) -> np.ndarray:
    """Each patch's fold (N,). If one fold is ``wanted``, its index in ``SPLITS`` instead."""
    groups = len(set(patches.groups if patches.folds is None else patches.folds))
    single_split = wanted == 1 and patches.folds is None
    if groups < (len(SPLITS) if single_split else 2):
        raise SilvapointError(
            f"The labelled patches form only {groups} group or fold, which leaves nothing "
            "independent to test on. Label more places, or choose another group or fold field."
        )
    if patches.folds is not None:
        return patches.folds
    shares = list(SPLITS.values()) if single_split else [1.0] * min(wanted, groups)
    return stratified_group_split(patches.labels, patches.groups, shares, seed)


def _train_once(
    trainer: SpeciesTrainer, split: np.ndarray, kept: np.ndarray, progress: Progress
) -> EvaluatedModel:
    training, validation = (np.flatnonzero(kept & (split == part)) for part in (0, 1))
    fit = trainer.fit(training, validation, progress)
    groups = len(set(trainer.patches.groups))
    method = f"Tested on 15% of the patches; {groups:,} groups were split 70/15/15."
    fold = FittedFold(training, np.flatnonzero(split == 2), fit)
    return EvaluatedModel(trainer.model(fit, training), held_out_accuracy(trainer, [fold], method))


def _cross_validate(
    trainer: SpeciesTrainer, fold_of: np.ndarray, kept: np.ndarray, progress: Progress
) -> EvaluatedModel:
    numbers, folds = np.unique(fold_of), []
    share = 1 / (len(numbers) + 1)  # of the progress bar, per fit
    for done, number in enumerate(numbers):
        training = np.flatnonzero(kept & (fold_of != number))
        fold_progress = portion(progress, done * share, (done + 1) * share, f"Fold {done + 1}: ")
        fit = trainer.fit(training, None, fold_progress)
        folds.append(FittedFold(training, np.flatnonzero(fold_of == number), fit))
    groups = len(set(trainer.patches.groups))
    method = f"Cross-validated in {len(numbers)} folds of {groups:,} groups, and pooled."
    accuracy = held_out_accuracy(trainer, folds, method)
    rows = np.flatnonzero(kept)
    final = trainer.fit(rows, None, portion(progress, 1 - share, 1, "Final model: "))
    return EvaluatedModel(trainer.model(final, rows), accuracy)


def train_and_test(
    trainer: SpeciesTrainer, folds: int, cap: int, progress: Progress
) -> EvaluatedModel:
    """Cross-validate and then fit to everything; or, for one fold, split 70/15/15 and fit once."""
    _require_two_species(trainer)
    patches, seed = trainer.patches, trainer.options.seed
    fold_of = _assign_folds(patches, folds, seed)
    kept = within_cap(patches.polygon_ids, cap, seed)
    if folds == 1 and patches.folds is None:
        return _train_once(trainer, fold_of, kept, progress)
    return _cross_validate(trainer, fold_of, kept, progress)
