"""Species accuracy as tables of text, and as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

from silvapoint import messages
from silvapoint.jobs import provenance
from silvapoint.reports.pages import render_page, write_page
from silvapoint.reports.tables import TextTable, percent
from silvapoint.species.accuracy import SpeciesAccuracy


def tables_of(accuracy: SpeciesAccuracy) -> list[TextTable]:
    summaries = {"Model": accuracy.overall, **accuracy.beside}
    weighted = [f"Weighted {name}" for name in ("precision", "recall", "F1")]
    figures = ["Patches", "Overall accuracy", "Macro-F1", "mIoU", *weighted, "Coverage"]
    columns = [
        [f"{scores.patches:,}", *percent(astuple(scores)[1:])] for scores in summaries.values()
    ]
    tables = [
        TextTable(
            "Scores (%)",
            ["", *summaries],
            [list(row) for row in zip(figures, *columns, strict=True)],
        ),
        TextTable(
            "Per class (%)",
            ["Class", "Patches", "Groups", "IoU", "F1", "Precision", "Recall"],
            [
                [name, f"{scores.patches:,}", f"{scores.groups:,}", *percent(astuple(scores)[2:])]
                for name, scores in accuracy.classes.items()
            ],
        ),
        TextTable(
            "Patches without a species",
            ["Reason", "Patches"],
            [[reason, f"{count:,}"] for reason, count in accuracy.without_species.items()],
        ),
    ]
    return [table for table in tables if table.rows]


def headline(accuracy: SpeciesAccuracy) -> str:
    low, high = accuracy.accuracy_interval
    return (
        f"Overall accuracy is {accuracy.overall.overall_accuracy:.1%} (95% interval {low:.0%} to "
        f"{high:.0%}). {accuracy.method}"
    )


def _calibration(accuracy: SpeciesAccuracy) -> TextTable:
    rows = [
        [
            f"{band.lowest:.0%} to {band.highest:.0%}",
            f"{band.patches:,}",
            *percent(astuple(band)[3:]),
        ]
        for band in accuracy.calibration
    ]
    return TextTable(
        "How far confidence holds (%)", ["Confidence", "Patches", "Stated", "Right"], rows
    )


def send_messages(accuracy: SpeciesAccuracy, notes: Sequence[str]) -> None:
    """Show the user the warnings about ``accuracy``, and then ``notes``."""
    for warning in accuracy.warnings:
        messages.warn(warning)
    for note in notes:
        messages.note(note)


def write_report(
    paths: Sequence[Path], accuracy: SpeciesAccuracy, extra: Sequence[TextTable] = ()
) -> None:
    """``paths`` are those of the page and of its figures as JSON."""
    tables = [*extra, *tables_of(accuracy), _calibration(accuracy)]
    page = render_page(
        "silvapoint.species",
        accuracy=accuracy,
        headline=headline(accuracy),
        tables=[table for table in tables if table.rows],
    )
    write_page(paths, page, asdict(accuracy) | {"notes": provenance.message_record()["notes"]})
