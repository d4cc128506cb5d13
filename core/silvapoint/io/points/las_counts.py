"""Check the counts in a LAS or LAZ header against what the file holds. laspy trusts them."""

import os
import struct
from bisect import bisect_left
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.messages import warn

_MOST_POINTS_PER_BYTE = 200  # real scans compress to about 0.3
_LONGEST_STEP = 1000  # units from one point to the next, unless the stated bounds are larger
_TABLE_OFFSET_SIZE = 8  # bytes before the first LAZ chunk
_UNCHUNKED, _LAYERED = 1, 3  # LAZ compressors


def check_record_counts(path: Path) -> None:
    """laspy would try to read as many variable-length records as a damaged header claims."""
    with path.open("rb") as stream:
        head = stream.read(247)
    if not head.startswith(b"LASF"):
        raise SilvapointError("It is not a LAS or LAZ file: it does not begin with 'LASF'.")
    size = path.stat().st_size
    points_at, records = struct.unpack_from("<II", head, 96)
    extended_at, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    if max(points_at, 54 * records, extended and extended_at + 60 * extended) > size:
        raise SilvapointError(f"It is cut short or damaged: its header needs over {size:,} bytes.")


def _mismatch(claimed: int, held: int) -> SilvapointError:
    return SilvapointError(
        f"It is cut short or damaged: its header says {claimed:,} points, but it holds {held:,}."
    )


def _count_uncompressed(path: Path, header: laspy.LasHeader, room: int) -> int:
    """The points in ``room`` bytes, which may also hold padding or data of another kind."""
    claimed, (held, rest) = header.point_count, divmod(room, header.point_format.size)
    if claimed > held:
        raise _mismatch(claimed, held)
    if claimed == held:
        return claimed

    def record(row: int) -> bytes:
        start = header.offset_to_point_data + row * header.point_format.size
        return np.fromfile(path, np.uint8, header.point_format.size, offset=start).tobytes()

    known, following, last = record(max(claimed - 1, 0)), record(claimed), record(held - 1)
    if not any(following + last):
        return claimed
    step = np.subtract(struct.unpack_from("<3i", following), struct.unpack_from("<3i", known))
    if np.abs(step * header.scales).max() > max(_LONGEST_STEP, *(header.maxs - header.mins)):
        surplus = room - claimed * header.point_format.size
        warn(f"{path.name} has {surplus:,} bytes after its last point, which are left out.")
        return claimed
    if rest or not any(last):  # the writer stopped in the middle
        raise _mismatch(claimed, held)
    return held


def _decodes(chunk: bytes, codec: lazrs.LazVlr, count: int) -> bool:
    points = bytearray(count * codec.item_size())
    try:
        lazrs.decompress_points_with_chunk_table(
            chunk, codec.record_data(), points, [(count, len(chunk))]
        )
    except lazrs.LazrsError:
        return False
    return True


def _count_by_decoding(chunk: bytes, codec: lazrs.LazVlr, claimed: int) -> int:
    """The points in a chunk that does not say. The last of them needs the chunk's last byte."""
    if claimed > 0 and not _decodes(chunk[:-1], codec, claimed):
        return claimed
    counts = range(1, codec.chunk_size() + 1)
    count = 1 + bisect_left(counts, True, key=lambda count: not _decodes(chunk[:-1], codec, count))
    if count < codec.chunk_size() and _decodes(chunk, codec, count + 1):
        raise SilvapointError(
            "Its header counts too few points, and the true number cannot be told. Export it again."
        )
    return count


def _count_compressed(stream: BinaryIO, header: laspy.LasHeader) -> int:
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    (compressor,) = struct.unpack_from("<H", settings)
    if compressor == _UNCHUNKED:
        return header.point_count
    codec = lazrs.LazVlr(settings)
    stream.seek(header.offset_to_point_data)
    table_at = int.from_bytes(stream.read(_TABLE_OFFSET_SIZE), "little", signed=True)
    if header.point_count and table_at > stream.seek(0, os.SEEK_END):
        # Decoding refuses this file. Until then its header can tell a survey what area is lost.
        return header.point_count
    stream.seek(header.offset_to_point_data)
    try:
        chunks = lazrs.read_chunk_table(stream, codec)
    except lazrs.LazrsError:
        raise SilvapointError(
            "It is cut short or damaged: the table that ends a LAZ file is missing. "
            "Copy or export it again."
        ) from None
    if codec.uses_variable_size_chunks():
        return sum(count for count, _ in chunks)
    if not chunks or chunks[-1][1] < codec.item_size():  # a chunk begins with one whole point
        return sum(count for count, _ in chunks[:-1])
    before = (len(chunks) - 1) * codec.chunk_size()
    stream.seek(header.offset_to_point_data + _TABLE_OFFSET_SIZE + sum(n for _, n in chunks[:-1]))
    if compressor == _LAYERED:  # the count follows the first point
        return before + int.from_bytes(stream.read(codec.item_size() + 4)[-4:], "little")
    claimed = min(header.point_count - before, codec.chunk_size())
    return before + _count_by_decoding(stream.read(chunks[-1][1]), codec, claimed)


def count_points(path: Path, header: laspy.LasHeader) -> int:
    """The points that the file holds, which may be more than ``header`` says but not fewer."""
    size, start = path.stat().st_size, header.offset_to_point_data
    ends = [header.start_of_first_evlr] if header.number_of_evlrs else [size]
    if header.start_of_waveform_data_packet_record > start:
        ends.append(header.start_of_waveform_data_packet_record)
    if not header.are_points_compressed:
        return _count_uncompressed(path, header, min(ends) - start)
    if size == start and not header.point_count:
        return 0
    with path.open("rb") as stream:
        held = _count_compressed(stream, header)
    if (most := max(held, header.point_count)) > _MOST_POINTS_PER_BYTE * (size - start):
        raise SilvapointError(f"It is damaged: {most:,} points cannot fit {size:,} bytes.")
    if held < header.point_count:
        raise _mismatch(header.point_count, held)
    return held
