"""Side views and charts."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from silvapoint.evaluation.comparison import DrawnPoints, Evaluation, class_colours
from silvapoint.evaluation.metrics import Scores
from silvapoint.labels import Component
from silvapoint.reports.drawing import draw_components, side_view

_ERRORS = {
    "right": "#c9cdd1",
    "leaf called wood": "#d55e00",
    "wood called leaf": "#0072b2",
    "other errors": "#a23fb5",
}


def error_view(sample: DrawnPoints, classes: int) -> Figure:
    """The truth, the prediction and their differences, side by side."""
    figure = Figure((12, 7))
    panels = figure.subplots(1, 3, sharey=True)
    truth, predicted = sample.truth, sample.predicted
    of_fuel = classes >= len(Component)
    for axes, labels in zip(panels, (truth, predicted), strict=False):
        if of_fuel:
            side_view(
                axes, sample.xyz, labels + 1, {"unusable": "#b0b0b0"} | class_colours(classes)
            )
        else:
            draw_components(axes, sample.xyz, labels)
    error_kind = np.where(truth == predicted, 0, 3)  # indexes _ERRORS
    if not of_fuel:
        error_kind[(truth == Component.LEAF) & (predicted == Component.WOOD)] = 1
        error_kind[(truth == Component.WOOD) & (predicted == Component.LEAF)] = 2
    side_view(panels[2], sample.xyz, error_kind, _ERRORS)
    for axes, title in zip(panels, ("Truth", "Predicted", "Errors"), strict=True):
        axes.set_title(title)
    panels[0].set_ylabel("Height (m)")
    return figure


def _iou_percent(named: Mapping[str, Scores], class_name: str) -> np.ndarray:
    return 100 * np.array([scores.classes[class_name].iou for scores in named.values()], float)


def accuracy_charts(evaluation: Evaluation) -> Figure:
    """Each class's IoU by relative height, and its spread over the files."""
    figure = Figure((11, 4), layout="constrained")
    by_height, by_file = figure.subplots(1, 2)
    bands, files = evaluation.by_height, evaluation.files.scores
    for row, name in enumerate(evaluation.classes):
        colour = class_colours(len(evaluation.classes))[name]
        in_bands, in_files = _iou_percent(bands, name), _iou_percent(files, name)
        by_height.plot(in_bands, list(bands), "o-", color=colour, label=name, clip_on=False)
        by_file.plot(in_files, [row] * len(files), "o", color=colour, alpha=0.6, clip_on=False)
    by_height.set(title="By relative height", ylabel="Share of each file's height")
    by_height.legend(frameon=False)
    by_file.set(title="One dot per file", ylim=(-0.5, len(evaluation.classes) - 0.5))
    by_file.set_yticks(range(len(evaluation.classes)), evaluation.classes)
    for axes in (by_height, by_file):
        axes.set(xlim=(0, 100), xlabel="IoU (%)")
        axes.spines[["top", "right"]].set_visible(False)
    return figure
