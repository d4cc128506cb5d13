"""What ``qsm`` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from silvapoint import messages

if TYPE_CHECKING:
    import pandas as pd

MOST_PRINTED = 12  # trees


@dataclass(frozen=True)
class PlotDetails:
    """What only the result of a single scan has."""

    plot: dict[str, float]
    cylinders: dict[int, dict[str, np.ndarray]]
    tree_id: np.ndarray


@dataclass(frozen=True)
class TreeVolumes(messages.Result):
    """The trees of one scan, or of several. For several, only ``trees`` is at hand.

    Attributes
    ----------
    folder
        Where the results of one scan were written, if anywhere.
    """

    columns: dict[str, np.ndarray] = field(repr=False)
    details: PlotDetails | None = field(default=None, repr=False)
    folder: Path | None = None
    file_names: list[str] = field(default_factory=list)

    @cached_property
    def trees(self) -> pd.DataFrame:
        """The table of trees.csv, a row per tree. For several scans it begins with ``file``."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @property
    def plot(self) -> dict[str, float]:
        """The figures of plot.csv by name."""
        return self._of_one_scan("plot", self.details).plot

    @cached_property
    def cylinders(self) -> dict[int, pd.DataFrame]:
        """The table of each modelled tree's cylinders, by its ``tree_id``."""
        import pandas as pd

        tables = self._of_one_scan("cylinders", self.details).cylinders
        return {tree_id: pd.DataFrame(table) for tree_id, table in tables.items()}

    @property
    def tree_id(self) -> np.ndarray:
        """(N,) the tree of each point, or 0."""
        return self._of_one_scan("tree_id", self.details).tree_id

    def _line_of(self, name: str) -> str:
        rows = self.columns["file"] == name
        count = int(np.sum(self.columns["status"][rows] == "ok"))
        volume = np.nansum(self.columns["volume_m3"][rows])
        return f"{name}: {count} {'tree' if count == 1 else 'trees'}, {volume:.3f} m³"

    def summary(self) -> str:
        if self.details is None:
            return "\n".join(map(self._line_of, self.file_names))
        from silvapoint.trees.report import errors_shown, plot_shown, trees_shown

        parts: list[object] = []
        few = len(self.columns["tree_id"]) <= MOST_PRINTED
        if few:
            parts.append(trees_shown(self.columns))
        if len(self.details.cylinders) > 1 or not few:
            parts.append(plot_shown(self.plot))
        parts += errors_shown(self.columns)
        if self.folder:
            parts.append(f"Wrote {self.folder}")
        return "\n\n".join(map(str, parts))
