"""What a forester measures on a tree, read from its cylinder model and its foliage."""

from dataclasses import dataclass

import numpy as np
import shapely

from silvapoint.scans.thinning import Thinned, cells, without_strays
from silvapoint.trees.qsm.cylinders import Cylinders
from silvapoint.trees.stems.detection import BREAST_HEIGHT

TAPER_STEP = 0.5  # metres between the diameters of a taper curve
OUTLINE_CELL_SIZE = 0.05  # metres; points are thinned to this before their hull is taken
MAX_OUTLINE_POINTS = 1_000_000  # of a plot; more are subsampled

# The crown base. These were set by hand against simulated trees.
CROWN_CELL_SIZE = 0.25  # metres; also the thickness of a layer
MIN_LEAF_CELLS_PER_BRANCH_CYLINDER = 0.2  # a tree with fewer is taken to be bare
MIN_CROWN_POINTS = 4
MIN_LAYER_SHARE = 0.12  # of the fullest layer's points; a sparser layer holds only sprouts
MAX_CROWN_GAP = 1.5  # metres

# Standard errors as shares of a volume, as found on simulated trees. They add in quadrature.
MEASURED_WOOD_ERROR = 0.035
INFERRED_STEM_ERROR = 0.25  # between or beyond the stem's measured sections
INFERRED_BRANCH_ERROR = 0.55  # of branches that follow from the pipe model
STAND_ERROR = 0.1  # of the whole tree, which neighbours hide and take parts of


@dataclass(frozen=True)
class Dimensions:
    """Columns of trees.csv. Heights count from the stem's base, and volumes include bark."""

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
    """The stem's x, y, z and diameter (H, 4) at ``heights`` (H,) above its base; NaN beyond it."""
    is_stem = model.order == 0
    joints = np.vstack([model.start[:1], model.end[is_stem]])
    joint_heights = np.maximum.accumulate(joints[:, 2] - joints[0, 2])
    x, y, z = (np.interp(heights, joint_heights, values, right=np.nan) for values in joints.T)
    middle_heights = (joint_heights[1:] + joint_heights[:-1]) / 2
    diameter = 2 * np.interp(heights, middle_heights, model.radius[is_stem])
    return np.column_stack([x, y, z, np.where(np.isnan(z), np.nan, diameter)])


def _stem_diameters(model: Cylinders, heights: np.ndarray) -> np.ndarray:
    return stem_profile(model, heights)[:, -1]


def taper(model: Cylinders) -> tuple[np.ndarray, np.ndarray]:
    """Heights (H,) up the stem, and its diameter (H,) at each."""
    stem_height = model.end[model.order == 0, 2].max() - model.start[0, 2]
    heights = np.arange(0, stem_height, TAPER_STEP)
    return heights, _stem_diameters(model, heights)


def volume_over(model: Cylinders, diameter: float) -> float:
    """The volume of all wood that is at least ``diameter`` metres thick."""
    return float(model.volume[2 * model.radius >= diameter].sum())


def outline_of(xyz: np.ndarray) -> shapely.Geometry:
    """The convex hull in plan of ``xyz`` (N, 3)."""
    xy = cells(xyz * [1, 1, 0], OUTLINE_CELL_SIZE)[0][:, :2]
    return shapely.convex_hull(shapely.linestrings(np.vstack([xy, xy[:1]])))


def plot_outline(scan: Thinned) -> shapely.Geometry:
    """The convex hull in plan of a scan without its stray points."""
    rows = np.flatnonzero(without_strays(scan.xyz))
    return outline_of(scan.xyz[rows[:: 1 + len(rows) // MAX_OUTLINE_POINTS]])


def _crown_base(model: Cylinders, foliage: np.ndarray) -> float:
    """The elevation at which the unbroken crown begins: of foliage, or else of branches."""
    leaf_cells = cells(foliage, CROWN_CELL_SIZE)[0]
    branch_ends = model.end[model.order > 0]
    in_leaf = len(leaf_cells) > MIN_LEAF_CELLS_PER_BRANCH_CYLINDER * len(branch_ends)
    z = (leaf_cells if in_leaf else branch_ends)[:, 2]
    if len(z) < MIN_CROWN_POINTS:
        return np.nan
    layer = ((z - z.min()) / CROWN_CELL_SIZE).astype(int)
    counts = np.bincount(layer)
    crown_layers = np.flatnonzero(counts > MIN_LAYER_SHARE * counts.max())
    # From the fullest layer down, the crown ends at the first gap.
    above_gaps = crown_layers[1:][np.diff(crown_layers) * CROWN_CELL_SIZE > MAX_CROWN_GAP]
    lowest_layer = above_gaps[above_gaps <= counts.argmax()].max(initial=crown_layers[0])
    return float(z[layer >= lowest_layer].min())


def measure_tree(
    model: Cylinders, top: float, foliage: np.ndarray, crown_area: float, in_stand: bool
) -> Dimensions:
    """``top`` is the elevation of the highest point, and ``foliage`` (N, 3) the tree's leaves."""
    volume = model.volume
    is_stem = model.order == 0
    base_z = model.start[0, 2]
    measured_volume = volume @ model.seen
    inferred_volume = volume * (1 - model.seen)
    std_errors = [
        MEASURED_WOOD_ERROR * measured_volume,
        STAND_ERROR * volume.sum() if in_stand else 0.0,
        INFERRED_STEM_ERROR * inferred_volume[is_stem].sum(),
        INFERRED_BRANCH_ERROR * inferred_volume[~is_stem].sum(),
    ]
    return Dimensions(
        height_m=top - base_z,
        dbh_m=float(_stem_diameters(model, np.array([BREAST_HEIGHT]))[0]),
        crown_base_m=_crown_base(model, foliage) - base_z,
        crown_area_m2=crown_area,
        volume_m3=float(volume.sum()),
        volume_sd_m3=float(np.linalg.norm(std_errors)),
        stem_volume_m3=float(volume[is_stem].sum()),
        branch_volume_m3=float(volume[~is_stem].sum()),
        seen_share=float(measured_volume / volume.sum()),
    )
