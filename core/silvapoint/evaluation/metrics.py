"""Accuracy figures from a confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassScores:
    """Scores of one class: shares from 0 to 1, or None where there is nothing to divide by.

    Attributes
    ----------
    points
        The number of points that truly belong to the class.
    iou
        Intersection over union.
    precision, recall, f1
        User's accuracy, producer's accuracy, and their harmonic mean.
    omission, commission
        One minus recall, and one minus precision.
    """

    points: int
    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    omission: float | None
    commission: float | None


@dataclass(frozen=True)
class Scores:
    """Scores of a set of points. Each is None where there is nothing to divide by.

    Attributes
    ----------
    points
        The number of points that have a truth.
    overall_accuracy
        The share of them that was labelled correctly.
    balanced_accuracy, miou
        The means of recall and of IoU over the classes in the truth.
    mcc
        Matthews correlation coefficient, from -1 to 1.
    classes
        The scores of each class, by name.
    confusion
        A row per true class and a column per predicted one. A last column counts other predictions.
    """

    points: int
    overall_accuracy: float | None
    balanced_accuracy: float | None
    miou: float | None
    mcc: float | None
    classes: dict[str, ClassScores]
    confusion: list[list[int]]


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts (K, K + 1) of class indices (N,). Truth -1 is ignored; prediction -1 is wrong."""
    known = truth >= 0
    cell = truth[known].astype(np.int64) * (classes + 1) + predicted[known] % (classes + 1)
    return np.bincount(cell, minlength=classes * (classes + 1)).reshape(classes, classes + 1)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean_of(values: Sequence[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return _share(sum(defined), len(defined))


def score(confusion: np.ndarray, names: Sequence[str]) -> Scores:
    """All figures for ``confusion`` (K, K + 1). Means run over the classes in the truth."""
    counts = confusion.astype(np.float64)
    correct, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    total = true.sum()
    classes = {
        name: ClassScores(
            points=int(in_truth),
            iou=_share(hits, in_truth + in_prediction - hits) if in_truth else None,
            precision=_share(hits, in_prediction),
            recall=_share(hits, in_truth),
            f1=_share(2 * hits, in_truth + in_prediction) if in_truth else None,
            omission=_share(in_truth - hits, in_truth),
            commission=_share(in_prediction - hits, in_prediction),
        )
        for name, hits, in_truth, in_prediction in zip(
            names, correct, true, predicted[:-1], strict=True
        )
    }
    covariance = correct.sum() * total - true @ predicted[:-1]
    deviations = np.sqrt((total**2 - predicted @ predicted) * (total**2 - true @ true))
    return Scores(
        points=int(total),
        overall_accuracy=_share(correct.sum(), total),
        balanced_accuracy=mean_of([scores.recall for scores in classes.values()]),
        miou=mean_of([scores.iou for scores in classes.values()]),
        mcc=_share(float(covariance), float(deviations)),
        classes=classes,
        confusion=confusion.tolist(),
    )
