"""A plot's fuel as text, and as one self-contained HTML page."""

import numpy as np
from PIL import Image, ImageColor

from silvapoint.fuel.legends import colour_ramp, title_of
from silvapoint.fuel.metrics import Metrics
from silvapoint.labels import FUEL_COLOURS, Fuel
from silvapoint.reports.pages import render_page
from silvapoint.reports.tables import TextTable
from silvapoint.scans.thinning import Thinned
from silvapoint.trees.pictures import blank_canvas, draw_pixels, embedded_image

SLAB = 3.0  # metres: the thickness of a cross-section
_BACK_TO_FRONT = (4, 5, 1, 3, 6, 8, 2, 7)


def _number(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def tables_shown(metrics: Metrics) -> list[TextTable]:
    figures = [
        [title_of(name), _number(value)]
        for name, value in metrics.plot.items()
        if "load" not in name
    ]
    names, *columns = metrics.classes.values()
    rows = [
        [name.replace("_", " ").capitalize(), *(_number(column[row]) for column in columns)]
        for row, name in enumerate(names)
    ]
    headings = ["Fuel", "Mass (kg)", "Load (kg/m²)", "Filled in (kg)", "In QUIC-Fire (kg)"]
    return [TextTable("Plot", ["Metric", "Value"], figures), TextTable("Dry fuel", headings, rows)]


def side_view(
    xyz: np.ndarray, fuel: np.ndarray, axes: list[int], most: tuple[int, int]
) -> Image.Image:
    """``xyz`` (N, 3) on two of its ``axes``, in at ``most`` so many pixels across and up."""
    flat = xyz[:, axes] - xyz[:, axes].min(axis=0)
    extent = np.maximum(flat.max(axis=0), 0.1)
    zoom = (most / extent).min()
    canvas = blank_canvas(*extent * zoom)
    for kind in map(Fuel, _BACK_TO_FRONT):
        pixels = flat[fuel == kind] * zoom
        for nudge in ([0, 0], [1, 0], [0, 1])[: 3 if len(xyz) < 40_000 else 1]:
            draw_pixels(canvas, pixels + nudge, FUEL_COLOURS[kind])
    return Image.fromarray(canvas)


def _views(scan: Thinned, fuel: np.ndarray, inside: np.ndarray) -> dict[str, Image.Image]:
    assert scan.height is not None
    rows = np.flatnonzero(inside)[:: 1 + len(scan) // 4_000_000]
    xyz, fuel, low = scan.xyz[rows], fuel[rows], scan.height[rows] < 2
    views = {}
    for axis, name in enumerate(("West to east", "South to north")):
        across = np.abs(xyz[:, 1 - axis] - np.median(xyz[::50, 1 - axis])) < SLAB / 2
        if across.any():
            views[f"{name}, {SLAB:g} m thick"] = side_view(
                xyz[across], fuel[across], [axis, 2], (980, 800)
            )
    if low.any():
        views["The lowest 2 m from above"] = side_view(xyz[low], fuel[low], [0, 1], (980, 800))
    return views


def _map(metric: str, values: np.ndarray) -> tuple[str, list[tuple[float, str]]]:
    ramp = colour_ramp(metric, values)
    stops, colours = [stop for stop, _ in ramp], np.array([ImageColor.getrgb(c) for _, c in ramp])
    pixels = np.stack([np.interp(values, stops, channel) for channel in colours.T], axis=-1)
    pixels[np.isnan(values)] = 215
    return embedded_image(Image.fromarray(pixels[::-1].astype(np.uint8))), ramp


def _chart(heights: np.ndarray, values: np.ndarray) -> tuple[str, float]:
    """The corners of a profile in a box of 100 by 100, and its largest value."""
    most = max(float(values.max()), 1e-9)
    corners = zip(100 * values / most, 100 - 100 * heights / heights[-1], strict=True)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners), most


def render_report(
    name: str,
    scan: Thinned,
    fuel: np.ndarray,
    inside: np.ndarray,
    metrics: Metrics,
    used: TextTable | None,
    by_rays: bool,
) -> str:
    """``inside`` (M,) are the scan's cells within the plot, and ``used`` the conversions."""
    heights, *_ = metrics.profile.values()
    mapped = {
        metric: values
        for metric, values in metrics.maps.items()
        if "load" not in metric or "foliage" in metric
    }
    return render_page(
        "silvapoint.fuel",
        name=name,
        by_rays=by_rays,
        tables=tables_shown(metrics),
        used=used,
        legend={
            kind.name.replace("_", " ").lower(): FUEL_COLOURS[kind] for kind in Fuel if kind > 0
        },
        views={title: embedded_image(view) for title, view in _views(scan, fuel, inside).items()},
        top=heights[-1],
        base=metrics.plot["canopy_base_height_m"],
        charts={
            title_of(metric): _chart(heights, values)
            for metric, values in metrics.profile.items()
            if values is not heights
        },
        maps={title_of(metric): _map(metric, values) for metric, values in mapped.items()},
    )
