"""Refuse scans that would be labelled wrongly, and find the returns in the air."""

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.scans.options import LabelOptions
from silvapoint.scans.screening.noise import find_noise
from silvapoint.scans.screening.orientation import check_orientation
from silvapoint.scans.screening.scale import check_scale
from silvapoint.scans.voxels import ScanVoxels
from silvapoint.woodleaf.suitability import check_density
from silvapoint_models.geometry.voxels import Voxels, coarsen

OVERVIEW_LEVELS = 3  # from voxels of 2 cm to voxels of 16 cm
FEWEST_IN_RAIN = 50  # voxels of noise; fewer are birds and strays, and no background


def overview_codes(codes: np.ndarray) -> np.ndarray:
    """For voxel ``codes`` (M,), those of the overview's voxels that hold them."""
    return codes >> 3 * OVERVIEW_LEVELS


def _overview(voxels: ScanVoxels) -> tuple[Voxels, np.ndarray]:
    """The whole scan in C coarse voxels, and the number (C,) of fine ones in each."""
    parts = []
    for rows in voxels.groups():
        coarse = voxels.gather(rows)
        counts = np.ones(len(coarse), np.int32)
        for _ in range(OVERVIEW_LEVELS):
            coarse, parent = coarsen(coarse)
            counts = np.bincount(parent, counts).astype(np.int32)
        parts.append((coarse.code, coarse.xyz, counts))
    code, xyz, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(code, kind="stable")
    return Voxels(code[order], xyz[order]), counts[order]


def _is_dense_enough(voxels: ScanVoxels, refuse: bool) -> bool:
    rows = voxels.rows_of(int(np.diff(voxels.starts).argmax()))
    try:
        check_density(voxels.gather(rows), voxels.point_count.gather(rows))
    except SilvapointError:
        if refuse:
            raise
        return False
    return True


def screen(
    voxels: ScanVoxels, options: LabelOptions, units_are_stated: bool, refuse_sparse: bool
) -> np.ndarray:
    """Check the scan, and return the ascending ``overview_codes`` of its noise."""
    if not _is_dense_enough(voxels, refuse_sparse):
        return np.empty(0, np.int64)  # every point would look like noise, and no stem would show
    overview, counts = _overview(voxels)
    is_noise = np.zeros(len(overview), bool)
    if options.filter_noise:
        is_noise = find_noise(overview.xyz, counts)
    xyz, kept_counts = overview.xyz[~is_noise], counts[~is_noise]
    if options.check_orientation:
        check_orientation(xyz, kept_counts)
    if not units_are_stated:
        check_scale(xyz, kept_counts)
    found = f"{counts[is_noise].sum():,} isolated returns, as from rain or dust, are unusable."
    if is_noise.sum() >= FEWEST_IN_RAIN:
        messages.warn(
            f"{found} A treetop that only a few beams hit cannot be told from them, so such a "
            "tree may come out a metre or two short."
        )
    elif is_noise.any():
        messages.note(found)
    return overview.code[is_noise]
