"""The network's one spatial operator, as CPU kernels.

For target ``i`` and channel ``c`` it is the maximum, over the linked sources ``j``, of
``values[j, c] + offset(i, j) @ bearing[:, c]``. ``bearing`` is a learned direction per
channel, which makes it sensitive to orientation at the cost of three multiplications instead
of a layer per link.
"""

import numpy as np

from silvapoint_models.parallel import kernel


@kernel
def _offset(
    source: np.ndarray, target: np.ndarray, offset_scale: np.ndarray, row: int, other: np.uint32
) -> tuple[float, float, float]:
    return (
        (source[other, 0] - target[row, 0]) * offset_scale[row],
        (source[other, 1] - target[row, 1]) * offset_scale[row],
        (source[other, 2] - target[row, 2]) * offset_scale[row],
    )


@kernel
def gather_max(
    start: int,
    stop: int,
    values: np.ndarray,
    bearing: np.ndarray,
    index: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    offset_scale: np.ndarray,
    out: np.ndarray,
    argmax: np.ndarray | None,
) -> None:
    """Fill ``out`` (M, C) and, if given, the ``argmax`` (M, C) of each maximum.

    Links are taken four at a time, which keeps the running maximum in a register.
    """
    for row in range(start, stop):
        for first in range(0, index.shape[1], 4):
            a, b = np.uint32(index[row, first]), np.uint32(index[row, first + 1])
            c, d = np.uint32(index[row, first + 2]), np.uint32(index[row, first + 3])
            if first and a == index[row, first - 1]:
                break  # the rest of the row is filler
            ax, ay, az = _offset(source, target, offset_scale, row, a)
            bx, by, bz = _offset(source, target, offset_scale, row, b)
            cx, cy, cz = _offset(source, target, offset_scale, row, c)
            dx, dy, dz = _offset(source, target, offset_scale, row, d)
            for channel in range(values.shape[1]):
                x, y, z = bearing[0, channel], bearing[1, channel], bearing[2, channel]
                from_a = values[a, channel] + ax * x + ay * y + az * z
                from_b = values[b, channel] + bx * x + by * y + bz * z
                from_c = values[c, channel] + cx * x + cy * y + cz * z
                from_d = values[d, channel] + dx * x + dy * y + dz * z
                held = out[row, channel] if first else from_a
                largest = max(max(max(from_a, from_b), max(from_c, from_d)), held)
                out[row, channel] = largest
                if argmax is not None:
                    best = np.uint32(argmax[row, channel])
                    best = d if from_d == largest else best
                    best = c if from_c == largest else best
                    best = b if from_b == largest else best
                    argmax[row, channel] = a if from_a == largest else best


@kernel
def scatter_gradient(
    gradient: np.ndarray,
    argmax: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    offset_scale: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Gradients of ``values`` (N, C) and ``bearing`` (3, C), given that of ``out`` (M, C)."""
    channels = gradient.shape[1]
    to_values = np.zeros((len(source), channels), np.float32)
    to_bearing = np.zeros((3, channels), np.float32)
    for row in range(len(gradient)):
        tx, ty, tz, scale = target[row, 0], target[row, 1], target[row, 2], offset_scale[row]
        for channel in range(channels):
            other, share = np.uint32(argmax[row, channel]), gradient[row, channel]
            to_values[other, channel] += share
            to_bearing[0, channel] += share * scale * (source[other, 0] - tx)
            to_bearing[1, channel] += share * scale * (source[other, 1] - ty)
            to_bearing[2, channel] += share * scale * (source[other, 2] - tz)
    return to_values, to_bearing
