"""An evaluation as one self-contained HTML page."""

from collections.abc import Sequence

from silvapoint.evaluation.comparison import Comparison, Evaluation
from silvapoint.evaluation.pictures import accuracy_charts, error_view
from silvapoint.evaluation.tables import tables_of
from silvapoint.reports.drawing import embedded_figure
from silvapoint.reports.pages import render_page

MOST_VIEWS = 12


def render_report(evaluation: Evaluation, files: Sequence[Comparison], truth: str) -> str:
    """``truth`` says in words where the truth came from. The worst files get side views."""
    scores = evaluation.files.scores
    scored = [file for file in files if scores[file.name].points]
    worst = sorted(scored, key=lambda file: scores[file.name].miou or 0)[:MOST_VIEWS]
    return render_page(
        "silvapoint.evaluation",
        evaluation=evaluation,
        truth=truth,
        tables=tables_of(evaluation),
        charts=embedded_figure(accuracy_charts(evaluation)),
        views={
            file.name: embedded_figure(error_view(file.sample, len(evaluation.classes)))
            for file in worst
        },
    )
