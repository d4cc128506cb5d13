"""What ``train``, ``pretrain`` and ``benchmark`` return."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from silvapoint import messages
from silvapoint.evaluation.comparison import Evaluation
from silvapoint.reports.tables import TextTable
from silvapoint.woodleaf.model import WoodLeafModel

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TrainingCheck:
    """One point of the learning curves.

    Attributes
    ----------
    steps, seconds
        The length of the run so far.
    loss
        The mean training loss since the check before; None at the start.
    score
        Validation mIoU, or in pretraining the probe's balanced accuracy, from 0 to 1. None for an
        untrained model, or without a probe.
    """

    steps: int
    seconds: float
    loss: float | None
    score: float | None


@dataclass(frozen=True)
class TrainingResult(messages.Result):
    """A trained model or a pretrained encoder, and its learning curves.

    Attributes
    ----------
    model
        The model that was saved.
    checks
        The loss and score at intervals of the run. The first check is of the starting model.
    history
        The same as a DataFrame, with the columns steps, seconds, loss and score.
    chosen
        The index of the check whose model was saved.
    written
        The model file, the HTML report and its JSON file.
    """

    model: WoodLeafModel
    checks: list[TrainingCheck]
    chosen: int
    written: list[Path]

    @property
    def history(self) -> pd.DataFrame:
        import pandas as pd

        rows = [asdict(check) for check in self.checks]
        return pd.DataFrame(rows).astype({"loss": float, "score": float})

    def summary(self) -> str:
        return "Wrote " + ", ".join(map(str, self.written))


@dataclass(frozen=True)
class BenchmarkResult(messages.Result):
    """A model's scores on a public data set.

    Attributes
    ----------
    evaluation
        All scores. ``evaluation.files.table`` is a DataFrame with a row per cloud.
    tables
        The tables that the command prints, as text. They include the published figures.
    """

    evaluation: Evaluation
    tables: list[TextTable]

    def summary(self) -> str:
        return "\n\n".join(map(str, self.tables))
