"""Intersect one scanner position's beams with rods and blades.

Beams lie on a grid of azimuth (columns) and elevation (rows). Each solid visits only the beams
within its angular bounds, so empty sky costs nothing, and the share of a beam's footprint that
a solid covers follows from their geometry. All coordinates are relative to the scanner.
"""

import math

import numpy as np

from silvapoint_models.parallel import kernel

HITS_PER_BEAM = 4
MIN_COVERAGE = 0.03  # share of a footprint below which a hit is ignored
MIN_RANGE = 0.3  # metres

Vector = tuple[float, float, float]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _plus(a: Vector, scale: float, b: Vector) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@kernel
def _vector(row: np.ndarray, first: int) -> Vector:
    return np.float64(row[first]), np.float64(row[first + 1]), np.float64(row[first + 2])


@kernel
def _overlap(distance: float, half_width: float, footprint: float) -> float:
    """Share of a footprint covered by a strip whose centre is ``distance`` from the beam's."""
    covered = min(distance + half_width, footprint) - max(distance - half_width, -footprint)
    return covered / (2 * footprint)


@kernel
def _hit_rod(beam: Vector, rod: np.ndarray, footprint: float) -> tuple[float, float]:
    """Range and covered share for ``rod``: centre, half-axis, then the two radii."""
    centre, half = _vector(rod, 0), _vector(rod, 3)
    half_length = math.sqrt(_dot(half, half))
    cosine = _dot(beam, half) / half_length
    sine2 = max(1 - cosine * cosine, 1e-6)
    centre_along = _dot(centre, half) / half_length
    closest = (_dot(centre, beam) - cosine * centre_along) / sine2
    along = closest * cosine - centre_along
    gap = _plus(_plus(centre, along / half_length, half), -closest, beam)
    miss2 = _dot(gap, gap)
    radius = depth = 0.0
    for _ in range(2):  # the radius depends on where the beam lands, and the reverse
        station = min(max(0.5 + 0.5 * (along - depth * cosine) / half_length, 0.0), 1.0)
        radius = rod[6] + station * (rod[7] - rod[6])
        depth = math.sqrt(max(radius * radius - miss2, 0.0) / sine2)
    # Rods overlap a little, to close the outside of each bend.
    if abs(along - depth * cosine) > half_length + 0.12 * radius:
        return 0.0, 0.0
    return closest - depth, _overlap(math.sqrt(miss2), radius, footprint)


@kernel
def _hit_blade(beam: Vector, blade: np.ndarray, footprint: float) -> tuple[float, float]:
    """Range and covered share for ``blade``: centre and two half-axes."""
    centre, along, across = _vector(blade, 0), _vector(blade, 3), _vector(blade, 6)
    distance, a_depth, b_depth = _dot(centre, beam), _dot(along, beam), _dot(across, beam)
    # Seen down the beam, the blade is the ellipse u * a + v * b.
    a, b = _plus(along, -a_depth, beam), _plus(across, -b_depth, beam)
    gap = _plus(centre, -distance, beam)
    aa, ab, bb = _dot(a, a), _dot(a, b), _dot(b, b)
    area2 = aa * bb - ab * ab + 1e-20
    u = (ab * _dot(gap, b) - bb * _dot(gap, a)) / area2
    v = (ab * _dot(gap, a) - aa * _dot(gap, b)) / area2
    out = math.sqrt(u * u + v * v) + 1e-9  # 1 on the rim
    # Distance to the rim, to first order, from the gradient of `out`.
    steepness = math.sqrt(max(u * u * bb - 2 * u * v * ab + v * v * aa, 1e-30) / area2) / out
    share = _overlap(out / steepness, 1 / steepness, footprint)
    share *= min(1.0, math.sqrt(aa + bb) / footprint)
    return distance + (u * a_depth + v * b_depth) / max(out, 1.0), share


