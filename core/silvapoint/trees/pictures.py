"""Draw trees. Pixels are set directly, since a plot has too many points and trees for charts."""

import io
from colorsys import hsv_to_rgb

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from silvapoint.labels import COMPONENT_COLOURS, Component
from silvapoint.reports.pages import embedded_png
from silvapoint.scans.thinning import Thinned, without_strays
from silvapoint.trees.dimensions import stem_profile
from silvapoint.trees.inventory import Inventory, Tree
from silvapoint.trees.qsm.cylinders import Cylinders
from silvapoint.trees.stems.detection import BREAST_HEIGHT

SEEN, INFERRED, UNASSIGNED = "#0b3d91", "#3fa7f5", "#c8c8c8"
_PALE = {Component.LEAF: "#bfe3c8", Component.WOOD: "#e0a27c"}
INSET = 130  # pixels


def tree_colours(tree_id: np.ndarray) -> np.ndarray:
    """Colours (N, 3) as bytes, far apart for neighbouring numbers, and grey for 0."""
    wheel = [
        hsv_to_rgb(0.381966 * n % 1, 0.85 - 0.2 * (n % 2), 0.9 - 0.12 * (n % 3)) for n in range(60)
    ]
    colours = (np.array(wheel) * 255).astype(np.uint8)[tree_id % 60]
    colours[tree_id == 0] = ImageColor.getrgb(UNASSIGNED)
    return colours


def draw_pixels(canvas: np.ndarray, pixels: np.ndarray, colour: np.ndarray | str) -> None:
    """Set the ``pixels`` (N, 2), across and up, of ``canvas`` (H, W, 3). The last stays on top."""
    across, up = pixels.astype(np.int64).T
    inside = (across >= 0) & (across < canvas.shape[1]) & (up >= 0) & (up < len(canvas))
    own = ImageColor.getrgb(colour) if isinstance(colour, str) else colour[inside]
    canvas[len(canvas) - 1 - up[inside], across[inside]] = own


def embedded_image(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)
    return embedded_png(buffer.getvalue())


def blank_canvas(width: float, height: float) -> np.ndarray:
    return np.full((int(height) + 1, int(width) + 1, 3), 255, np.uint8)


def _breast_section(model: Cylinders, xyz: np.ndarray) -> Image.Image:
    """The points within 10 cm of breast height, seen along the stem, and the circle of its DBH."""
    below, at, above = stem_profile(model, BREAST_HEIGHT + np.array([-0.3, 0, 0.3]))
    canvas = blank_canvas(INSET - 1, INSET - 1)
    if np.isnan(above[0]):
        return Image.fromarray(canvas)
    axis = (above - below)[:3] / np.linalg.norm((above - below)[:3])
    offset = xyz[np.abs(xyz[:, 2] - at[2]) < at[3] + 0.1] - at[:3]
    across = np.cross([0, 1, 0], axis) / np.hypot(axis[0], axis[2])
    flat = offset[np.abs(offset @ axis) < 0.1] @ np.column_stack([across, np.cross(axis, across)])
    image = Image.fromarray(canvas)
    ImageDraw.Draw(image).ellipse(
        [INSET * share for share in (0.2, 0.2, 0.8, 0.8)], outline=INFERRED
    )
    canvas = np.array(image)
    draw_pixels(canvas, INSET * (0.5 + 0.6 * flat / at[3]), COMPONENT_COLOURS[Component.WOOD])
    return Image.fromarray(canvas)


def portrait(scan: Thinned, tree: Tree, height: int = 520) -> Image.Image:
    """A tree from its wider side: its points, its model over them, and its breast section."""
    xyz, component = scan.xyz[tree.rows], scan.component[tree.rows]
    axes = [int(np.argmax(np.ptp(xyz[:, :2], axis=0))), 2]
    low = np.minimum(xyz.min(axis=0), tree.position)[axes] - 0.05
    extent = xyz.max(axis=0)[axes] - low + 0.05
    zoom = height / max(extent[1], extent[0] / 1.5)
    canvas = blank_canvas(extent[0] * zoom + INSET, height - 1)
    for kind, colour in _PALE.items():
        draw_pixels(canvas, (xyz[component == kind][:, axes] - low) * zoom, colour)
    image = Image.fromarray(canvas)
    if model := tree.model:
        ends = np.stack([model.start, model.end], axis=1)[..., axes]
        ends = (ends - low) * zoom * [1, -1] + [0, height - 1]
        pen, widths = ImageDraw.Draw(image), 2 * model.radius * zoom
        # Twigs far thinner than a pixel would hide everything else.
        shown = np.flatnonzero(widths > min(0.3, np.median(widths)))
        for row in shown[np.argsort(model.seen[shown] > 0.5, kind="stable")]:
            colour = SEEN if model.seen[row] > 0.5 else INFERRED
            pen.line(ends[row].ravel().tolist(), colour, max(round(widths[row]), 1))
        image.paste(_breast_section(model, xyz), (image.width - INSET, height - INSET))
    return image


def plan_view(inventory: Inventory, side: int = 900) -> Image.Image:
    """The plot from above in the trees' colours, with each stem's number."""
    xyz, tree_id = inventory.scan.xyz, inventory.tree_ids()
    rows = np.flatnonzero(without_strays(xyz))[:: 1 + len(xyz) // 1_500_000]
    rows = rows[np.argsort(xyz[rows, 2] + 1000 * (tree_id[rows] > 0), kind="stable")]
    corner, extent = xyz[rows, :2].min(axis=0), np.ptp(xyz[rows, :2], axis=0)
    zoom = side / max(extent.max(), 1)
    canvas = blank_canvas(*extent * zoom)
    draw_pixels(canvas, (xyz[rows, :2] - corner) * zoom, tree_colours(tree_id[rows]))
    image = Image.fromarray(canvas)
    pen = ImageDraw.Draw(image)
    for tree in inventory.trees:
        x, y = (tree.position[:2] - corner) * [zoom, -zoom] + [0, image.height]
        if tree.dimensions:
            pen.circle((x, y), max(np.nan_to_num(tree.dimensions.dbh_m) * zoom / 2, 2), "black")
        label = str(tree.tree_id)
        pen.text((x + 7, y - 17), label, "black", stroke_width=2, stroke_fill="white", font_size=15)
    return image
