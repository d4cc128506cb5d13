"""Pool points into voxels, in Morton order so that each voxel's children are adjacent."""

from dataclasses import dataclass

import numpy as np

from silvapoint_models.parallel import kernel, over_rows

FINEST_VOXEL = 0.02  # metres
GRAIN_BITS = 3  # points are first merged on a lattice 2**3 times finer than that
GRAIN = FINEST_VOXEL / 2**GRAIN_BITS
WIDEST = GRAIN * (2**21 - 1)  # metres that a 63-bit Morton code spans
# Scans are stored on decimal lattices. Cell borders lie just off those, so that rounding, which
# differs between local and map coordinates, never decides a point's cell.
_OFF_LATTICE = 0.4937


@dataclass(frozen=True)
class Voxels:
    """M occupied voxels: ascending Morton ``code`` (M,) and centroid ``xyz`` (M, 3), float32."""

    code: np.ndarray
    xyz: np.ndarray

    def __len__(self) -> int:
        return len(self.code)

    def __getitem__(self, rows: np.ndarray) -> Voxels:
        return Voxels(self.code[rows], self.xyz[rows])


@kernel
def _spread_bits(value: int) -> int:
    value = (value | value << 32) & 0x1F00000000FFFF
    value = (value | value << 16) & 0x1F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


@kernel
def _grain(coordinate: float, origin: float) -> int:
    return int((coordinate - origin) / GRAIN + _OFF_LATTICE)


@kernel
def _encode(start: int, stop: int, xyz: np.ndarray, origin: np.ndarray, code: np.ndarray) -> None:
    for row in range(start, stop):
        code[row] = 0
        for axis in range(3):
            code[row] |= _spread_bits(_grain(xyz[row, axis], origin[axis])) << axis


@kernel
def _gather_bits(value: int) -> int:
    value &= 0x1249249249249249
    value = (value | value >> 2) & 0x10C30C30C30C30C3
    value = (value | value >> 4) & 0x100F00F00F00F00F
    value = (value | value >> 8) & 0x1F0000FF0000FF
    value = (value | value >> 16) & 0x1F00000000FFFF
    return (value | value >> 32) & 0x1FFFFF


@kernel
def _distinct_grains(code: np.ndarray) -> np.ndarray:
    """Position (N, 3) of each sorted grain; repeats are NaN, so that they weigh nothing."""
    xyz = np.full((len(code), 3), np.nan, np.float32)
    for row in range(len(code)):
        if row == 0 or code[row] != code[row - 1]:
            for axis in range(3):
                xyz[row, axis] = _gather_bits(code[row] >> axis) * GRAIN
    return xyz


@kernel
def _merge(
    code: np.ndarray, xyz: np.ndarray, bits: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    parent = np.empty(len(code), np.int32)
    count = 0
    for row in range(len(code)):
        count += row == 0 or code[row] >> bits != code[row - 1] >> bits
        parent[row] = count - 1
    merged = np.empty(count, np.int64)
    total = np.zeros((count, 4))
    for row in range(len(code)):
        merged[parent[row]] = code[row] >> bits
        if not np.isnan(xyz[row, 0]):
            for axis in range(3):
                total[parent[row], axis] += xyz[row, axis]
            total[parent[row], 3] += 1
    centroid = np.empty((count, 3), np.float32)
    for row in range(count):
        for axis in range(3):
            centroid[row, axis] = total[row, axis] / total[row, 3]
    return merged, centroid, parent


@kernel
def bounds(xyz: np.ndarray) -> np.ndarray:
    """Lowest and highest corner (2, 3) of ``xyz`` (N, 3), many times faster than ``min(0)``."""
    corners = np.empty((2, 3))
    corners[0], corners[1] = np.inf, -np.inf
    for row in range(len(xyz)):
        for axis in range(3):
            corners[0, axis] = min(corners[0, axis], xyz[row, axis])
            corners[1, axis] = max(corners[1, axis], xyz[row, axis])
    return corners


def voxelise(xyz: np.ndarray, origin: np.ndarray | None = None) -> tuple[Voxels, np.ndarray]:
    """The finest voxels of finite ``xyz`` (N, 3), in metres, and each point's voxel (N,).

    Voxel coordinates start at ``origin``, or at the cloud's lowest corner. The result does not
    depend on where the cloud lies, on the order of its points, or on duplicates.
    """
    xyz = np.ascontiguousarray(xyz, np.float64)
    corner, far = bounds(xyz)
    origin = corner if origin is None else origin
    if (far - origin).max() > WIDEST:
        raise ValueError(f"Points span more than {WIDEST:.0f} m.")
    grains = grain_codes(xyz, origin)
    order = np.argsort(grains)
    voxels, parent = pool_grains(grains[order])
    voxel = np.empty_like(parent)
    voxel[order] = parent
    return voxels, voxel


def grain_codes(xyz: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Morton codes (N,) of the grains of ``xyz`` (N, 3), all within ``WIDEST`` above ``origin``."""
    codes = np.empty(len(xyz), np.int64)
    over_rows(_encode, len(xyz), np.ascontiguousarray(xyz, np.float64), origin, codes)
    return codes


def pool_grains(codes: np.ndarray, bits: int = GRAIN_BITS) -> tuple[Voxels, np.ndarray]:
    """Voxels ``2**bits`` grains wide for ascending grain ``codes`` (N,), and each one's voxel."""
    code, centroid, parent = _merge(codes, _distinct_grains(codes), 3 * bits)
    return Voxels(code, centroid), parent


@kernel
def decode(codes: np.ndarray) -> np.ndarray:
    """The whole-numbered x, y and z (N, 3) that Morton ``codes`` (N,) interleave."""
    indices = np.empty((len(codes), 3), np.int64)
    for row in range(len(codes)):
        for axis in range(3):
            indices[row, axis] = _gather_bits(codes[row] >> axis)
    return indices


def coarsen(voxels: Voxels) -> tuple[Voxels, np.ndarray]:
    """Voxels of twice the size, and each given voxel's parent (M,) among them."""
    code, centroid, parent = _merge(voxels.code, voxels.xyz, 3)
    return Voxels(code, centroid), parent
