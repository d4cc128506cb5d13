"""What ``evaluate`` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from silvapoint import messages
from silvapoint.evaluation.comparison import Evaluation
from silvapoint.evaluation.tables import tables_of


@dataclass(frozen=True)
class EvaluationResult(Evaluation, messages.Result):
    """An ``Evaluation``, with all its attributes, and the files of its report.

    Attributes
    ----------
    overall
        The scores of all points pooled, such as ``overall.miou``.
    files, groups
        The scores per file and per group. ``files.table`` is a DataFrame of them.
    class_table, confusion_table, height_table
        DataFrames of the scores per class, the confusion matrix, and the scores by height.
    written
        The HTML report and its JSON file, if there was an output.
    """

    written: list[Path] = field(default_factory=list)

    def summary(self) -> str:
        parts = [str(table) for table in tables_of(self)]
        if self.ignored_points:
            parts.append(f"{self.ignored_points:,} points without a truth were left out.")
        if self.written:
            parts.append("Wrote " + " and ".join(map(str, self.written)))
        return "\n\n".join(parts)
