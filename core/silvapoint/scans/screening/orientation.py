"""Refuse a scan that is on its side or upside down.

Each of the six directions along the axes is tried as "up". Bare stems give the axis. The ground
under them, their taper and the crowns over them give the sign. A false refusal is worse than a
miss, so a scan without clear stems always passes. Lengths are metres. Constants marked "fitted"
were chosen on real scans of the test data, upright and turned.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.scans.screening.stem_search import (
    LARGEST_STEM_SHARE,
    NARROWEST_CROWN,
    Stems,
    central_part,
    find_stems,
)
from silvapoint_models.geometry.voxels import bounds

SHORTEST_TREE = 6.0  # anything shorter may be a branch or a shrub, which can point anywhere

GROUND_CELL = 0.64  # four voxels
GROUND_ROUGHNESS = 0.2  # largest second difference of the lowest points; fitted
GROUND_LAYER = 0.5  # holds more surface than a layer as thick that begins at...
ABOVE_GROUND = 1.0  # ...this height, unlike the flat face where a crown was cropped
GROUND_SHARE = 0.15  # of the occupied columns; fitted
FEWEST_GROUND_CELLS = 25  # about 10 m²

STEM_DOMINANCE = 3.0  # of the length of stems along another axis over that along z; fitted
CHANCE_STEM_LENGTH = 5.0  # branches give less along a wrong axis; fitted
CLEAR_STEM_SHARE = 0.05  # of the surface; upright stems with so much settle the axis; fitted
CLEAR_TAPER = 0.3  # mean correlation; fitted
CROWN_OFFSET = 0.1  # from the stems' middle up to the median voxel, as a share of height; fitted
TOP_ZONE = 0.03  # share of the height in which ground, but no crown, has twice the mean of voxels
STAND_STEMS = 5  # so many parallel stems are no accident...
STAND_STEM_LENGTH = 30.0  # ...if together they are this long

# A single tree. Shares are of its height.
FOOT_ZONE = 0.15  # in which the stem begins; fitted
SHALLOWEST_CROWN = 0.15  # above the bare stem
EVEN_STEM_LENGTH = 1.4  # metres; fitted
STOUT_STEM = 1 / 130  # diameter, which a dead leader or a limb does not reach; fitted


@dataclass(frozen=True)
class Turn:
    """A way in which a scan may lie, and the rotation that sets it upright."""

    state: str
    in_words: str
    matrix: tuple[tuple[int, int, int], ...]

    def applied_to(self, xyz: np.ndarray) -> np.ndarray:
        """``xyz`` (C, 3) turned, and measured from the lowest corner."""
        turned = xyz @ np.array(self.matrix, np.float32).T
        return np.asarray(turned - bounds(turned)[0].astype(np.float32))


UPRIGHT = Turn("upright", "0°", ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
UPSIDE_DOWN = Turn("upside down", "180° about the x axis", ((1, 0, 0), (0, -1, 0), (0, 0, -1)))
Y_UP = Turn("on its side, with y up", "90° about the x axis", ((1, 0, 0), (0, 0, -1), (0, 1, 0)))
Y_DOWN = Turn(
    "on its side, with -y up", "-90° about the x axis", ((1, 0, 0), (0, 0, 1), (0, -1, 0))
)
X_UP = Turn("on its side, with x up", "-90° about the y axis", ((0, 0, -1), (0, 1, 0), (1, 0, 0)))
X_DOWN = Turn("on its side, with -x up", "90° about the y axis", ((0, 0, 1), (0, 1, 0), (-1, 0, 0)))


class Support(IntEnum):
    """How much speaks for a direction being up."""

    NONE = 0
    WEAK = 1  # stems that seem to stand
    CROWNS = 2  # stems that clearly carry crowns
    GROUND = 3  # stems that rise from the ground


@dataclass(frozen=True)
class Evidence:
    """What is found once a scan is given the ``turn``."""

    turn: Turn
    support: Support
    stem_length: float  # metres in all
    stem_share: float  # of the scan's surface


def check_orientation(xyz: np.ndarray, counts: np.ndarray) -> None:
    """Raise if the scan is clearly not z up, and warn if it seems not to be.

    ``xyz`` (C, 3) are the centroids of its 16 cm voxels, in metres and without noise, and
    ``counts`` (C,) the numbers of occupied 2 cm voxels in them.
    """
    if len(xyz) == 0:
        return
    rows = central_part(xyz)
    xyz, counts = UPRIGHT.applied_to(xyz[rows]), counts[rows]
    if xyz.max() < SHORTEST_TREE:
        return
    upright, inverted = _along_axis(xyz, counts, UPRIGHT, UPSIDE_DOWN)
    if upright.support is Support.GROUND and upright.stem_length >= CHANCE_STEM_LENGTH:
        return
    has_ground = _has_ground(xyz, counts)
    rivals = [inverted] if inverted.support > upright.support and not has_ground else []
    if upright.stem_share < CLEAR_STEM_SHARE:
        sideways = _along_axis(xyz, counts, Y_UP, Y_DOWN) + _along_axis(xyz, counts, X_UP, X_DOWN)
        rivals += [rival for rival in sideways if _outweighs(rival, upright, has_ground)]
    if not rivals:
        return
    best = max(rivals, key=lambda rival: (rival.support, rival.stem_length))
    if best.support is Support.WEAK:
        messages.warn(_message("may be", best))
    else:
        raise SilvapointError(_message("is", best))


def _outweighs(sideways: Evidence, upright: Evidence, has_ground: bool) -> bool:
    """Whether more speaks for another axis than for z, along which there may be ground."""
    dominates = sideways.stem_length >= STEM_DOMINANCE * upright.stem_length
    if has_ground:
        # A slope is ground along two axes, so only a whole stand can tell them apart.
        is_stand = sideways.stem_length >= STAND_STEM_LENGTH
        is_stand &= sideways.stem_share >= CLEAR_STEM_SHARE
        return sideways.support is Support.GROUND and dominates and is_stand
    if sideways.support is Support.GROUND:
        return sideways.stem_length >= upright.stem_length
    return dominates and sideways.support > upright.support


def _along_axis(
    xyz: np.ndarray, counts: np.ndarray, turn: Turn, opposite: Turn
) -> tuple[Evidence, Evidence]:
    """The evidence for both directions of one axis, which share their stems."""
    turned = turn.applied_to(xyz)
    stems = find_stems(turned, counts)
    mirrored = stems.mirrored(turned[:, 2].max())
    return (
        _evidence(turn, turned, counts, stems),
        _evidence(opposite, opposite.applied_to(xyz), counts, mirrored),
    )


def _evidence(turn: Turn, xyz: np.ndarray, counts: np.ndarray, stems: Stems) -> Evidence:
    """The evidence that z is up in ``xyz`` (C, 3), which has been given the ``turn``."""
    length, share = float(stems.length.sum()), float(stems.surface.sum() / counts.sum())
    if len(stems) == 0:
        support = Support.NONE
    elif _has_ground(xyz, counts):
        support = Support.GROUND
    elif share > LARGEST_STEM_SHARE:
        support = Support.NONE
    elif len(stems) >= STAND_STEMS and length >= STAND_STEM_LENGTH:
        support = _support_of_stand(stems, xyz, turn)
    else:
        support = _support_of_tree(stems, xyz)
    return Evidence(turn, support, length, share)


def _crowns_are_above(stems: Stems, z: np.ndarray) -> bool:
    """Whether most of the heights ``z`` (C,) are above the stems, and they thin out at the top."""
    height = z.max()
    offset = np.median(z) - np.average(stems.middle[:, 2], weights=stems.surface)
    thins_out = np.mean(z > (1 - TOP_ZONE) * height) < 2 * TOP_ZONE
    return bool(height >= SHORTEST_TREE and offset >= CROWN_OFFSET * height and thins_out)


def _support_of_stand(stems: Stems, xyz: np.ndarray, turn: Turn) -> Support:
    """For many stems with no ground, among the voxels ``xyz`` (C, 3)."""
    under_crowns = _crowns_are_above(stems, xyz[:, 2])
    taper = np.average(stems.taper, weights=stems.surface)
    if turn is not UPSIDE_DOWN:
        if under_crowns:
            return Support.CROWNS
        return Support.WEAK if taper > 0 and turn is not UPRIGHT else Support.NONE
    # Upright stems that were cropped above a rough understorey differ only in their taper.
    if not under_crowns or taper < -CLEAR_TAPER:
        return Support.NONE
    return Support.CROWNS if taper > CLEAR_TAPER else Support.WEAK


def _support_of_tree(stems: Stems, xyz: np.ndarray) -> Support:
    """For a few stems with no ground, among the voxels ``xyz`` (C, 3)."""
    *widths, height = bounds(xyz)[1]
    foot = stems.middle[:, 2] - stems.length / 2
    is_trunk = (
        (foot <= FOOT_ZONE * height)
        & (foot + stems.length <= (1 - SHALLOWEST_CROWN) * height)
        & (stems.even_length >= EVEN_STEM_LENGTH)
        & (stems.diameter * NARROWEST_CROWN < max(widths))
    )
    if not is_trunk.any() or not _crowns_are_above(stems, xyz[:, 2]):
        return Support.NONE
    is_stout = (stems.diameter >= STOUT_STEM * height) | (stems.taper > CLEAR_TAPER)
    if (is_trunk & is_stout).any() and height >= max(widths):
        return Support.CROWNS
    return Support.WEAK


def _has_ground(xyz: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the underside of the voxels is a smooth, thin sheet, at whatever slope."""
    i, j = (xyz[:, :2] / GROUND_CELL).astype(np.int64).T
    shape = (i.max() + 1, j.max() + 1)
    column = i * shape[1] + j
    lowest = np.full(shape[0] * shape[1], np.inf, xyz.dtype)
    np.minimum.at(lowest, column, xyz[:, 2])
    height = xyz[:, 2] - lowest[column]
    in_layer = np.bincount(column, counts * (height < GROUND_LAYER), len(lowest))
    is_above = (height >= ABOVE_GROUND) & (height < ABOVE_GROUND + GROUND_LAYER)
    above = np.bincount(column, counts * is_above, len(lowest))

    surface = np.where(np.isfinite(lowest), lowest, np.nan).reshape(shape)
    smooth = np.zeros(shape, bool)
    smooth[1:-1, 1:-1] = (abs(np.diff(surface[:, 1:-1], 2, axis=0)) < GROUND_ROUGHNESS) & (
        abs(np.diff(surface[1:-1], 2, axis=1)) < GROUND_ROUGHNESS
    )
    sheet = smooth.ravel()
    is_wide = sheet.sum() >= max(FEWEST_GROUND_CELLS, GROUND_SHARE * np.isfinite(lowest).sum())
    return bool(is_wide and in_layer[sheet].sum() > 2 * above[sheet].sum())


def _message(verb: str, evidence: Evidence) -> str:
    turn = evidence.turn
    where = "on the ground" if evidence.support is Support.GROUND else "upright"
    rows = " / ".join(" ".join(map(str, (*row, 0))) for row in turn.matrix)
    return (
        f"The scan {verb} {turn.state}: seen that way, {evidence.stem_length:.0f} m of stem "
        f"stand {where}. Silvapoint needs z up. "
        f"Rotate it by {turn.in_words}: in CloudCompare, choose Edit > Apply Transformation and "
        f"enter the rows {rows} / 0 0 0 1. If it really lies so, turn off 'check_orientation'."
    )
