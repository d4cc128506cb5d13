"""Cut varied training crops out of labelled clouds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from silvapoint.woodleaf.training.examples import Example, ExamplePool, draw_example
from silvapoint_models.geometry.pyramid import Level, build_pyramid, stack_pyramids
from silvapoint_models.geometry.voxels import FINEST_VOXEL, Voxels, voxelise

# Points that thinning may leave of a whole cloud. Bare crowns keep more: once they are sparse,
# nothing tells them from foliage, and foliage is the likelier of the two.
SPARSEST_IN_LEAF = 2500
SPARSEST_BARE = 35_000
# Most crops are small, for variety. The others show the coarse levels what whole scans will.
CROP_VOXELS = (4000, 16_000)
WIDE_VOXELS = (16_000, 90_000)
WIDE_SHARE = 0.12
COPY_SHARE = (0.12, 0.4)  # of a crop's points that its thinned copy keeps
SMALLEST_COPY = 600  # points


@dataclass(frozen=True)
class CropBatch:
    """One or more crops. Each of the M finest voxels has a ``wood`` share and a ``weight``.

    ``pairs`` (T, 2) are the rows of one voxel in a crop and in its thinned copy, for the
    consistency loss.
    """

    pyramid: list[Level]
    wood: np.ndarray
    weight: np.ndarray
    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @staticmethod
    def join(crops: Sequence[CropBatch]) -> CropBatch:
        starts = np.cumsum([0, *(len(crop.wood) for crop in crops)])
        return CropBatch(
            stack_pyramids([crop.pyramid for crop in crops]),
            np.concatenate([crop.wood for crop in crops], dtype=np.float32),
            np.concatenate([crop.weight for crop in crops], dtype=np.float32),
            np.concatenate(
                [crop.pairs + start for crop, start in zip(crops, starts, strict=False)]
            ),
        )


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _nearest_rows(xyz: np.ndarray, centre: np.ndarray, count: int) -> np.ndarray:
    if len(xyz) <= count:
        return np.arange(len(xyz))
    offset = xyz - centre
    return np.sort(np.argpartition(np.einsum("ij,ij->i", offset, offset), count)[:count])


def thinned(rng: np.random.Generator, example: Example) -> tuple[np.ndarray, np.ndarray]:
    """A random subset of the points, as scans are often thinned before they are shared."""
    total = len(example.xyz)
    sparsest = SPARSEST_BARE if example.wood.all() else SPARSEST_IN_LEAF
    if total <= sparsest or rng.random() < 0.3:
        return example.xyz, example.wood
    rows = rng.choice(total, int(_log_uniform(rng, sparsest, total)), replace=False)
    return example.xyz.take(rows, axis=0), example.wood[rows]


def augmented(rng: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """``xyz`` (N, 3) randomly mirrored, scaled, rotated, tilted and jittered."""
    pose = Rotation.from_euler("zxy", [rng.uniform(0, 2 * np.pi), *rng.normal(0, 0.08, 2)])
    stretch = (
        _log_uniform(rng, 0.75, 1.3) * rng.uniform(0.92, 1.08, 3) * [rng.choice([-1, 1]), 1, 1]
    )
    xyz = pose.apply(xyz * stretch) + rng.normal(0, 0.006 * rng.random() ** 3, xyz.shape)
    return np.round(xyz, 2) if rng.random() < 0.1 else xyz  # files stored to the centimetre


def crop_centre(rng: np.random.Generator, example: Example, xyz: np.ndarray) -> np.ndarray:
    """The higher of two of the thinned ``xyz``: crowns are harder than stems, and sparser."""
    if example.crop_centres is not None:
        return xyz[np.square(xyz - rng.choice(example.crop_centres)).sum(axis=1).argmin()]
    return max(xyz[rng.integers(len(xyz), size=rng.integers(1, 3))], key=lambda point: point[2])


def _crop_of(
    voxels: Voxels, voxel: np.ndarray, wood: np.ndarray, rows: np.ndarray, depth: int
) -> CropBatch:
    """The ``rows`` of ``voxels``, labelled by the points' ``voxel`` and ``wood`` (N,)."""
    labelled = np.bincount(voxel, wood >= 0, len(voxels))
    share = np.bincount(voxel, wood == 1, len(voxels)) / np.maximum(labelled, 1)
    return CropBatch(build_pyramid(voxels[rows], depth), share[rows], np.sqrt(labelled[rows]))


def draw_crop(
    rng: np.random.Generator, example: Example, depth: int, with_thinned_copy: bool = False
) -> CropBatch:
    """A ball of points, thinned, rotated and scaled at random.

    If ``with_thinned_copy``, it may come with a thinner copy of itself.
    """
    xyz, wood = thinned(rng, example)
    size = int(_log_uniform(rng, *(WIDE_VOXELS if rng.random() < WIDE_SHARE else CROP_VOXELS)))
    centre = crop_centre(rng, example, xyz)
    rows = _nearest_rows(xyz, centre, 3 * size)
    xyz, wood = augmented(rng, xyz[rows] - centre), wood[rows]
    if rng.random() < 0.25:
        _, cell = voxelise(xyz * FINEST_VOXEL / _log_uniform(rng, 0.012, 0.07))
        rows = np.unique(cell, return_index=True)[1]
        xyz, wood = xyz[rows], wood[rows]

    voxels, voxel = voxelise(xyz)
    corner = xyz.min(axis=0)
    rows = _nearest_rows(voxels.xyz, -corner, size)
    crop = _crop_of(voxels, voxel, wood, rows, depth)
    if not with_thinned_copy or example.wood.all():
        return crop
    kept = np.isin(voxel, rows) & (rng.random(len(xyz)) < rng.uniform(*COPY_SHARE))
    if kept.sum() < SMALLEST_COPY:
        return crop
    copy_voxels, voxel = voxelise(xyz[kept], corner)
    copy_rows = np.arange(len(copy_voxels))
    pairs = np.column_stack(
        [np.searchsorted(voxels.code[rows], copy_voxels.code), len(rows) + copy_rows]
    )
    copy = _crop_of(copy_voxels, voxel, wood[kept], copy_rows, depth)
    return replace(CropBatch.join([crop, copy]), pairs=pairs)


def draw_displaced(rng: np.random.Generator, example: Example, depth: int) -> CropBatch:
    """For pretraining: a crop in which the points that were pushed aside stand for wood.

    To find them, a network has to learn which surfaces and lines the others lie on.
    """
    xyz = thinned(rng, example)[0]
    xyz = xyz[_nearest_rows(xyz, rng.choice(xyz), 3 * CROP_VOXELS[1])]
    sample = xyz[:: 1 + len(xyz) // 200]
    spacing = np.median(KDTree(xyz, balanced_tree=False).query(sample, [min(2, len(xyz))])[0])
    moved = rng.random(len(xyz)) < 0.25
    xyz = xyz + moved[:, None] * rng.normal(0, 1.5 * max(spacing, FINEST_VOXEL), xyz.shape)
    return draw_crop(rng, Example(xyz, moved.astype(np.int8)), depth)


def draw_batch(
    rng: np.random.Generator,
    pools: Sequence[ExamplePool],
    depth: int,
    voxels: int,
    draw: Callable[[np.random.Generator, Example, int], CropBatch] = draw_crop,
) -> CropBatch:
    """Crops from ``pools`` until they hold at least ``voxels`` voxels."""
    crops: list[CropBatch] = []
    while sum(len(crop.wood) for crop in crops) < voxels:
        crops.append(draw(rng, draw_example(rng, pools), depth))
    return CropBatch.join(crops)
