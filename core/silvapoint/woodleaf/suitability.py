"""Tell scans that the model can label from those it would label wrongly."""

import numpy as np
from scipy.spatial import KDTree

from silvapoint.errors import SilvapointError
from silvapoint.terrain.columns import columns_of
from silvapoint_models.geometry.voxels import Voxels
from silvapoint_models.parallel import core_count

WIDEST_SPACING = 0.16  # metres between neighbouring points, at the median
WIDEST_SPACING_FROM_ABOVE = 0.06
TALLEST_FOREST = 200.0  # metres; more than any tree on a cliff
_UNITS = "If the coordinates are not metres, set 'units' to ft, cm or mm."


def check_density(voxels: Voxels, point_count: np.ndarray) -> None:
    """Raise unless ``voxels`` with ``point_count`` (M,) points are like a terrestrial scan's."""
    columns = columns_of(voxels.xyz, 1.0)
    height = voxels.xyz[:, 2] - columns.lowest[columns.column, 2].astype(np.float32)
    # Voxels that share their parents are at most a few centimetres apart.
    parents = 1 + np.count_nonzero(np.diff(voxels.code >> 6))
    if parents > len(voxels) / 2:
        _check_spacing(voxels, point_count, columns.column, height)
    # Wrong units stretch heights; columns that mix crown and stem show that best.
    every = 1 + len(height) // 10_000
    # So does one stray point under a tree, but that leaves the bulk of the elevations alone.
    bulk = np.ptp(np.quantile(voxels.xyz[::every, 2], [0.01, 0.99]))
    tall = float(min(np.quantile(height[::every], 0.9), bulk))
    if tall > TALLEST_FOREST:
        raise SilvapointError(
            f"The vegetation would be over {tall:,.0f} m tall, and at most {TALLEST_FOREST:.0f} m "
            f"is supported. {_UNITS}"
        )


def _check_spacing(
    voxels: Voxels, point_count: np.ndarray, column: np.ndarray, height: np.ndarray
) -> None:
    voxel = np.arange(len(voxels)).repeat(point_count)
    sample = voxels.xyz[voxel[:: 1 + len(voxel) // 2000]]
    tree = KDTree(voxels.xyz, leafsize=64, compact_nodes=False, balanced_tree=False)
    spacing = float(np.median(tree.query(sample, [2], workers=core_count())[0]))
    found = f"Neighbouring points are {spacing:.2f} m apart at the median"
    if spacing > WIDEST_SPACING:
        raise SilvapointError(
            f"{found}, and 0.002 to {WIDEST_SPACING} m is supported. {_UNITS} Airborne lidar is "
            "too sparse to tell wood from leaves: use a terrestrial or mobile scan."
        )
    if spacing > WIDEST_SPACING_FROM_ABOVE and _seen_from_above(column, height):
        raise SilvapointError(
            f"{found} and lie on top of the canopy, as in airborne lidar, which needs "
            f"{WIDEST_SPACING_FROM_ABOVE} m or less. Use a terrestrial or mobile scan."
        )


def _seen_from_above(column: np.ndarray, height: np.ndarray) -> bool:
    """Whether a stand's points crowd the top of its square-metre columns."""
    top = np.zeros(column.max() + 1, np.float32)
    np.maximum.at(top, column, height)
    forest = (top > 8)[column] & (height > 2)
    if np.count_nonzero(top > 8) < 100 or not forest.any():
        return False
    return bool(np.median(height[forest] / top[column[forest]]) > 0.68)
