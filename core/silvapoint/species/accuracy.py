"""Score species labels. A patch without a species is an error in every figure."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from silvapoint.evaluation.metrics import confusion_matrix, score

if TYPE_CHECKING:
    import pandas as pd

MIN_GROUPS = 5  # with fewer independent groups, a score is called unreliable
BOOTSTRAP_DRAWS = 1000
CONFIDENCE_STEPS = np.array([0, 0.4, 0.6, 0.8, 0.9, 1])  # the edges of the calibration bins


@dataclass(frozen=True)
class OverallSpeciesScores:
    """Shares from 0 to 1. Weighted figures count each class by its patches."""

    patches: int
    overall_accuracy: float
    macro_f1: float
    miou: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    coverage: float


@dataclass(frozen=True)
class SpeciesScores:
    """The scores of one class, from 0 to 1; None where there is nothing to divide by."""

    patches: int
    groups: int
    iou: float | None
    f1: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class ConfidenceBand:
    """The patches whose confidence lies from ``lowest`` to ``highest``, and the share right."""

    lowest: float
    highest: float
    patches: int
    mean_confidence: float
    accuracy: float


@dataclass(frozen=True)
class SpeciesAccuracy:
    """How well species were predicted. The fields are also the keys of the JSON report.

    Attributes
    ----------
    method : str
        How the test was made, in a sentence.
    overall : OverallSpeciesScores
        The scores over all classes.
    accuracy_interval : tuple of float
        The 95% interval of the overall accuracy, from a bootstrap of the groups.
    beside : dict of str to OverallSpeciesScores
        Scores to compare with, such as those of always predicting the majority class.
    classes : dict of str to SpeciesScores
        The scores of each class.
    confusion : list of list of int
        Patches, with a row per true class, and a last column for those without a species.
    calibration : list of ConfidenceBand
        Stated confidence against actual accuracy.
    without_species : dict of str to int
        The patches that got no species, by reason.
    warnings : list of str
        Reasons not to rely on the scores.
    class_table, confusion_table : DataFrame
        ``classes`` and ``confusion``, indexed by the true class.
    """

    method: str
    overall: OverallSpeciesScores
    accuracy_interval: tuple[float, float]
    beside: dict[str, OverallSpeciesScores]
    classes: dict[str, SpeciesScores]
    confusion: list[list[int]]
    calibration: list[ConfidenceBand]
    without_species: dict[str, int]
    warnings: list[str]

    @property
    def class_table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.classes.values()), index=list(self.classes))

    @property
    def confusion_table(self) -> pd.DataFrame:
        import pandas as pd

        names = list(self.classes)
        return pd.DataFrame(self.confusion, index=names, columns=[*names, "No species"])


def overall_scores(
    classes: list[str], truth: np.ndarray, predicted: np.ndarray
) -> OverallSpeciesScores:
    """``truth`` and ``predicted`` (N,) index ``classes``; a prediction of -1 is none."""
    scores = score(confusion_matrix(truth, predicted, len(classes)), classes)
    present = [species for species in scores.classes.values() if species.points]
    weights = [species.points for species in present]
    figures = [
        [species.precision or 0, species.recall or 0, species.f1 or 0] for species in present
    ]
    precision, recall, f1 = np.average(figures, axis=0, weights=weights).tolist()
    return OverallSpeciesScores(
        patches=len(truth),
        overall_accuracy=scores.overall_accuracy or 0,
        macro_f1=float(np.mean(figures, axis=0)[2]),
        miou=scores.miou or 0,
        weighted_precision=precision,
        weighted_recall=recall,
        weighted_f1=f1,
        coverage=float((predicted >= 0).mean()),
    )


def _bootstrap_interval(correct: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the accuracy. Whole groups are resampled, as their patches are alike."""
    group_index = np.unique(groups, return_inverse=True)[1]
    hits, sizes = np.bincount(group_index, correct), np.bincount(group_index)
    if len(sizes) < MIN_GROUPS:
        return 0.0, 1.0
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(BOOTSTRAP_DRAWS))
    accuracies = [hits[draw].sum() / sizes[draw].sum() for draw in draws]
    low, high = np.quantile(accuracies, [0.025, 0.975])
    return float(low), float(high)


def _calibration(confidence: np.ndarray, correct: np.ndarray) -> list[ConfidenceBand]:
    band = np.digitize(confidence, CONFIDENCE_STEPS[1:-1])
    return [
        ConfidenceBand(
            float(CONFIDENCE_STEPS[k]),
            float(CONFIDENCE_STEPS[k + 1]),
            int((band == k).sum()),
            float(confidence[band == k].mean()),
            float(correct[band == k].mean()),
        )
        for k in np.unique(band)
    ]


def accuracy_of(
    classes: list[str],
    truth: np.ndarray,
    predicted: np.ndarray,
    confidence: np.ndarray,
    reason: np.ndarray,
    groups: np.ndarray,
    majority: np.ndarray,
    method: str,
) -> SpeciesAccuracy:
    """All arrays are (N,). ``majority`` is the commonest class in training, for comparison."""
    scores = score(confusion_matrix(truth, predicted, len(classes)), classes)
    per_class = {
        name: SpeciesScores(
            species.points,
            len(set(groups[truth == k])),
            species.iou,
            species.f1,
            species.precision,
            species.recall,
        )
        for k, (name, species) in enumerate(scores.classes.items())
    }
    overall = overall_scores(classes, truth, predicted)
    baseline = overall_scores(classes, truth, majority)
    warnings = []
    if few := [
        f"{name} ({species.groups})"
        for name, species in per_class.items()
        if species.groups < MIN_GROUPS
    ]:
        warnings.append(
            f"These classes were tested on fewer than {MIN_GROUPS} independent groups, so their "
            f"scores are unreliable: {', '.join(few)}."
        )
    correct, has_confidence = truth == predicted, (predicted >= 0) & ~np.isnan(confidence)
    interval = _bootstrap_interval(correct, groups)
    if interval[0] <= baseline.overall_accuracy:
        warnings.append("The accuracy is not clearly above that of guessing the commonest class.")
    return SpeciesAccuracy(
        method,
        overall,
        interval,
        {"Majority class": baseline},
        per_class,
        scores.confusion,
        _calibration(confidence[has_confidence], correct[has_confidence]),
        dict(Counter(reason[predicted < 0]).most_common()),
        warnings,
    )
