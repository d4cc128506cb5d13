"""A cloud that is read in pieces if it is too large to hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud, bounding_box
from silvapoint.io.concatenation import concatenate, copy_rows
from silvapoint.io.files import errors_prefixed_with, reading
from silvapoint.io.formats import READABLE, read_cloud, reader_for
from silvapoint.io.memory import require_memory
from silvapoint.io.points.pieces import FilePiece
from silvapoint.io.points.summary import FileSummary, summarise

PIECE = 2_000_000  # points, at most
_LAZY_SAMPLE = 100  # points
# Memory per byte of a file that is read and written whole.
_GROWTH = {"npy": 3.5, "ply": 4, "pcd": 5, "text": 3, "e57": 8, "ptx": 5}
_STREAMING_ADVICE = "Lower 'memory', so that it is read in pieces."
_PCD_ADVICE = "Convert it to LAZ or to uncompressed PCD, which are read in pieces."


def is_las(path: Path | None) -> bool:
    return path is not None and READABLE.get(path.suffix.lower()) == "las"


class _PointTally:
    """What a source keeps of the pieces that go by in its first pass."""

    def __init__(self, sample_size: int) -> None:
        self._sample_size = sample_size
        self.sample: FilePiece | None = None
        self.box = np.full((2, 3), np.nan)
        self.has_unplaced = False

    def add(self, piece: FilePiece) -> FilePiece:
        self.box = bounding_box(np.concatenate([self.box, bounding_box(piece.cloud.xyz)]))
        self.has_unplaced |= not np.isfinite(piece.cloud.xyz).all()
        if self.sample is None or not len(self.sample.cloud):
            self.sample = piece._replace(cloud=copy_rows(piece.cloud, slice(self._sample_size)))
        return piece


@dataclass(frozen=True)
class Source:
    """Points in memory, or in a file that is read anew for each pass over them.

    Attributes
    ----------
    sample
        The whole cloud, or if it is ``streamed`` its first points. Either has the frame, the
        scanners and the fields of all pieces.
    """

    path: Path | None
    sample: Cloud
    count: int
    streamed: bool = False
    # From the first pass over a streamed file other than LAS, whose header says enough.
    _summary: FileSummary | None = None
    _box: np.ndarray | None = None
    _has_unplaced_points: bool = False

    @staticmethod
    def open(source: Path | Cloud, most_points: float) -> Source:
        """A file with over ``most_points`` is streamed."""
        if isinstance(source, Cloud):
            return Source(None, source, len(source))
        count, size = _count_and_memory(source, most_points)
        if count <= most_points:
            with errors_prefixed_with(source):
                require_memory(size, _STREAMING_ADVICE)
            cloud = read_cloud(source)
            return Source(source, cloud, len(cloud))
        if _is_compressed_pcd(source):
            raise SilvapointError(
                f"{source}: Compressed PCD can only be read whole, and its {count:,} points need "
                f"more than 'memory' allows. {_PCD_ADVICE} Or raise 'memory'."
            )
        streamed = Source._streamed(source, PIECE)
        if streamed.count > most_points:
            return streamed
        # The count included lines or beams that are not points.
        return Source(source, concatenate(list(streamed.pieces())), streamed.count)

    @staticmethod
    def lazy(path: Path) -> Source:
        """A streamed source that holds only a few points, however large or small its file is."""
        if _is_compressed_pcd(path):
            with errors_prefixed_with(path):
                require_memory(_count_and_memory(path, 0)[1], _PCD_ADVICE)
        return Source._streamed(path, _LAZY_SAMPLE)

    @staticmethod
    def _streamed(path: Path, sample_size: int) -> Source:
        if is_las(path):
            with reading(path):
                sample = next(reader_for(path).read_pieces(path, sample_size), None)
            sample = read_cloud(path) if sample is None else sample
            return Source(path, sample, sample.las.header.point_count, streamed=True)

        tally = _PointTally(sample_size)
        with reading(path):
            summary = summarise(path, map(tally.add, reader_for(path).read_pieces(path, PIECE)))
        assert tally.sample is not None
        sample = summary.finish(tally.sample)
        return Source(path, sample, summary.count, True, summary, tally.box, tally.has_unplaced)

    @property
    def name(self) -> str:
        return self.path.name if self.path else "a scan"

    @property
    def bounds(self) -> np.ndarray | None:
        """The lowest and highest coordinates (2, 3) in the file's units, or None without points.

        For LAS they are those of the header.
        """
        if self.sample.las is not None:
            box = np.array([self.sample.las.header.mins, self.sample.las.header.maxs])
        else:
            box = bounding_box(self.sample.xyz) if self._box is None else self._box
        return box if self.count and not np.isnan(box).any() else None

    @property
    def has_unplaced_points(self) -> bool:
        """Whether some point has no coordinates, which LAS cannot hold."""
        return self._has_unplaced_points or not np.isfinite(self.sample.xyz).all()

    def pieces(self) -> Iterable[Cloud]:
        """The points in order. There is at least one piece, and only a lone one can be empty."""
        return self._read_again() if self.streamed and self.count else [self.sample]

    def numbered_pieces(self) -> Iterator[tuple[Cloud, tuple[int, int]]]:
        """The pieces, each with its first row and the one after its last."""
        done = 0
        for cloud in self.pieces():
            yield cloud, (done, done + len(cloud))
            done += len(cloud)

    def every(self, step: int) -> Cloud:
        """Every ``step``-th point."""
        pieces = self.numbered_pieces()
        return concatenate(
            [copy_rows(cloud, slice(-first % step, None, step)) for cloud, (first, _) in pieces]
        )

    def _read_again(self) -> Iterator[Cloud]:
        assert self.path is not None
        read_pieces, summary = reader_for(self.path).read_pieces, self._summary
        # Whoever works on the pieces names the file.
        with reading(self.path, named=False):
            if summary is None:
                yield from read_pieces(self.path, PIECE)
                return
            if READABLE[self.path.suffix.lower()] == "text":
                pieces = read_pieces(self.path, PIECE, summary.dtypes)
            else:
                pieces = read_pieces(self.path, PIECE)
            yield from filter(len, map(summary.finish, pieces))

    def output_size(self, suffix: str) -> float:
        """Roughly the bytes that writing this cloud with a few more fields as ``suffix`` takes."""
        if self.sample.las is not None:
            record = self.sample.las.point_format.size
        else:
            record = 24 + sum(values[:1].nbytes for values in self.sample.fields.values())
        copies = 0.3 if suffix.lower() == ".laz" else 1
        keeps_records = self.sample.las is not None and READABLE.get(suffix.lower()) == "las"
        if self.streamed and not keeps_records:
            copies += 1  # the spool file
        return self.count * (record + 8) * copies


def _count_and_memory(path: Path, most_points: float) -> tuple[int, float]:
    """An upper bound on a file's points, and the bytes that it takes to hold and write them."""
    with reading(path):
        reader = reader_for(path)
        if is_las(path):
            with reader.open_las(path) as las:
                count, record = las.header.point_count, las.header.point_format.size
            return count, count * (3 * record + 70)
        size = path.stat().st_size
        # A point takes more than a byte, so a small file need not be looked into.
        count = size if size <= most_points else reader.count_at_most(path)
        return count, size * _GROWTH[READABLE[path.suffix.lower()]]


def _is_compressed_pcd(path: Path) -> bool:
    with reading(path):
        return path.suffix.lower() == ".pcd" and reader_for(path).is_compressed(path)
