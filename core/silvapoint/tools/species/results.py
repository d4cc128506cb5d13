"""What the species tools return. Each prints as the command's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from silvapoint import messages
from silvapoint.errors import IncompleteResultError
from silvapoint.reports.tables import TextTable

if TYPE_CHECKING:
    from silvapoint.species.accuracy import Accuracy


@dataclass(frozen=True)
class Outcome(messages.Result):
    """``features`` is the GeoDataFrame that was written, and ``skipped`` says why files were."""

    written: Sequence[Path]
    tables: Sequence[TextTable] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)
    accuracy: Accuracy | None = None
    features: Any = None

    def summary(self) -> str:
        parts: list[object] = list(self.tables)
        if self.accuracy:
            from silvapoint.species.report import headline, tables_of

            parts += [*tables_of(self.accuracy), headline(self.accuracy)]
        if self.written:
            parts.append("Wrote " + ", ".join(map(str, self.written)))
        return "\n\n".join(map(str, parts))

    def require_complete(self) -> Outcome:
        """Raise if files were skipped, so that the result has holes."""
        if self.skipped:
            names = ", ".join(path.name for path in self.skipped)
            raise IncompleteResultError(
                f"{self.written[0]} was written, but lacks the files that were skipped: {names}. "
                "Mend or remove them, and run this again.",
                self,
            )
        return self


def warn_of_skipped(skipped: Mapping[Path, str]) -> None:
    """Warnings go into reports and records, so they name no folder."""
    for path, why in skipped.items():
        messages.warn("Skipped " + why.replace(str(path), path.name))


def tell(notes: Sequence[str], accuracy: Accuracy | None = None) -> None:
    """Pass on ``notes``, and the reasons to doubt an ``accuracy``."""
    for warning in accuracy.warnings if accuracy else ():
        messages.warn(warning)
    for note in notes:
        messages.note(note)
