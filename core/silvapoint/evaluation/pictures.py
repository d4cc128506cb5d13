"""Side views and charts."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from silvapoint.evaluation.comparison import Evaluation, Sample, class_colours, headline
from silvapoint.labels import COMPONENT_COLOURS, Component

MOST_DRAWN = 400_000
_ERRORS = {
    "right": "#c9cdd1",
    "leaf called wood": "#d55e00",
    "wood called leaf": "#0072b2",
    "other errors": "#a23fb5",
}


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, bbox_inches="tight")
    return buffer.getvalue()


def _side_view(axes: Axes, xyz: np.ndarray, kind: np.ndarray, legend: dict[str, str]) -> None:
    """Draw ``xyz`` (N, 3) along its wider side; ``kind`` (N,) indexes ``legend``, last on top."""
    if not len(xyz):
        return
    local = xyz - xyz.min(axis=0)
    order = np.argsort(kind, kind="stable")
    across = local[order, np.argmax(local[:, :2].max(axis=0))]
    colours = to_rgba_array(list(legend.values()))[kind[order]]
    size = float(np.clip(60_000 / len(xyz), 0.35, 4))
    axes.scatter(across, local[order, 2], s=size, c=colours, linewidths=0)
    shown = [item for index, item in enumerate(legend.items()) if (kind == index).any()]
    handles = [Patch(color=colour, label=label) for label, colour in shown]
    axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.06), frameon=False)
    axes.set_aspect("equal")
    axes.spines[["top", "right"]].set_visible(False)


def _components(axes: Axes, xyz: np.ndarray, component: np.ndarray) -> None:
    layers = [Component.UNUSABLE, Component.GROUND, Component.LEAF, Component.WOOD]
    legend = {layer.name.lower(): COMPONENT_COLOURS[layer] for layer in layers}
    _side_view(axes, xyz, np.argsort(layers)[component + 1], legend)


def labelled_view(xyz: np.ndarray, component: np.ndarray, title: str) -> Figure:
    """A side view of ``xyz`` (N, 3) in metres, coloured by ``component`` (N,)."""
    rows = np.flatnonzero(component != Component.UNUSABLE)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MOST_DRAWN), replace=False)
    figure = Figure((11, 11))
    axes = figure.subplots()
    _components(axes, xyz[rows], component[rows])
    axes.set_title(title, parse_math=False)
    axes.set_ylabel("Height (m)")
    return figure


def error_view(sample: Sample, classes: int) -> Figure:
    """The truth, the prediction and their differences, side by side."""
    figure = Figure((12, 7))
    panels = figure.subplots(1, 3, sharey=True)
    truth, predicted = sample.truth, sample.predicted
    of_fuel = classes >= len(Component)
    for axes, labels in zip(panels, (truth, predicted), strict=False):
        if of_fuel:
            _side_view(
                axes, sample.xyz, labels + 1, {"unusable": "#b0b0b0"} | class_colours(classes)
            )
        else:
            _components(axes, sample.xyz, labels)
    swapped = [(truth == a) & (predicted == b) & (not of_fuel) for a, b in ((0, 1), (1, 0))]
    _side_view(
        panels[2], sample.xyz, np.select([truth == predicted, *swapped], [0, 1, 2], 3), _ERRORS
    )
    for axes, title in zip(panels, ("Truth", "Predicted", "Errors"), strict=True):
        axes.set_title(title)
    panels[0].set_ylabel("Height (m)")
    return figure


def accuracy_charts(evaluation: Evaluation) -> Figure:
    """Each class's IoU by relative height, and its spread over the files."""
    figure = Figure((11, 4), layout="constrained")
    by_height, by_file = figure.subplots(1, 2)
    bands, files = evaluation.by_height, evaluation.files.scores
    for row, name in enumerate(evaluation.classes):
        colour = class_colours(len(evaluation.classes))[name]
        in_bands, in_files = (
            100 * np.array([headline(own)[f"{name}_iou"] for own in scores.values()], float)
            for scores in (bands, files)
        )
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
