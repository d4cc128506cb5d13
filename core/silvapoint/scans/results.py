"""What ``segment`` returns."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from silvapoint import messages
from silvapoint.labels import Component

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class PointLabels:
    """The arrays of a ``Segmentation``, and the points per component."""

    component: np.ndarray
    wood_prob: np.ndarray
    height: np.ndarray
    counts: dict[str, int]


@dataclass(frozen=True)
class LabelledFile:
    output: Path
    counts: dict[str, int]
    was_skipped: bool


def count_components(component: np.ndarray) -> dict[str, int]:
    return {kind.name.lower(): int(np.count_nonzero(component == kind)) for kind in Component}


def describe_counts(counts: dict[str, int]) -> str:
    total = sum(counts.values())
    shares = ", ".join(f"{count / total:.1%} {name}" for name, count in counts.items() if count)
    return f"{total:,} points: {shares}." if total else "0 points."


@dataclass(frozen=True)
class Segmentation(messages.Result):
    """Labels for the N points of one cloud, in their order, or the counts of several files."""

    labels: PointLabels | None = None
    written: list[LabelledFile] = field(default_factory=list)

    @property
    def component(self) -> np.ndarray:
        """(N,) int8: 0 leaf, 1 wood, 2 ground, -1 unusable."""
        return self._of_one_scan("component", self.labels).component

    @property
    def wood_prob(self) -> np.ndarray:
        """(N,) float32 from 0 to 1. Ground and unusable points have 0."""
        return self._of_one_scan("wood_prob", self.labels).wood_prob

    @property
    def height(self) -> np.ndarray:
        """(N,) float32 metres above the ground; NaN if unusable, or if there is no ground."""
        return self._of_one_scan("height", self.labels).height

    @property
    def files(self) -> pd.DataFrame:
        """After a run on several files, the ``output`` of each and its points per component."""
        import pandas as pd

        return pd.DataFrame([{"output": file.output, **file.counts} for file in self.written])

    def counts(self) -> dict[str, int]:
        """Points per component, by name."""
        if self.labels:
            return self.labels.counts
        totals = Counter[str]()
        for file in self.written:
            totals.update(file.counts)
        return dict(totals)

    def summary(self) -> str:
        if self.labels:
            return describe_counts(self.labels.counts)
        lines = []
        for file in self.written:
            remark = " It was finished already." if file.was_skipped else ""
            lines.append(f"{file.output}: {describe_counts(file.counts)}{remark}")
        return "\n".join(lines)
