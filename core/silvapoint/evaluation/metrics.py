"""Accuracy figures from a confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassScores:
    """Shares from 0 to 1, or None where there is nothing to divide by."""

    points: int
    iou: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    omission: float | None
    commission: float | None


@dataclass(frozen=True)
class Scores:
    """``confusion`` has a row per true class, and a last column for any other prediction."""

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
    right, true, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    total = true.sum()
    classes = {
        name: ClassScores(
            points=int(real),
            iou=_share(hit, real + said - hit) if real else None,
            precision=_share(hit, said),
            recall=_share(hit, real),
            f1=_share(2 * hit, real + said) if real else None,
            omission=_share(real - hit, real),
            commission=_share(said - hit, said),
        )
        for name, hit, real, said in zip(names, right, true, called[:-1], strict=True)
    }
    agreement = right.sum() * total - true @ called[:-1]
    spread = np.sqrt((total**2 - called @ called) * (total**2 - true @ true))
    return Scores(
        points=int(total),
        overall_accuracy=_share(right.sum(), total),
        balanced_accuracy=mean_of([scores.recall for scores in classes.values()]),
        miou=mean_of([scores.iou for scores in classes.values()]),
        mcc=_share(float(agreement), float(spread)),
        classes=classes,
        confusion=confusion.tolist(),
    )
