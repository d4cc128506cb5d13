"""Train a species model on a survey, and test it on groups that it has not seen."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.progress import Progress, portion
from silvapoint.species.accuracy import Accuracy, accuracy_of
from silvapoint.species.data.labelled import LabelledPatches
from silvapoint.species.data.patches import typical_side
from silvapoint.species.data.samples import Reading, Sample
from silvapoint.species.data.survey import Survey
from silvapoint.species.features.network_inputs import NetworkInput, network_input
from silvapoint.species.features.observations import SPARSEST, Observation, Status, observe
from silvapoint.species.models.fitting import Fit, Learner
from silvapoint.species.models.methods import METHODS, Method
from silvapoint.species.models.model import Prediction, SpeciesModel
from silvapoint.species.models.splits import SPLITS, deal, within_cap

CROWN_SIZED = 12.0  # metres; smaller patches are seen with their surroundings
MOST_PIXELS = 256  # across a typical patch


def reading_for(
    name: str, lidar: bool, bands: list[str], pixel_size: float, side: float
) -> Reading:
    """How the method ``name`` reads patches of ``side`` metres from the sources at hand."""
    method = METHODS[name]
    for source, wanted, given in (
        ("lidar", method.lidar, lidar),
        ("imagery", method.imagery, bands),
    ):
        if wanted and not given:
            raise SilvapointError(f"The method '{name}' needs '{source}'.")
    return Reading(
        lidar and method.lidar is not False,
        bands if method.imagery is not False else [],
        max(pixel_size, float(f"{side / MOST_PIXELS:.2g}")),
        most_returns=160_000 if method.network else 40_000,
        surroundings=side < CROWN_SIZED,
    )


def survey_reading(name: str, survey: Survey, patches: np.ndarray) -> Reading:
    imagery = survey.imagery
    bands, pixel_size = (imagery.bands, imagery.pixel_size) if imagery else ([], 0.2)
    return reading_for(name, bool(survey.lidar), bands, pixel_size, typical_side(patches))


def _unspool(path: Path) -> NetworkInput:
    with np.load(path) as arrays:
        return NetworkInput(**arrays)


@contextmanager
def observed(
    survey: Survey, patches: np.ndarray, reading: Reading, method: Method, progress: Progress
) -> Iterator[list[Observation]]:
    """Every patch's observation. The inputs of networks wait on disk while the block runs."""
    with TemporaryDirectory(prefix="silvapoint-") as folder:
        numbers = count()

        def keep(sample: Sample) -> Observation:
            observation = observe(sample, reading, drawn=True)
            if not (method.network and observation.status == Status.OK):
                return observation
            path = Path(folder, f"{next(numbers)}.npz")
            np.savez(path, **vars(network_input(sample, method)))
            return replace(observation, network_input=partial(_unspool, path))

        found = dict(survey.map(keep, patches, reading, progress))
        yield [found[row] for row in range(len(patches))]


def _require_two_species(learner: Learner) -> None:
    usable = learner.usable(np.arange(len(learner.observations)))
    if len(set(learner.patches.labels[usable])) < 2:
        reasons = Counter(own.reason for own in learner.observations if own.reason)
        cause = ", ".join(f"{reason} ({number:,})" for reason, number in reasons.most_common())
        if reasons.most_common(1)[0][0] == "lidar too sparse":
            density = np.median([own.density for own in learner.observations])
            cause += f". It has {density:.2g} returns per m², and {SPARSEST:g} are needed"
        raise SilvapointError(f"Fewer than two species have usable patches. The rest: {cause}.")


def describe_model(model: SpeciesModel) -> str:
    reading, sources = model.reading, []
    if reading.lidar:
        sources.append(f"lidar of {model.classifier.sparsest:.3g} returns per m² or more")
    if reading.bands:
        sources.append(f"{reading.pixel_size:g} m imagery ({', '.join(reading.bands)})")
    return (
        f"This {model.method} model maps {model.patch_size:g} m patches from "
        + " and ".join(sources)
        + "."
    )


@dataclass(frozen=True)
class Trained:
    model: SpeciesModel
    accuracy: Accuracy


def held_out_accuracy(
    learner: Learner, trials: list[tuple[np.ndarray, np.ndarray, Fit]], method: str
) -> Accuracy:
    """Pool ``trials`` of training rows, test rows and the fit to the former."""
    patches = learner.patches
    predicted = Prediction.blank(len(patches.labels), len(patches.classes), Status.EMPTY, "")
    majority = np.full(len(patches.labels), -1)
    for training, test, fit in trials:
        predicted[test] = fit.classifier.predict(learner[test])
        majority[test] = np.bincount(patches.labels[training]).argmax()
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


def _folds(patches: LabelledPatches, wanted: int, seed: int) -> np.ndarray:
    groups = len(set(patches.groups if patches.folds is None else patches.folds))
    if groups < (3 if wanted == 1 and patches.folds is None else 2):
        raise SilvapointError(
            f"The labelled patches form only {groups} group or fold, which leaves nothing "
            "independent to test on. Label more places, or choose another group or fold field."
        )
    if patches.folds is not None:
        return patches.folds
    shares = list(SPLITS.values()) if wanted == 1 else [1.0] * min(wanted, groups)
    return deal(patches.labels, patches.groups, shares, seed)


def train_and_test(learner: Learner, folds: int, cap: int, progress: Progress) -> Trained:
    """Cross-validate and then fit to everything; or, for one fold, split 70/15/15 and fit once."""
    _require_two_species(learner)
    patches, seed = learner.patches, learner.recipe.seed
    fold, kept = _folds(patches, folds, seed), within_cap(patches.owners, cap, seed)
    groups = len(set(patches.groups))
    if folds == 1 and patches.folds is None:
        training, validation = (np.flatnonzero(kept & (fold == part)) for part in (0, 1))
        fit = learner.fit(training, validation, progress)
        method = f"Tested on 15% of the patches; {groups:,} groups were split 70/15/15."
        trials = [(training, np.flatnonzero(fold == 2), fit)]
        return Trained(learner.model(fit, training), held_out_accuracy(learner, trials, method))

    numbers, trials = np.unique(fold), []
    share = 1 / (len(numbers) + 1)
    for done, number in enumerate(numbers):
        training = np.flatnonzero(kept & (fold != number))
        own = portion(progress, done * share, (done + 1) * share, f"Fold {done + 1}: ")
        trials.append((training, np.flatnonzero(fold == number), learner.fit(training, None, own)))
    method = f"Cross-validated in {len(numbers)} folds of {groups:,} groups, and pooled."
    accuracy = held_out_accuracy(learner, trials, method)
    final = learner.fit(
        np.flatnonzero(kept), None, portion(progress, 1 - share, 1, "Final model: ")
    )
    return Trained(learner.model(final, np.flatnonzero(kept)), accuracy)
