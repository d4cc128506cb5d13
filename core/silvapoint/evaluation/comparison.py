"""Score labels per file, per group and by height."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import stdev

import numpy as np

from silvapoint.evaluation.metrics import Scores, confusion_matrix, mean_of, score
from silvapoint.labels import COMPONENT_COLOURS, FUEL_COLOURS, Component, Fuel

HEIGHT_BANDS = 10
DRAWN_POINTS = 80_000


@dataclass(frozen=True)
class Sample:
    """Some points of a file, to draw."""

    xyz: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """One file's counts (bands, K, K + 1), from its lowest height band up."""

    name: str
    counts: np.ndarray
    ignored: int
    sample: Sample


@dataclass(frozen=True)
class Spread:
    """Of one figure over files or groups; ``deviation`` is the sample standard deviation."""

    mean: float | None
    deviation: float | None
    lowest: float | None
    highest: float | None


@dataclass(frozen=True)
class Breakdown:
    """Scores of several files or groups, and the spread of the headline figures between them."""

    scores: dict[str, Scores]
    spread: dict[str, Spread]


@dataclass(frozen=True)
class Evaluation:
    """``overall`` pools all points; ``files.spread`` has the means per file."""

    classes: list[str]
    overall: Scores
    files: Breakdown
    groups: dict[str, Breakdown]  # by what is grouped, such as "site"
    by_height: dict[str, Scores]
    ignored_points: int


def headline(scores: Scores) -> dict[str, float | None]:
    """The figures that tables show."""
    return {
        "overall_accuracy": scores.overall_accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        **{f"{name}_iou": own.iou for name, own in scores.classes.items()},
        "miou": scores.miou,
        "mcc": scores.mcc,
    }


def class_colours(count: int) -> dict[str, str]:
    """The classes in their order: leaf, wood and perhaps ground, or else the fuel classes."""
    if count > len(Component) - 1:
        return {kind.name.lower(): FUEL_COLOURS[kind] for kind in Fuel if kind > 0}
    return {kind.name.lower(): COMPONENT_COLOURS[kind] for kind in map(Component, range(count))}


def recode(values: np.ndarray, codes: Sequence[Sequence[float]]) -> np.ndarray:
    """For each of ``values`` (N,), the index of the list in ``codes`` that holds it, or -1."""
    index = np.full(len(values), -1, np.int8)
    for position, own in enumerate(codes):
        index[np.isin(values, own)] = position
    return index


def compare(
    name: str, xyz: np.ndarray, truth: np.ndarray, predicted: np.ndarray, classes: int
) -> Comparison:
    """Count one file. ``truth`` and ``predicted`` (N,) are class indices, or -1 for none.

    Relative height runs from the lowest to the highest point that has a truth.
    """
    rows = np.flatnonzero((truth >= 0) & np.isfinite(xyz).all(axis=1))
    ignored, z, truth, predicted = (
        len(truth) - len(rows),
        xyz[rows, 2],
        truth[rows],
        predicted[rows],
    )
    band = np.zeros(len(z), int)
    if len(z) and np.ptp(z):
        band = np.minimum((z - z.min()) / np.ptp(z) * HEIGHT_BANDS, HEIGHT_BANDS - 1).astype(int)
    counts = [
        confusion_matrix(truth[band == k], predicted[band == k], classes)
        for k in range(HEIGHT_BANDS)
    ]
    drawn = np.random.default_rng(0).choice(len(z), min(len(z), DRAWN_POINTS), replace=False)
    sample = Sample(xyz[rows[drawn]], truth[drawn], predicted[drawn])
    return Comparison(name, np.array(counts), ignored, sample)


def _spread(values: Sequence[float | None]) -> Spread:
    defined = [value for value in values if value is not None]
    deviation = stdev(defined) if len(defined) > 1 else None
    return Spread(
        mean_of(defined), deviation, min(defined, default=None), max(defined, default=None)
    )


def _breakdown(members: Mapping[str, list[Comparison]], names: list[str]) -> Breakdown:
    scores = {
        label: score(np.sum([file.counts for file in files], axis=(0, 1)), names)
        for label, files in members.items()
    }
    rows = [headline(own) for own in scores.values()]
    return Breakdown(scores, {figure: _spread([row[figure] for row in rows]) for figure in rows[0]})


def summarise(files: Sequence[Comparison], groups: Mapping[str, Sequence[str]]) -> Evaluation:
    """``groups`` gives, for each way of grouping, the group of each of ``files``."""
    counts = np.sum([file.counts for file in files], axis=0)
    names = list(class_colours(counts.shape[1]))
    grouped = {}
    for kind, labels in groups.items():
        members = defaultdict(list)
        for label, file in zip(labels, files, strict=True):
            members[label].append(file)
        grouped[kind] = _breakdown(members, names)
    step = 100 // HEIGHT_BANDS
    return Evaluation(
        classes=names,
        overall=score(counts.sum(axis=0), names),
        files=_breakdown({file.name: [file] for file in files}, names),
        groups=grouped,
        by_height={f"{k * step}-{(k + 1) * step}%": score(c, names) for k, c in enumerate(counts)},
        ignored_points=sum(file.ignored for file in files),
    )
