"""Refuse a scan without stated units whose trees have the sizes of trees measured in feet.

Only height can show it, since a tree of 15 m in feet is a plausible giant of 49 m. The heights
below are round numbers from what trees are known to reach, and are not fitted.
"""

import numpy as np
from scipy.spatial import KDTree

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.scans.screening.stem_search import (
    LARGEST_STEM_SHARE,
    NARROWEST_CROWN,
    central_part,
    find_stems,
)

FOOT = 0.3048  # metres
UNUSUAL_HEIGHT = 55.0  # metres, which few forests reach
RARE_HEIGHT = 75.0  # metres, which few species reach, and only on massive stems
EXTREME_HEIGHT = 100.0  # metres, which a few hundred trees reach
GIANT_SLENDERNESS = 65.0  # height over diameter, set just under that of the real test plots
STAND_STEMS = 5  # so many slender giants are no exception
THIN_STEM = 0.35  # metres; in feet, only a sapling is thinner
LEAST_STEM_SURFACE = 200  # 2 cm voxels; fewer may line up by chance
MEASURED_STEMS = 30  # the ones with most surface
CROWN_RADIUS = 5.0  # metres around a stem, in which its top is sought


def check_scale(xyz: np.ndarray, counts: np.ndarray) -> None:
    """Raise if an upright scan is clearly in feet, and warn if it seems to be.

    ``xyz`` (C, 3) are the centroids of its 16 cm voxels, taken as metres and without noise, and
    ``counts`` (C,) the numbers of occupied 2 cm voxels in them.
    """
    if len(xyz) == 0 or np.ptp(xyz[:, 2]) < UNUSUAL_HEIGHT:
        return
    rows = central_part(xyz[:, :2])
    xyz, counts = xyz[rows], counts[rows]
    # Shrunk, because the points of a scan in feet lie too far apart to form stems.
    stems = find_stems(xyz * np.float32(FOOT), counts)
    has_crowns = stems.surface.sum() <= LARGEST_STEM_SHARE * counts.sum()
    if stems.surface.sum() < LEAST_STEM_SURFACE or not has_crowns:
        return
    largest = np.argsort(-stems.surface, kind="stable")[:MEASURED_STEMS]
    places = stems.middle[largest, :2] / FOOT
    height = float(np.median([_tree_height(xyz, x, y) for x, y in places]))
    diameter = float(np.median(stems.diameter[largest])) / FOOT
    width = min(np.ptp(xyz[:, 0]), np.ptp(xyz[:, 1]))
    is_tree = THIN_STEM <= diameter <= width / NARROWEST_CROWN
    if height < UNUSUAL_HEIGHT or not is_tree:
        return
    is_slender = height > GIANT_SLENDERNESS * diameter
    # Thin stems under real giants are given their height, and would pass for slender giants.
    has_thin_stems = np.quantile(stems.diameter, 0.25) / FOOT < THIN_STEM
    is_stand = _tree_count(places) >= STAND_STEMS and not has_thin_stems
    if height >= EXTREME_HEIGHT or (is_slender and (is_stand or height >= RARE_HEIGHT)):
        raise SilvapointError(_message("is", height, diameter))
    if is_slender or height >= RARE_HEIGHT:
        messages.warn(_message("may be", height, diameter))


def _tree_height(xyz: np.ndarray, x: float, y: float) -> float:
    """The vertical extent of the voxels ``xyz`` (C, 3) around a stem."""
    strip = xyz[abs(xyz[:, 0] - x) <= CROWN_RADIUS]
    distance = np.hypot(strip[:, 0] - x, strip[:, 1] - y)
    z = strip[:, 2]
    # The foot is sought more closely, so that a slope adds little.
    foot = z[distance <= CROWN_RADIUS / 2].min(initial=np.inf)
    return float(max(z[distance <= CROWN_RADIUS].max(initial=-np.inf) - foot, 0))


def _tree_count(places: np.ndarray) -> int:
    """How many trees there are among the lengths of stem at the ``places`` (S, 2)."""
    pairs = KDTree(places).query_pairs(CROWN_RADIUS, output_type="ndarray")
    return len(places) - len(np.unique(pairs[:, 1]))


def _message(verb: str, height: float, diameter: float) -> str:
    return (
        f"The scan {verb} in feet: as metres, its trees would be about {height:.0f} m tall with "
        f"stems {diameter:.1f} m thick, and as feet {height * FOOT:.0f} m and "
        f"{diameter * FOOT:.2f} m. No units are stated, so set 'units' to ft, or to m if they are "
        "metres."
    )
