"""What ``simulate`` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from silvapoint import messages
from silvapoint.io import Cloud

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TreeTruth:
    """The true dimensions of a simulated tree.

    Attributes
    ----------
    tree_id
        As in the cloud's field ``true_tree_id``, from 1.
    form
        The name of its growth form.
    x, y, z
        The foot of the stem, in metres.
    height_m, dbh_m, crown_base_m
        Total height, diameter at 1.3 m, and height of the crown base.
    volume_m3, stem_volume_m3
        Volume of all wood, and of the main axis alone.
    volume_over_7cm_m3, volume_over_10cm_m3
        Volume of the wood that is at least so thick.
    leaf_area_m2
        One-sided leaf area.
    """

    tree_id: int
    form: str
    x: float
    y: float
    z: float
    height_m: float
    dbh_m: float
    crown_base_m: float
    volume_m3: float
    stem_volume_m3: float
    volume_over_7cm_m3: float
    volume_over_10cm_m3: float
    leaf_area_m2: float


@dataclass(frozen=True)
class SimulationResult(messages.Result):
    """A simulated scan with its truth.

    Attributes
    ----------
    cloud
        The points, with the fields ``true_component``, ``true_fuel_class``, ``true_tree_id`` and
        ``scan_id``, and with the scanner positions.
    trees
        The true dimensions of each tree.
    tree_table
        The same as a DataFrame, with the columns of ``NAME_trees.csv``.
    written
        The cloud, tree and scanner files, if there was an output.
    """

    cloud: Cloud
    trees: list[TreeTruth]
    written: list[Path]

    @property
    def tree_table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([asdict(tree) for tree in self.trees])

    def summary(self) -> str:
        trees = "1 tree" if len(self.trees) == 1 else f"{len(self.trees)} trees"
        wrote = "".join(f"\nWrote {path}" for path in self.written)
        return f"Simulated {len(self.cloud):,} points on {trees}.{wrote}"
