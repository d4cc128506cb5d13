"""Describe the shape of each voxel's neighbourhood."""

import math

import numpy as np

from silvapoint_models.parallel import kernel, over_rows

SHAPE_FEATURES = 16


@kernel
def _describe(
    start: int,
    stop: int,
    xyz: np.ndarray,
    neighbours: np.ndarray,
    size: float,
    features: np.ndarray,
    offset_scale: np.ndarray,
) -> None:
    count = neighbours.shape[1]
    floor = (0.02 * size) ** 2  # keeps lone voxels and perfect planes finite
    for row in range(start, stop):
        mx = my = mz = xx = yy = zz = xy = xz = yz = 0.0
        closest = 0.0
        for rank in range(1, count):
            other = np.uint32(neighbours[row, rank])
            x = np.float64(xyz[other, 0] - xyz[row, 0])
            y = np.float64(xyz[other, 1] - xyz[row, 1])
            z = np.float64(xyz[other, 2] - xyz[row, 2])
            mx, my, mz = mx + x, my + y, mz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
            if rank == 2:
                closest = xx + yy + zz
        mx, my, mz = mx / count, my / count, mz / count
        xx = xx / count - mx * mx + floor
        yy = yy / count - my * my + floor
        zz = zz / count - mz * mz + floor
        trace = xx + yy + zz
        xx, yy, zz = xx / trace, yy / trace, zz / trace
        xy = (xy / count - mx * my) / trace
        xz = (xz / count - mx * mz) / trace
        yz = (yz / count - my * mz) / trace
        scale = 1 / math.sqrt(trace)
        mx, my, mz = mx * scale, my * scale, mz * scale

        # Eigenvalues sum to 1. Newton's method climbs to the smallest from 0 without overshooting.
        a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        d, e, f = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        minors, determinant = a + b + c, xx * a + xy * d + xz * e
        least = 0.0
        for _ in range(4):
            slope = (3 * least - 2) * least + minors
            least -= (((least - 1) * least + minors) * least - determinant) / (slope + 1e-9)
        half = (1 - least) / 2
        split = math.sqrt(max(half * half - minors + 2 * half * least, 0.0))
        mahalanobis = a * mx * mx + b * my * my + c * mz * mz
        mahalanobis += 2 * (d * mx * my + e * mx * mz + f * my * mz)

        offset_scale[row] = scale
        out = features[row]
        out[0] = 6 * (half + split) - 3.6
        out[1] = 8 * math.sqrt(max(half - split, 0.0)) - 4
        out[2] = 8 * math.sqrt(max(least, 0.0)) - 2.2
        out[3] = 4 * zz - 1.3
        out[4] = 5 * c / minors - 1.6  # how horizontal the neighbourhood is
        out[5] = -1.5 * math.log(np.float32(scale * size)) - 1
        out[6] = 4 * math.sqrt(closest / trace) - 3.5
        out[7] = 4 * math.sqrt(mx * mx + my * my + mz * mz) - 2
        out[8] = 1.5 * math.sqrt(max(mahalanobis / (determinant + 1e-12), 0.0)) - 2
        out[9], out[10], out[11] = 3 * mx, 3 * my, 3 * mz
        out[12], out[13], out[14], out[15] = 3 * (xx - yy), 6 * xy, 6 * xz, 6 * yz


def describe(xyz: np.ndarray, neighbours: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Features (M, 16) of roughly unit scale, and one over each neighbourhood's spread (M,).

    ``neighbours`` (M, K) are those of the first M of ``xyz``. The features are the eigenvalue
    shares, verticality, spread against the voxel ``size``, distance to the two nearest voxels,
    the voxel's offset from its neighbours, and the orientation of their covariance.
    """
    features = np.empty((len(neighbours), SHAPE_FEATURES), np.float32)
    offset_scale = np.empty(len(neighbours), np.float32)
    over_rows(_describe, len(neighbours), xyz, neighbours, size, features, offset_scale, chunk=8192)
    return features, offset_scale
