"""A training run as one self-contained HTML page."""

from matplotlib.figure import Figure

from silvapoint.reports.drawing import embedded_figure
from silvapoint.reports.pages import render_page
from silvapoint.reports.tables import TextTable, percent
from silvapoint.woodleaf.training.runs import TrainingRun


def _curves(run: TrainingRun, score_name: str) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    minutes = [check.seconds / 60 for check in run.checks]
    losses, scores = figure.subplots(1, 2, sharex=True)
    losses.plot(minutes, [check.loss for check in run.checks], "o-", color="#b5541c")
    shown = [None if check.score is None else 100 * check.score for check in run.checks]
    scores.plot(minutes, shown, "o-", color="#2c7a4b")
    scores.axvline(minutes[run.chosen], color="#888", linestyle=":", label="kept")
    scores.legend(frameon=False)
    for axes, title in ((losses, "Training loss"), (scores, score_name)):
        axes.set(title=title, xlabel="Minutes")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def render_curves(run: TrainingRun, score_name: str) -> str:
    rows = [
        [
            f"{check.steps:,}",
            f"{check.seconds / 60:.1f}",
            "-" if check.loss is None else f"{check.loss:.4f}",
            *percent([check.score]),
        ]
        for check in run.checks
    ]
    table = TextTable("Checks", ["Step", "Minutes", "Loss", score_name], rows)
    return render_page(
        "silvapoint.woodleaf",
        "training.html",
        curves=embedded_figure(_curves(run, score_name)),
        table=table,
    )
