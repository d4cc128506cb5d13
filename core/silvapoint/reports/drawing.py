"""Side views of labelled points."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from silvapoint.labels import COMPONENT_COLOURS, Component
from silvapoint.reports.pages import embedded_png

MOST_DRAWN = 400_000


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, bbox_inches="tight")
    return buffer.getvalue()


def embedded_figure(figure: Figure) -> str:
    """``figure`` as a data URL, for the ``src`` of an image in a page."""
    return embedded_png(png(figure))


def side_view(axes: Axes, xyz: np.ndarray, kind: np.ndarray, legend: dict[str, str]) -> None:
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


def draw_components(axes: Axes, xyz: np.ndarray, component: np.ndarray) -> None:
    layers = [Component.UNUSABLE, Component.GROUND, Component.LEAF, Component.WOOD]
    legend = {layer.name.lower(): COMPONENT_COLOURS[layer] for layer in layers}
    side_view(axes, xyz, np.argsort(layers)[component + 1], legend)


def labelled_view(xyz: np.ndarray, component: np.ndarray, title: str) -> Figure:
    """A side view of ``xyz`` (N, 3) in metres, coloured by ``component`` (N,)."""
    rows = np.flatnonzero(component != Component.UNUSABLE)
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MOST_DRAWN), replace=False)
    figure = Figure((11, 11))
    axes = figure.subplots()
    draw_components(axes, xyz[rows], component[rows])
    axes.set_title(title, parse_math=False)
    axes.set_ylabel("Height (m)")
    return figure
