"""What the species tools return. Each prints as the command's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from silvapoint.evaluation.tables import Table

if TYPE_CHECKING:
    from silvapoint.species.accuracy import Accuracy


@dataclass(frozen=True)
class Outcome:
    """``features`` is the GeoDataFrame that was written, and ``skipped`` says why files were."""

    written: Sequence[Path]
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)
    accuracy: "Accuracy | None" = None
    features: Any = None
    incomplete: bool = False  # the command then ends with a failing status

    def __str__(self) -> str:
        tables, lines = list(self.tables), list(self.notes)
        if self.accuracy:
            from silvapoint.species.report import headline, tables_of

            tables += tables_of(self.accuracy)
            warnings = [f"Warning: {warning}" for warning in self.accuracy.warnings]
            lines = [headline(self.accuracy), *lines, *warnings]
        lines += [f"Warning: skipped {why}" for why in self.skipped.values()]
        lines += ["Wrote " + ", ".join(map(str, self.written))] * bool(self.written)
        return "\n\n".join([*map(str, tables), "\n".join(lines)])
