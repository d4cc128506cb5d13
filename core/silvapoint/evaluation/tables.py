"""An evaluation as tables of text, for the terminal and the report alike."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from silvapoint.evaluation.comparison import Breakdown, Evaluation, main_scores
from silvapoint.evaluation.metrics import Scores
from silvapoint.reports.tables import TextTable

_HEADINGS = {
    "overall_accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "miou": "mIoU",
    "mcc": "MCC",
    "iou": "IoU",
}


def _headings(figures: Iterable[str]) -> list[str]:
    return [
        _HEADINGS.get(f) or f.capitalize().replace("_iou", " IoU").replace("_", " ")
        for f in figures
    ]


def _cell(figure: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if figure == "mcc" else f"{100 * value:.1f}"


def _cells(figures: Mapping[str, float | None]) -> list[str]:
    return [_cell(figure, value) for figure, value in figures.items()]


def _score_table(title: str, first: str, scores: Mapping[str, Scores]) -> TextTable:
    figures = main_scores(next(iter(scores.values())))
    rows = [[name, f"{row.points:,}", *_cells(main_scores(row))] for name, row in scores.items()]
    return TextTable(title, [first, "Points", *_headings(figures)], rows)


def _breakdown_table(kind: str, breakdown: Breakdown) -> TextTable:
    table = _score_table(f"Per {kind} (%)", kind.capitalize(), breakdown.scores)
    if len(breakdown.scores) > 1:
        for label, statistic in (("Mean", "mean"), ("Standard deviation", "deviation")):
            figures = {
                name: getattr(spread, statistic) for name, spread in breakdown.spread.items()
            }
            table.rows.append([label, "", *_cells(figures)])
    return table


def tables_of(evaluation: Evaluation) -> list[TextTable]:
    overall = evaluation.overall
    per_class = {name: asdict(scores) for name, scores in overall.classes.items()}
    points = {name: figures.pop("points") for name, figures in per_class.items()}
    return [
        _breakdown_table("file", evaluation.files),
        *(_breakdown_table(kind, breakdown) for kind, breakdown in evaluation.groups.items()),
        TextTable(
            "Per class, all points (%)",
            ["Class", "Points", *_headings(per_class[evaluation.classes[0]])],
            [[name, f"{points[name]:,}", *_cells(figures)] for name, figures in per_class.items()],
        ),
        TextTable(
            "Confusion matrix (points)",
            ["Truth", *(f"Called {name}" for name in evaluation.classes), "Called other"],
            [
                [name, *(f"{count:,}" for count in row)]
                for name, row in zip(evaluation.classes, overall.confusion, strict=True)
            ],
        ),
        _score_table("By relative height (%)", "Height", evaluation.by_height | {"All": overall}),
    ]
