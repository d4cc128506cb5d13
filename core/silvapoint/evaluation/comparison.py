"""Score labels per file, per group and by height."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import stdev
from typing import TYPE_CHECKING

import numpy as np

from silvapoint.evaluation.metrics import Scores, confusion_matrix, mean_of, score
from silvapoint.labels import COMPONENT_COLOURS, FUEL_COLOURS, Component, Fuel

if TYPE_CHECKING:
    import pandas as pd

HEIGHT_BANDS = 10
DRAWN_POINTS = 80_000


@dataclass(frozen=True)
class DrawnPoints:
    """A random sample of a file's points, to draw."""

    xyz: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """One file's counts (bands, K, K + 1), from its lowest height band up."""

    name: str
    counts: np.ndarray
    ignored: int
    sample: DrawnPoints


@dataclass(frozen=True)
class Spread:
    """Statistics of one score over files or groups; None where too few have that score.

    Attributes
    ----------
    mean, lowest, highest
        Of the files or groups, each of which counts once.
    deviation
        The sample standard deviation.
    """

    mean: float | None
    deviation: float | None
    lowest: float | None
    highest: float | None


@dataclass(frozen=True)
class Breakdown:
    """Scores of several files or groups.

    Attributes
    ----------
    scores
        By the name of the file or group.
    spread
        By the name of the score, such as "miou" or "wood_iou".
    table
        A DataFrame with a row per file or group, and its points and main scores as columns.
    """

    scores: dict[str, Scores]
    spread: dict[str, Spread]

    @property
    def table(self) -> pd.DataFrame:
        return _score_frame(self.scores)


@dataclass(frozen=True)
class Evaluation:
    """Predicted labels scored against true ones. Scores are shares from 0 to 1.

    Attributes
    ----------
    classes
        The names of the classes, in the order of the confusion matrix.
    overall
        The scores of all points pooled.
    files
        The scores of each file, and their mean and spread.
    groups
        The same for each grouping, such as "site". A group pools its files' points.
    by_height
        The scores in each tenth of the files' height ranges, lowest first.
    ignored_points
        How many points had no truth or no position.
    class_table, confusion_table, height_table
        DataFrames of the pooled scores per class, the confusion matrix, and ``by_height``.
    """

    classes: list[str]
    overall: Scores
    files: Breakdown
    groups: dict[str, Breakdown]
    by_height: dict[str, Scores]
    ignored_points: int

    @property
    def class_table(self) -> pd.DataFrame:
        return _frame({name: asdict(scores) for name, scores in self.overall.classes.items()})

    @property
    def confusion_table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(
            self.overall.confusion,
            index=pd.Index(self.classes, name="truth"),
            columns=pd.Index([*self.classes, "other"], name="predicted"),
        )

    @property
    def height_table(self) -> pd.DataFrame:
        return _score_frame(self.by_height)


def _frame(rows: Mapping[str, Mapping[str, float | None]]) -> pd.DataFrame:
    """Rows of ``points`` and scores, by name. Undefined scores become NaN."""
    import pandas as pd

    return pd.DataFrame.from_dict(dict(rows), orient="index", dtype=float).astype({"points": int})


def _score_frame(named: Mapping[str, Scores]) -> pd.DataFrame:
    return _frame(
        {name: {"points": scores.points, **main_scores(scores)} for name, scores in named.items()}
    )


def main_scores(scores: Scores) -> dict[str, float | None]:
    """The figures that tables show."""
    return {
        "overall_accuracy": scores.overall_accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        **{f"{name}_iou": of_class.iou for name, of_class in scores.classes.items()},
        "miou": scores.miou,
        "mcc": scores.mcc,
    }


def class_colours(count: int) -> dict[str, str]:
    """The classes in their order: leaf, wood and perhaps ground, or else the fuel classes."""
    if count > len(Component) - 1:
        return {kind.name.lower(): FUEL_COLOURS[kind] for kind in Fuel if kind > 0}
    return {kind.name.lower(): COMPONENT_COLOURS[kind] for kind in map(Component, range(count))}


def compare(
    name: str, xyz: np.ndarray, truth: np.ndarray, predicted: np.ndarray, classes: int
) -> Comparison:
    """Count one file. ``truth`` and ``predicted`` (N,) are class indices, or -1 for none.

    Relative height runs from the lowest to the highest point that has a truth.
    """
    rows = np.flatnonzero((truth >= 0) & np.isfinite(xyz).all(axis=1))
    ignored = len(truth) - len(rows)
    z, truth, predicted = xyz[rows, 2], truth[rows], predicted[rows]
    band = np.zeros(len(z), int)
    if len(z) and np.ptp(z):
        band = np.minimum((z - z.min()) / np.ptp(z) * HEIGHT_BANDS, HEIGHT_BANDS - 1).astype(int)
    counts = [
        confusion_matrix(truth[band == k], predicted[band == k], classes)
        for k in range(HEIGHT_BANDS)
    ]
    drawn = np.random.default_rng(0).choice(len(z), min(len(z), DRAWN_POINTS), replace=False)
    sample = DrawnPoints(xyz[rows[drawn]], truth[drawn], predicted[drawn])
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
    rows = [main_scores(member_scores) for member_scores in scores.values()]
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
