"""Write a cloud as COPC, for viewers that cannot open extra fields in plain LAS.

laspy and lazrs write the records; only the octree is built here.
"""

import struct
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from silvapoint.io.cloud import Cloud, plain_name
from silvapoint.io.points.chunks import ChunkedCloud
from silvapoint.io.points.colours import CHANNELS
from silvapoint.io.points.las_scanners import record_scanners
from silvapoint.io.points.las_writer import new_records
from silvapoint.io.write_errors import reporting_write_errors

NODE_POINTS, DEPTH = 60_000, 10
_SHOWN = ("intensity", "classification", "withheld", *CHANNELS, "r", "g", "b")
_ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<u8"), ("size", "<i4"), ("points", "<i4")])


def _octree(cells: np.ndarray) -> tuple[list[tuple[int, ...]], list[np.ndarray]]:
    """The key (level, x, y, z) and rows of each node, for ``cells`` (N, 3) at the deepest level."""
    spread = sum((np.arange(2**DEPTH) >> bit & 1) << 3 * bit for bit in range(DEPTH))
    codes = np.take(spread, cells) @ [1, 2, 4]
    rows, keys, nodes = np.argsort(codes), [], []
    for level in range(DEPTH + 1):
        left = np.ones(len(rows), bool)
        starts = np.flatnonzero(np.diff(codes[rows] >> 3 * (DEPTH - level), prepend=-1))
        for start, stop in zip(starts, np.r_[starts, len(rows)][1:], strict=True):
            # Every so many points along the Morton curve are an even sample of the node.
            step = 1 if level == DEPTH else -(-(stop - start) // NODE_POINTS)
            keys.append((level, *cells[rows[start]] >> DEPTH - level))
            nodes.append(rows[start:stop:step])
            left[start:stop:step] = False
        rows = rows[left]
    return keys, nodes


def write_copc(stream: BinaryIO, cloud: Cloud, made_by: str = "") -> None:
    """The points that have a position, reordered, with their results, class, colours and scan."""
    placed = np.isfinite(cloud.xyz).all(axis=1)
    wanted = _SHOWN if cloud.scanners is None else (*_SHOWN, "scan_id", "point_source_id")
    shown = [name for name in cloud.stored if plain_name(name) in wanted] + list(cloud.added)
    fields = {name: cloud.fields[name][placed] for name in shown}
    [las] = new_records(
        ChunkedCloud.of(Cloud(cloud.xyz[placed], fields, frame=cloud.frame)), made_by
    )
    las.update_header()
    record_scanners(las.header, cloud.scanners)
    with reporting_write_errors(stream) as watched:
        _write_nodes(watched, las)


def _write_nodes(stream: BinaryIO, las: laspy.LasData) -> None:
    header, point_format = las.header, las.header.point_format
    side = max(*np.subtract(header.maxs, header.mins), 1) * 1.001
    keys, nodes = _octree(((las.xyz - header.mins) / side * 2**DEPTH).astype(np.int64))

    codec = lazrs.LazVlr.new_for_compression(point_format.id, point_format.num_extra_bytes, True)
    info = laspy.VLR("copc", 1, record_data=bytes(160))
    header.vlrs.insert(0, info)
    header.vlrs.append(laspy.vlrs.known.LasZipVlr(codec.record_data()))
    header.are_points_compressed = True
    header.write_to(stream)
    first = stream.tell()
    compressor = lazrs.ParLasZipCompressor(stream, codec)
    compressor.reserve_offset_to_chunk_table()
    compressor.compress_chunks([las.points.array.take(rows).view(np.uint8) for rows in nodes])
    compressor.done()

    stream.seek(first)
    entries = np.zeros(len(nodes), _ENTRY)
    entries["key"] = np.reshape(keys, (-1, 4))
    entries["points"], entries["size"] = np.reshape(
        lazrs.read_chunk_table(stream, codec), (-1, 2)
    ).T
    entries["offset"] = first + 8 + np.cumsum(entries["size"], dtype=np.int64) - entries["size"]
    header.start_of_first_evlr, header.number_of_evlrs = stream.seek(0, 2), 1
    hierarchy = laspy.VLR("copc", 1000, record_data=entries.tobytes())
    laspy.vlrs.vlrlist.VLRList([hierarchy]).write_to(stream, as_extended=True)
    cube = *np.add(header.mins, side / 2), side / 2, side / 128
    info.record_data = struct.pack(
        "<5d2Q104x", *cube, stream.tell() - entries.nbytes, entries.nbytes
    )
    stream.seek(0)
    header.write_to(stream, ensure_same_size=True)
