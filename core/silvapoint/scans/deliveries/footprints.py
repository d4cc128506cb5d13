"""Small summaries of files, from which to tell how their points lie to each other.

All files share one grid of voxels, and all keep the same voxels of it when they must drop some.
So two summaries can be compared though each was made without knowing of the other.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from silvapoint.io.cloud import Cloud
from silvapoint.io.files import reading
from silvapoint.io.source import PIECE, Source, is_las
from silvapoint.io.units import Frame, metres_per_unit
from silvapoint.terrain.boxes import box_of, union

VOXEL = 0.125  # metres
RIM = 0.5  # metres inside the outline
GROUND_COLUMN = 8  # voxels across a column whose lowest voxel is taken for the ground
UNDERGROWTH = 1.0  # metres above the lowest voxel of a column; on a slope, ground reaches as high
COARSEST_ROUNDING = 0.02  # metres
FARTHEST = 1e9  # metres from the origin; anything beyond stands for a missing coordinate
# Times that count from the start of a week or of a scan stay far below this many seconds.
SMALLEST_ABSOLUTE_TIME = 1e7

# A voxel's key is its x, y and z index times these.
KEY_STEPS = np.array([1 << 42, 1 << 21, 1])
_KEY_RANGE = 1 << 21
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@dataclass(frozen=True)
class Header:
    """What is known of a file before its points are read."""

    box: np.ndarray  # (4,) metres
    elevations: tuple[float, float]  # the lowest and highest, in metres
    frame: Frame
    scale: tuple[float, ...]  # metres per unit of x, y and z
    count: int


@dataclass(frozen=True)
class Footprint:
    """The summary of a file's points, in metres.

    Attributes
    ----------
    header
        With the true box, whatever the file states.
    unflagged_box
        (4,) the box of the points that are neither withheld nor marked as buffer. It is inside
        out if there are none.
    outline
        (H, 2) the convex hull of the voxels' centres.
    rim
        (R, 3) the indices of all voxels within ``RIM`` of the outline.
    vegetation
        (V, 3) the indices of voxels above the undergrowth, in every ``layer_step``-th layer.
    sample
        (S, 3) all points of the voxels whose ``voxel_hash`` is below ``sample_share``.
    rounding
        (3,) the step to which the coordinates were rounded.
    times
        The first and last GPS time in seconds, if the times are absolute.
    scanners
        (P, 3) scanner positions, if the file has them.
    """

    header: Header
    unflagged_box: np.ndarray
    outline: np.ndarray
    rim: np.ndarray
    vegetation: np.ndarray
    layer_step: int
    sample: np.ndarray
    sample_share: float
    rounding: np.ndarray
    times: tuple[float, float] | None
    scanners: np.ndarray | None

    @property
    def box(self) -> np.ndarray:
        return self.header.box


def voxels_of(xyz: np.ndarray) -> np.ndarray:
    """The indices (N, 3) of the voxels that hold points."""
    return np.floor(xyz / VOXEL).astype(np.int64)


def centres_of(voxels: np.ndarray) -> np.ndarray:
    return (voxels + 0.5) * VOXEL


def keys_of(voxels: np.ndarray) -> np.ndarray:
    """One number (N,) for each voxel, which repeats only after 262 km."""
    x, y, z = (voxels[:, axis].astype(np.int64) & (_KEY_RANGE - 1) for axis in range(3))
    return x * KEY_STEPS[0] + y * KEY_STEPS[1] + z


def voxel_hash(voxels: np.ndarray) -> np.ndarray:
    """A number (N,) from 0 to 1 that looks random, but is the same for a voxel in every file."""
    mixed = keys_of(voxels).view(np.uint64)
    for factor in _HASH_FACTORS:
        mixed = (mixed ^ (mixed >> 31)) * factor
    return (mixed >> 11) / 2.0**53


def read_header(path: Path, units: tuple[str, str]) -> Header | None:
    """The header of a LAS or LAZ file, unless it states no box."""
    if not is_las(path):
        return None
    from silvapoint.io.points.las import open_las
    from silvapoint.io.points.las_crs import frame_of

    with reading(path), open_las(path) as reader:
        header, frame = reader.header, frame_of(reader.header)
    corners = np.array([header.mins, header.maxs])
    if not (np.abs(corners) < FARTHEST).all() or not (corners[0] < corners[1])[:2].all():
        return None
    scale = metres_per_unit(corners, frame, *units)
    corners = corners * scale
    return Header(box_of(corners), tuple(corners[:, 2]), frame, tuple(scale), header.point_count)


def read_footprint(path: Path, units: tuple[str, str], size: int) -> Footprint | None:
    """Read a file once, and keep about ``size`` voxels and points. None if it has no points."""
    summary = None
    for cloud in Source.open(path, PIECE).pieces():
        located = _located(cloud.xyz)
        if located.any():
            summary = summary or _Summary(cloud, cloud.xyz[located], units, size)
            summary.add(cloud, located)
    return summary.footprint() if summary else None


def _located(xyz: np.ndarray) -> np.ndarray:
    x, y, z = (np.abs(xyz[:, axis]) < FARTHEST for axis in range(3))
    return x & y & z


class _Summary:
    """A footprint in the making."""

    def __init__(self, first: Cloud, xyz: np.ndarray, units: tuple[str, str], size: int) -> None:
        self.frame, self.scanners, self.size = first.frame, first.scanners, size
        self.scale = metres_per_unit(xyz, first.frame, *units)
        self.rounding = _rounding(xyz[:20_000] * self.scale)
        self.count = 0
        self.box = self.unflagged_box = box_of(np.empty((0, 2)))
        self.lowest, self.highest = np.inf, -np.inf
        self.outline = np.empty((0, 2))
        self.rim = self.ground = self.layers = np.empty((0, 3), np.int64)
        self.layer_step = 1
        self.sample, self.sample_hash, self.sample_share = np.empty((0, 3)), np.empty(0), 1.0
        self.times: list[float] = []

    def add(self, cloud: Cloud, located: np.ndarray) -> None:
        xyz = (cloud.xyz if located.all() else cloud.xyz[located]) * self.scale
        self.count += len(xyz)
        box, flagged = box_of(xyz), _flagged(cloud)[located]
        self.box = union(self.box, box)
        self.lowest = min(self.lowest, xyz[:, 2].min())
        self.highest = max(self.highest, xyz[:, 2].max())
        unflagged_box = box_of(xyz[~flagged]) if flagged.any() else box
        self.unflagged_box = union(self.unflagged_box, unflagged_box)
        self.times += _absolute_time_span(cloud)
        voxels = voxels_of(xyz)
        self._add_sample(xyz, voxel_hash(voxels))
        voxels = _distinct([voxels])
        self._add_rim(voxels)
        self._add_layers(voxels)
        self.ground = _lowest_of_columns(np.vstack([self.ground, voxels]))

    def _add_sample(self, xyz: np.ndarray, hashes: np.ndarray) -> None:
        every_hash = np.r_[self.sample_hash, hashes[hashes < self.sample_share]]
        most = self.size // 4  # a point takes more room than a voxel
        if len(every_hash) > most:
            self.sample_share = float(np.partition(every_hash, most)[most])
        old, new = self.sample_hash < self.sample_share, hashes < self.sample_share
        self.sample = np.vstack([self.sample[old], xyz[new]])
        self.sample_hash = np.r_[self.sample_hash[old], hashes[new]]

    def _add_rim(self, voxels: np.ndarray) -> None:
        voxels = _distinct([self.rim, voxels]) if len(self.rim) else voxels
        starts = _starts(keys_of(voxels) // KEY_STEPS[1])
        columns = centres_of(voxels[starts, :2])
        hull = shapely.convex_hull(shapely.linestrings(np.vstack([columns, columns[:1]])))
        self.outline = shapely.get_coordinates(hull)
        inner = shapely.contains_xy(hull.buffer(-RIM), *columns.T)
        self.rim = voxels[~inner[np.cumsum(starts) - 1]]

    def _add_layers(self, voxels: np.ndarray) -> None:
        voxels = voxels[voxels[:, 2] % self.layer_step == 0]
        self.layers = _distinct([self.layers, voxels]) if len(self.layers) else voxels
        while len(self.layers) > self.size and self.layer_step < _KEY_RANGE:
            self.layer_step *= 2
            self.layers = self.layers[self.layers[:, 2] % self.layer_step == 0]

    def footprint(self) -> Footprint:
        column = np.searchsorted(_column_keys(self.ground), _column_keys(self.layers))
        height = (self.layers[:, 2] - self.ground[column, 2]) * VOXEL
        elevations, all_flagged = (self.lowest, self.highest), np.isinf(self.unflagged_box).any()
        return Footprint(
            header=Header(self.box, elevations, self.frame, tuple(self.scale), self.count),
            unflagged_box=np.roll(self.box, 2) if all_flagged else self.unflagged_box,
            outline=self.outline,
            rim=self.rim,
            vegetation=self.layers[height > UNDERGROWTH],
            layer_step=self.layer_step,
            sample=self.sample,
            sample_share=self.sample_share,
            rounding=self.rounding,
            times=(min(self.times), max(self.times)) if self.times else None,
            scanners=None if self.scanners is None else self.scanners * self.scale,
        )


def _starts(ordered: np.ndarray) -> np.ndarray:
    """Which of the ``ordered`` values (N,) differ from the one before."""
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _distinct(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Each voxel of the ``parts`` once, in the order of their keys."""
    voxels = np.vstack(list(parts))
    return voxels[np.unique(keys_of(voxels), return_index=True)[1]]


