"""What ``fuels`` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from silvapoint import messages

if TYPE_CHECKING:
    import pandas as pd

    from silvapoint.fuel.metrics import Metrics


@dataclass(frozen=True)
class FuelDetails:
    """What only the result of a single scan has."""

    fuel_class: np.ndarray
    metrics: Metrics


def _data_frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns)


@dataclass(frozen=True)
class PlotFuels(messages.Result):
    """The fuel of one plot, or of several. For several, only ``plots`` is at hand.

    Attributes
    ----------
    folder
        Where the results of one plot were written, if anywhere.
    """

    columns: dict[str, np.ndarray] = field(repr=False)
    details: FuelDetails | None = field(default=None, repr=False)
    folder: Path | None = None

    @property
    def plots(self) -> pd.DataFrame:
        """The table of plot.csv. For several plots it has a row each, and begins with ``file``."""
        return _data_frame(self.columns)

    @property
    def fuel_class(self) -> np.ndarray:
        """(N,) int8 for each point: 1 ground, 2 stem, 3 branch, 4 canopy foliage, 5 surface
        foliage, 6 shrub wood, 7 coarse debris, 8 fine debris, -1 unusable."""
        return self._of_one_scan("fuel_class", self.details).fuel_class

    @property
    def metrics(self) -> Metrics:
        """Its ``plot`` has the figures by name, and ``maps`` the rasters, southern row first."""
        return self._of_one_scan("metrics", self.details).metrics

    @property
    def loads(self) -> pd.DataFrame:
        """The table of fuels.csv: a row for each kind of fuel."""
        return _data_frame(self._of_one_scan("loads", self.details).metrics.classes)

    @property
    def profile(self) -> pd.DataFrame:
        """The table of profile.csv: a row for each layer."""
        return _data_frame(self._of_one_scan("profile", self.details).metrics.profile)

    def summary(self) -> str:
        if self.details is None:
            names = ("file", "canopy_base_height_m", "canopy_bulk_density_kg_m3")
            return "\n".join(
                f"{file}: canopy base height {base:.1f} m, bulk density {density:.3f} kg/m³"
                for file, base, density in zip(
                    *(self.columns.get(name, ()) for name in names), strict=True
                )
            )
        from silvapoint.fuel.report import tables_shown

        wrote = [f"Wrote {self.folder}"] if self.folder else []
        return "\n\n".join(map(str, [*tables_shown(self.metrics), *wrote]))
