"""What a forester measures on a tree."""

from dataclasses import dataclass

import numpy as np
import shapely

from silvapoint.scans.thinning import Thinned, cells, without_strays
from silvapoint.trees.qsm.cylinders import Cylinders
from silvapoint.trees.stems.detection import BREAST_HEIGHT

CROWN_CELL = 0.25  # metres
SPARSEST_CROWN = 0.12  # share of its widest layer; less is sprouts
CROWN_GAP = 1.5  # metres
TAPER_STEP = 0.5  # metres
# Standard errors, as shares of the volume: of measured wood, of a stem between or beyond its
# measured sections, and of branches that follow from the pipe model.
SEEN_ERROR, HIDDEN_STEM_ERROR, HIDDEN_BRANCH_ERROR = 0.035, 0.25, 0.55
STAND_ERROR = 0.1  # neighbours hide a tree, and take parts of its crown


@dataclass(frozen=True)
class Dimensions:
    """Metres, and cubic metres of wood with its bark."""

    height_m: float
    dbh_m: float
    crown_base_m: float
    crown_area_m2: float
    volume_m3: float
    volume_sd_m3: float
    stem_volume_m3: float
    branch_volume_m3: float
    seen_share: float


def stem_profile(model: Cylinders, heights: np.ndarray) -> np.ndarray:
    """The stem's centre and diameter (H, 4) at ``heights`` (H,) above its foot; NaN beyond it."""
    stem = model.order == 0
    nodes = np.vstack([model.start[:1], model.end[stem]])
    rise = np.maximum.accumulate(nodes[:, 2] - nodes[0, 2])
    centre = [np.interp(heights, rise, along, right=np.nan) for along in nodes.T]
    diameter = 2 * np.interp(heights, (rise[1:] + rise[:-1]) / 2, model.radius[stem])
    return np.column_stack([*centre, diameter + 0 * centre[0]])


def taper(model: Cylinders) -> tuple[np.ndarray, np.ndarray]:
    """Heights (H,) up the stem, and its diameter (H,) at each."""
    top = model.end[model.order == 0, 2].max() - model.start[0, 2]
    heights = np.arange(0, top, TAPER_STEP)
    return heights, stem_profile(model, heights)[:, 3]


def volume_over(model: Cylinders, diameter: float) -> float:
    """The volume of all wood that is at least ``diameter`` metres thick."""
    return float(model.volume[2 * model.radius >= diameter].sum())


def outline_of(xyz: np.ndarray) -> shapely.Geometry:
    """The convex hull in plan of ``xyz`` (N, 3)."""
    flat = cells(xyz * [1, 1, 0], 0.05)[0][:, :2]
    return shapely.convex_hull(shapely.linestrings(np.vstack([flat, flat[:1]])))


def plot_outline(scan: Thinned) -> shapely.Geometry:
    rows = np.flatnonzero(without_strays(scan.xyz))
    return outline_of(scan.xyz[rows[:: 1 + len(rows) // 1_000_000]])


def _crown_base(model: Cylinders, foliage: np.ndarray) -> float:
    """The elevation at which the unbroken crown begins: of foliage, or else of branches."""
    leafy, twigs = cells(foliage, CROWN_CELL)[0], model.end[model.order > 0]
    crown = leafy if len(leafy) > 0.2 * len(twigs) else twigs
    if len(crown) < 4:
        return np.nan
    layer = ((crown[:, 2] - crown[:, 2].min()) / CROWN_CELL).astype(int)
    width = np.bincount(layer)
    full = np.flatnonzero(width > SPARSEST_CROWN * width.max())
    # From the widest layer down, the crown ends at the first gap.
    gaps = np.flatnonzero((np.diff(full) * CROWN_CELL > CROWN_GAP) & (full[1:] <= width.argmax()))
    return float(crown[layer >= full[gaps[-1] + 1 if len(gaps) else 0], 2].min())


def measure_tree(
    model: Cylinders, top: float, foliage: np.ndarray, crown_area: float, in_stand: bool
) -> Dimensions:
    """``top`` is the elevation of the highest point, and ``foliage`` (N, 3) the tree's leaves."""
    volume, stem, foot = model.volume, model.order == 0, model.start[0, 2]
    seen, hidden = volume @ model.seen, volume * (1 - model.seen)
    errors = [
        SEEN_ERROR * seen,
        STAND_ERROR * volume.sum() * in_stand,
        HIDDEN_STEM_ERROR * hidden[stem].sum(),
        HIDDEN_BRANCH_ERROR * hidden[~stem].sum(),
    ]
    return Dimensions(
        height_m=top - foot,
        dbh_m=float(stem_profile(model, np.array([BREAST_HEIGHT]))[0, 3]),
        crown_base_m=_crown_base(model, foliage) - foot,
        crown_area_m2=crown_area,
        volume_m3=float(volume.sum()),
        volume_sd_m3=float(np.linalg.norm(errors)),
        stem_volume_m3=float(volume[stem].sum()),
        branch_volume_m3=float(volume[~stem].sum()),
        seen_share=float(seen / volume.sum()),
    )
