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

SEEN = "#0b3d91"
INFERRED = "#3fa7f5"
UNASSIGNED = "#c8c8c8"
_PALE = {Component.LEAF: "#bfe3c8", Component.WOOD: "#e0a27c"}

# Hues are a golden angle apart. Saturation and brightness cycle too.
_GOLDEN_ANGLE = 0.381966  # turns
_SATURATIONS = (0.85, 0.65)
_BRIGHTNESSES = (0.9, 0.78, 0.66)
_PALETTE_SIZE = 60

# The view of a tree from the side.
_MARGIN = 0.05  # metres
_MAX_ASPECT_RATIO = 1.5  # width over height
_MIN_LINE_WIDTH = 0.3  # pixels; many thinner twigs would hide everything else
_MOSTLY_SEEN = 0.5  # share of a cylinder's length
# Its inset, the cross-section at breast height.
_INSET_SIZE = 130  # pixels
_CIRCLE_SHARE = 0.6  # of the inset's width
_SLICE_HALF_THICKNESS = 0.1  # metres
_AXIS_HALF_LENGTH = 0.3  # metres over which the stem's direction is taken

# The view of a plot from above.
_MAX_PLAN_POINTS = 1_500_000
_MIN_STEM_RADIUS = 2  # pixels
_LABEL_OFFSET = (7, -17)  # pixels


def tree_colours(tree_id: np.ndarray) -> np.ndarray:
    """Colours (N, 3) as bytes, far apart for neighbouring numbers, and grey for 0."""
    palette = [
        hsv_to_rgb(
            _GOLDEN_ANGLE * i % 1,
            _SATURATIONS[i % len(_SATURATIONS)],
            _BRIGHTNESSES[i % len(_BRIGHTNESSES)],
        )
        for i in range(_PALETTE_SIZE)
    ]
    colours = (np.array(palette) * 255).astype(np.uint8)[tree_id % _PALETTE_SIZE]
    colours[tree_id == 0] = ImageColor.getrgb(UNASSIGNED)
    return colours


def blank_canvas(width: float, height: float) -> np.ndarray:
    """A white image (H, W, 3) that holds the pixels from 0 to ``width`` and to ``height``."""
    return np.full((int(height) + 1, int(width) + 1, 3), 255, np.uint8)


def draw_pixels(canvas: np.ndarray, pixels: np.ndarray, colour: np.ndarray | str) -> None:
    """Set the ``pixels`` (N, 2), across and up, of ``canvas`` (H, W, 3). The last stays on top."""
    x, y = pixels.astype(np.int64).T
    height, width, _ = canvas.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    rgb = ImageColor.getrgb(colour) if isinstance(colour, str) else colour[inside]
    canvas[height - 1 - y[inside], x[inside]] = rgb


def embedded_image(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)
    return embedded_png(buffer.getvalue())


def _cross_section(model: Cylinders, xyz: np.ndarray) -> Image.Image:
    """The points at breast height, seen along the stem, and the circle of its DBH."""
    profile = stem_profile(model, BREAST_HEIGHT + _AXIS_HALF_LENGTH * np.array([-1, 0, 1]))
    below, centre, above = profile[:, :3]
    _, dbh, _ = profile[:, -1]
    image = Image.fromarray(blank_canvas(_INSET_SIZE - 1, _INSET_SIZE - 1))
    if np.isnan(above).any():
        return image
    axis = (above - below) / np.linalg.norm(above - below)
    x_axis = np.cross([0, 1, 0], axis) / np.hypot(axis[0], axis[2])
    offset = xyz[np.abs(xyz[:, 2] - centre[2]) < dbh + _SLICE_HALF_THICKNESS] - centre
    in_slice = np.abs(offset @ axis) < _SLICE_HALF_THICKNESS
    xy = offset[in_slice] @ np.column_stack([x_axis, np.cross(axis, x_axis)])
    middle = _INSET_SIZE / 2
    ImageDraw.Draw(image).circle((middle, middle), _CIRCLE_SHARE * middle, outline=INFERRED)
    canvas = np.array(image)
    pixels = _INSET_SIZE * (0.5 + _CIRCLE_SHARE * xy / dbh)
    draw_pixels(canvas, pixels, COMPONENT_COLOURS[Component.WOOD])
    return Image.fromarray(canvas)


def portrait(scan: Thinned, tree: Tree, height: int = 520) -> Image.Image:
    """A tree from its wider side: its points, its model over them, and its cross-section."""
    xyz = scan.xyz[tree.rows]
    component = scan.component[tree.rows]
    axes = [int(np.argmax(np.ptp(xyz[:, :2], axis=0))), 2]
    corner = np.minimum(xyz.min(axis=0), tree.position)[axes] - _MARGIN
    width_m, height_m = xyz.max(axis=0)[axes] - corner + _MARGIN
    pixels_per_metre = height / max(height_m, width_m / _MAX_ASPECT_RATIO)
    canvas = blank_canvas(width_m * pixels_per_metre + _INSET_SIZE, height - 1)
    for kind, colour in _PALE.items():
        draw_pixels(canvas, (xyz[component == kind][:, axes] - corner) * pixels_per_metre, colour)
    image = Image.fromarray(canvas)
    if model := tree.model:
        ends = np.stack([model.start, model.end], axis=1)[..., axes]
        ends = (ends - corner) * pixels_per_metre * [1, -1] + [0, height - 1]
        widths = 2 * model.radius * pixels_per_metre
        shown = np.flatnonzero(widths > min(_MIN_LINE_WIDTH, np.median(widths)))
        is_seen = model.seen[shown] > _MOSTLY_SEEN
        pen = ImageDraw.Draw(image)
        for rows, colour in ((shown[~is_seen], INFERRED), (shown[is_seen], SEEN)):
            for row in rows:
                pen.line(ends[row].ravel().tolist(), colour, max(round(widths[row]), 1))
        image.paste(_cross_section(model, xyz), (image.width - _INSET_SIZE, height - _INSET_SIZE))
    return image


def plan_view(inventory: Inventory, side: int = 900) -> Image.Image:
    """The plot from above in the trees' colours, with each stem's number."""
    xyz = inventory.scan.xyz
    tree_id = inventory.tree_ids()
    rows = np.flatnonzero(without_strays(xyz))[:: 1 + len(xyz) // _MAX_PLAN_POINTS]
    rows = rows[np.lexsort((xyz[rows, 2], tree_id[rows] > 0))]  # trees on top, and upwards
    xy = xyz[rows, :2]
    corner = xy.min(axis=0)
    extent = np.ptp(xy, axis=0)
    pixels_per_metre = side / max(extent.max(), 1)
    canvas = blank_canvas(*extent * pixels_per_metre)
    draw_pixels(canvas, (xy - corner) * pixels_per_metre, tree_colours(tree_id[rows]))
    image = Image.fromarray(canvas)
    pen = ImageDraw.Draw(image)
    for tree in inventory.trees:
        x, y = (tree.position[:2] - corner) * pixels_per_metre * [1, -1] + [0, image.height]
        if tree.dimensions:
            radius = np.nan_to_num(tree.dimensions.dbh_m) * pixels_per_metre / 2
            pen.circle((x, y), max(radius, _MIN_STEM_RADIUS), "black")
        position = (x + _LABEL_OFFSET[0], y + _LABEL_OFFSET[1])
        label = str(tree.tree_id)
        pen.text(position, label, "black", stroke_width=2, stroke_fill="white", font_size=15)
    return image