def _column_keys(voxels: np.ndarray) -> np.ndarray:
    return keys_of(voxels // GROUND_COLUMN) // KEY_STEPS[1]


def _lowest_of_columns(voxels: np.ndarray) -> np.ndarray:
    """The lowest voxel of each column, in the order of their ``_column_keys``."""
    columns = _column_keys(voxels)
    order = np.lexsort((voxels[:, 2], columns))
    return voxels[order[_starts(columns[order])]]


def _rounding(xyz: np.ndarray) -> np.ndarray:
    """The smallest step (3,) between coordinates, which holds for any format."""
    steps = np.diff(np.sort(xyz, axis=0), axis=0)
    return steps.min(axis=0, where=steps > 0, initial=COARSEST_ROUNDING)


def _flagged(cloud: Cloud) -> np.ndarray:
    """Which points are withheld, as LAStools marks a buffer, or in a buffer, as lidR does."""
    flagged = np.zeros(len(cloud), bool)
    for name in ("withheld", "buffer"):
        values = cloud.get(name)
        if values is not None and values.ndim == 1 and values.dtype.kind in "biuf":
            flagged |= values > 0
    return flagged


def _absolute_time_span(cloud: Cloud) -> list[float]:
    """The first and last GPS time, or nothing. The header's flag for them is often wrong."""
    times = cloud.get("gps_time")
    if times is None or times.dtype.kind not in "iuf":
        return []
    times = times[np.isfinite(times) & (np.abs(times) > SMALLEST_ABSOLUTE_TIME)]
    return [float(times.min()), float(times.max())] if len(times) else []