@kernel
def angular_bounds(
    solids: np.ndarray, rods: int, step: float, exit_radius: float, divergence: float
) -> np.ndarray:
    """First and last column and row (N, 4) that may touch each of ``solids`` (N, 9).

    The first ``rods`` solids are rods. Columns may run past either end of the circle.
    """
    bounds = np.empty((len(solids), 4), np.int32)
    for index in range(len(solids)):
        solid = solids[index]
        centre, first, second = _vector(solid, 0), _vector(solid, 3), _vector(solid, 6)
        distance = math.sqrt(_dot(centre, centre))
        if index < rods:
            reach = math.sqrt(_dot(first, first)) + 1.12 * max(solid[6], solid[7])
        else:
            reach = math.sqrt(max(_dot(first, first), _dot(second, second)))
        reach += exit_radius + divergence * distance
        level = math.hypot(centre[0], centre[1])
        azimuth, elevation = math.atan2(centre[1], centre[0]), math.atan2(centre[2], level)
        wide = math.asin(reach / level) if reach < level else math.pi
        high = math.asin(reach / distance) if reach < distance else math.pi
        bounds[index, 0] = math.ceil((azimuth - wide) / step)
        bounds[index, 1] = math.floor((azimuth + wide) / step)
        bounds[index, 2] = math.ceil((elevation - high) / step)
        bounds[index, 3] = math.floor((elevation + high) / step)
    return bounds


@kernel
def cast(
    solids: np.ndarray,
    rods: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    step: float,
    exit_radius: float,
    divergence: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest hits of each beam in a block of consecutive ``columns`` and ``rows``.

    Returns range, covered share and solid index, each (columns, rows, HITS_PER_BEAM), nearest
    first. Unused places have an infinite range.
    """
    shape = (len(columns), len(rows), HITS_PER_BEAM)
    ranges = np.full(shape, np.inf, np.float32)
    shares = np.zeros(shape, np.float32)
    solid_index = np.zeros(shape, np.int32)
    east, north = np.cos(columns * step), np.sin(columns * step)
    level, up = np.cos(rows * step), np.sin(rows * step)
    circle = round(2 * math.pi / step)
    for index in range(len(solids)):
        low, high = max(bounds[index, 2] - rows[0], 0), bounds[index, 3] - rows[0] + 1
        for turn in (-circle, 0, circle):
            left = bounds[index, 0] + turn - columns[0]
            right = left + min(bounds[index, 1] - bounds[index, 0] + 1, circle)
            if right <= 0 or left >= len(columns):
                continue
            solid = solids[index]
            centre = _vector(solid, 0)
            footprint = exit_radius + divergence * math.sqrt(_dot(centre, centre))
            for column in range(max(left, 0), min(right, len(columns))):
                for row in range(low, min(high, len(rows))):
                    beam = (east[column] * level[row], north[column] * level[row], up[row])
                    if index < rods:
                        distance, share = _hit_rod(beam, solid, footprint)
                    else:
                        distance, share = _hit_blade(beam, solid, footprint)
                    place = HITS_PER_BEAM - 1
                    if not (
                        share > MIN_COVERAGE and MIN_RANGE < distance < ranges[column, row, place]
                    ):
                        continue
                    while place and ranges[column, row, place - 1] > distance:
                        ranges[column, row, place] = ranges[column, row, place - 1]
                        shares[column, row, place] = shares[column, row, place - 1]
                        solid_index[column, row, place] = solid_index[column, row, place - 1]
                        place -= 1
                    ranges[column, row, place] = distance
                    shares[column, row, place] = share
                    solid_index[column, row, place] = index
    return ranges, shares, solid_index


@kernel
def echoes(
    ranges: np.ndarray,
    shares: np.ndarray,
    solid_index: np.ndarray,
    resolution: float,
    threshold: float,
) -> np.ndarray:
    """Turn hits (beams, HITS_PER_BEAM) into returns.

    Hits closer together than ``resolution`` metres merge into one return at their mean range,
    weighted by energy; returns with less than ``threshold`` of the beam's energy are lost.
    Returns (N, 5): beam, range, the solid that gave most energy, metres from that solid, and
    the return's number from 1.
    """
    found = np.empty((np.count_nonzero(shares), 5))
    count = 0
    for beam in range(len(ranges)):
        left, hit, number = 1.0, 0, 0
        while hit < HITS_PER_BEAM and shares[beam, hit] > 0:
            first, strongest = ranges[beam, hit], hit
            energy = moment = peak = 0.0
            while hit < HITS_PER_BEAM and ranges[beam, hit] <= first + resolution:
                part = left * shares[beam, hit]
                left -= part
                energy += part
                moment += part * ranges[beam, hit]
                if part > peak:
                    peak, strongest = part, hit
                hit += 1
            if energy >= threshold:
                number += 1
                found[count, 0], found[count, 1] = beam, moment / energy
                found[count, 2] = solid_index[beam, strongest]
                found[count, 3] = abs(moment / energy - ranges[beam, strongest])
                found[count, 4] = number
                count += 1
    return found[:count]
