"""A training run as one self-contained HTML page."""

from matplotlib.figure import Figure

from silvapoint.evaluation.report import embedded
from silvapoint.reports.pages import render_page
from silvapoint.reports.tables import TextTable, percent
from silvapoint.woodleaf.training.runs import Run


def _curves(run: Run, measure: str) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    minutes = [check.seconds / 60 for check in run.checks]
    losses, scores = figure.subplots(1, 2, sharex=True)
    losses.plot(minutes, [check.loss for check in run.checks], "o-", color="#b5541c")
    shown = [check.score and 100 * check.score for check in run.checks]
    scores.plot(minutes, shown, "o-", color="#2c7a4b")
    scores.axvline(minutes[run.chosen], color="#888", linestyle=":", label="kept")
    scores.legend(frameon=False)
    for axes, title in ((losses, "Training loss"), (scores, measure)):
        axes.set(title=title, xlabel="Minutes")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def render_curves(run: Run, measure: str) -> str:
    rows = [
        [
            f"{check.steps:,}",
            f"{check.seconds / 60:.1f}",
            "-" if check.loss is None else f"{check.loss:.4f}",
            *percent([check.score]),
        ]
        for check in run.checks
    ]
    table = TextTable("Checks", ["Step", "Minutes", "Loss", measure], rows)
    return render_page(
        "silvapoint.woodleaf",
        "training.html",
        curves=embedded(_curves(run, measure)),
        table=table,
    )
