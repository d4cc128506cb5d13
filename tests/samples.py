"""Small files for tests."""

import laspy
import numpy as np


def random_las(count=1000, point_format=3, version="1.2", seed=0):
    """A LAS in map coordinates in which every byte of every record but x, y, z is random."""
    rng = np.random.default_rng(seed)
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.001, 0.002, 0.0005], [500_000, 5_000_000, 100]
    noise = rng.bytes(count * header.point_format.size)
    records = np.frombuffer(noise, header.point_format.dtype()).copy()
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    las.xyz = header.offsets + rng.uniform(0, 2, (count, 3))
    return las


def las_of(xyz, point_format=6, version="1.4", **fields):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.0001] * 3, np.floor(xyz.min(axis=0))
    las = laspy.LasData(header)
    las.xyz = xyz
    for name, values in fields.items():
        if name not in las.point_format.dimension_names:
            las.add_extra_dim(laspy.ExtraBytesParams(name, values.dtype))
        las[name] = values
    return las


def add_geo_keys(las, keys):
    vlr = laspy.vlrs.known.GeoKeyDirectoryVlr()
    vlr.geo_keys = [laspy.vlrs.known.GeoKeyEntryStruct(k, 0, 1, v) for k, v in keys.items()]
    vlr.geo_keys_header.number_of_keys = len(keys)
    las.vlrs.append(vlr)


def iou(predicted, truth):
    return (predicted & truth).sum() / (predicted | truth).sum()


def write_ply(path, columns, comments=()):
    """A binary PLY whose properties have exactly the names and types of ``columns``."""
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(records)}",
        *(f"property {values.dtype.name} {name}" for name, values in columns.items()),
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + records.tobytes())
    return path


def named_axes(xyz):
    return dict(zip("xyz", np.asarray(xyz, float).T, strict=True))
