"""What the species tools return. Each result prints as the command's summary."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from silvapoint import messages
from silvapoint.errors import IncompleteResultError
from silvapoint.reports.tables import TextTable

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

    from silvapoint.species.accuracy import SpeciesAccuracy


@dataclass(frozen=True, kw_only=True)
class SpeciesResult(messages.Result):
    """What every species tool returns, and all that ``colour`` and ``example`` do.

    Attributes
    ----------
    written : list of Path
        The files or folders that were written.
    skipped : dict of Path to str
        The input files that could not be used, each with the reason.
    """

    written: list[Path]
    skipped: dict[Path, str] = field(default_factory=dict)

    def _sections(self) -> list[TextTable | str]:
        """What is printed above the names of the written files."""
        return []

    def summary(self) -> str:
        sections = self._sections()
        if self.written:
            sections.append("Wrote " + ", ".join(map(str, self.written)))
        return "\n\n".join(map(str, sections))

    def require_complete(self) -> Self:
        """Raise if input files were skipped, since the result then has gaps."""
        if self.skipped:
            names = ", ".join(path.name for path in self.skipped)
            raise IncompleteResultError(
                f"{self.written[0]} was written, but lacks the files that were skipped: {names}. "
                "Repair or remove them, and run this again.",
                self,
            )
        return self


@dataclass(frozen=True, kw_only=True)
class SpeciesAccuracyResult(SpeciesResult):
    """The scores of a trained model or of an assessed map.

    Attributes
    ----------
    accuracy : SpeciesAccuracy
        Measured on held-out groups after training, or else on the reference polygons.
    """

    accuracy: SpeciesAccuracy

    def _sections(self) -> list[TextTable | str]:
        from silvapoint.species.report import headline, tables_of

        return [*tables_of(self.accuracy), headline(self.accuracy)]


@dataclass(frozen=True, kw_only=True)
class PureForestResult(SpeciesAccuracyResult):
    """The scores of a model on PureForest's test split.

    Attributes
    ----------
    method : str
        The method that was trained.
    comparison : DataFrame
        ``overall_accuracy``, ``miou`` and ``weighted_f1`` from 0 to 1, with a row for each of the
        paper's baselines and one for this model.
    """

    method: str

    @property
    def comparison(self) -> pd.DataFrame:
        from silvapoint.species.pureforest.paper import compare_scores

        return compare_scores(self.method, self.accuracy)

    def _sections(self) -> list[TextTable | str]:
        from silvapoint.species.pureforest.paper import comparison_tables

        return [*comparison_tables(self.method, self.accuracy), *super()._sections()]


@dataclass(frozen=True, kw_only=True)
class SpeciesLayerResult(SpeciesResult):
    """A layer of polygons, such as a patch grid or a summary by stand.

    Attributes
    ----------
    features : GeoDataFrame
        The polygons and their fields, as they were written.
    """

    features: gpd.GeoDataFrame


@dataclass(frozen=True, kw_only=True)
class SpeciesMapResult(SpeciesLayerResult):
    """A species map.

    Attributes
    ----------
    features : GeoDataFrame
        A row per patch or polygon: ``species``, ``confidence``, ``runner_up``, ``status``,
        ``reason``, and a probability ``p_NAME`` for each class.
    areas : DataFrame
        ``species``, ``status``, ``patches``, ``area_ha`` and ``share`` (0 to 1), with a row per
        species and then one per status that has no species.
    """

    areas: pd.DataFrame

    def _sections(self) -> list[TextTable | str]:
        rows = [
            [species or f"({status})", f"{patches:,}", f"{hectares:,.2f}", f"{100 * share:.1f}"]
            for species, status, patches, hectares, share in self.areas.itertuples(index=False)
        ]
        return [TextTable("Area per species", ["Species", "Patches", "Hectares", "%"], rows)]


@dataclass(frozen=True, kw_only=True)
class SpeciesDatasetResult(SpeciesLayerResult):
    """A data set in PureForest's layout.

    Attributes
    ----------
    features : GeoDataFrame
        A row per patch, with its ``patch_id``, ``split`` and ``class_name``.
    counts : DataFrame
        A row per class: ``class_name``, and its patches in ``train``, ``val`` and ``test``.
    """

    counts: pd.DataFrame

    def _sections(self) -> list[TextTable | str]:
        rows = [
            [name, *(f"{count:,}" for count in counts)]
            for name, *counts in self.counts.itertuples(index=False)
        ]
        return [TextTable("Patches", ["Class", *self.counts.columns[1:]], rows)]
