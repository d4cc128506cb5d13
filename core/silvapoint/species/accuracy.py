"""Score species labels. A patch without a species is an error in every figure."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from silvapoint.evaluation.metrics import confusion_matrix, score

FEWEST_GROUPS = 5
CONFIDENCE_STEPS = np.array([0, 0.4, 0.6, 0.8, 0.9, 1])


@dataclass(frozen=True)
class Summary:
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
    """None where there is nothing to divide by."""

    patches: int
    groups: int
    iou: float | None
    f1: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class ConfidenceBand:
    lowest: float
    highest: float
    patches: int
    mean_confidence: float
    accuracy: float


@dataclass(frozen=True)
class Accuracy:
    """``confusion`` has a row per true class, and a last column for patches without a species."""

    method: str
    overall: Summary
    accuracy_interval: tuple[float, float]  # 95%, from resampling the groups
    beside: dict[str, Summary]  # what to compare it with, such as the majority class
    classes: dict[str, SpeciesScores]
    confusion: list[list[int]]
    calibration: list[ConfidenceBand]
    without_species: dict[str, int]  # patches, by reason
    warnings: list[str]


def summary_of(classes: list[str], truth: np.ndarray, predicted: np.ndarray) -> Summary:
    """``truth`` and ``predicted`` (N,) index ``classes``; a prediction of -1 is none."""
    scores = score(confusion_matrix(truth, predicted, len(classes)), classes)
    present = [own for own in scores.classes.values() if own.points]
    weights = [own.points for own in present]
    figures = [[own.precision or 0, own.recall or 0, own.f1 or 0] for own in present]
    precision, recall, f1 = np.average(figures, axis=0, weights=weights).tolist()
    macro_f1, coverage = float(np.mean(figures, axis=0)[2]), float((predicted >= 0).mean())
    right = scores.overall_accuracy or 0
    return Summary(len(truth), right, macro_f1, scores.miou or 0, precision, recall, f1, coverage)


def _interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    member = np.unique(groups, return_inverse=True)[1]
    hits, sizes = np.bincount(member, right), np.bincount(member)
    if len(sizes) < FEWEST_GROUPS:
        return 0.0, 1.0
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(1000))
    low, high = np.quantile([hits[own].sum() / sizes[own].sum() for own in draws], [0.025, 0.975])
    return float(low), float(high)


def _calibration(confidence: np.ndarray, right: np.ndarray) -> list[ConfidenceBand]:
    band = np.digitize(confidence, CONFIDENCE_STEPS[1:-1])
    return [
        ConfidenceBand(
            float(CONFIDENCE_STEPS[k]),
            float(CONFIDENCE_STEPS[k + 1]),
            int((band == k).sum()),
            float(confidence[band == k].mean()),
            float(right[band == k].mean()),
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
) -> Accuracy:
    """All arrays are (N,). ``majority`` is what guessing the commonest class would predict."""
    scores = score(confusion_matrix(truth, predicted, len(classes)), classes)
    per_class = {
        name: SpeciesScores(
            own.points, len(set(groups[truth == k])), own.iou, own.f1, own.precision, own.recall
        )
        for k, (name, own) in enumerate(scores.classes.items())
    }
    overall, guess = summary_of(classes, truth, predicted), summary_of(classes, truth, majority)
    warnings = []
    if few := [
        f"{name} ({own.groups})" for name, own in per_class.items() if own.groups < FEWEST_GROUPS
    ]:
        warnings.append(
            f"These classes were tested on fewer than {FEWEST_GROUPS} independent groups, so their "
            f"scores are unreliable: {', '.join(few)}."
        )
    right, sure = truth == predicted, (predicted >= 0) & ~np.isnan(confidence)
    interval = _interval(right, groups)
    if interval[0] <= guess.overall_accuracy:
        warnings.append("The accuracy is not clearly above that of guessing the commonest class.")
    return Accuracy(
        method,
        overall,
        interval,
        {"Majority class": guess},
        per_class,
        scores.confusion,
        _calibration(confidence[sure], right[sure]),
        dict(Counter(reason[predicted < 0]).most_common()),
        warnings,
    )
