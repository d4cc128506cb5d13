"""A cloud that is read in pieces if it is too large to hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint.io.cloud import Cloud, bounding_box
from silvapoint.io.concatenation import concatenate, copy_rows
from silvapoint.io.files import errors_prefixed_with, reading
from silvapoint.io.formats import READABLE, read_cloud
from silvapoint.io.memory import require_memory

PIECE = 2_000_000  # points
# Memory per byte of a file that is read and written whole.
_GROWTH = {"npy": 3.5, "ply": 4, "pcd": 5, "text": 3, "e57": 8, "ptx": 5}


def is_las(path: Path | None) -> bool:
    return path is not None and READABLE.get(path.suffix.lower()) == "las"


@dataclass(frozen=True)
class Source:
    """``sample`` is the whole cloud, unless it is ``streamed``; then it is the first piece."""

    path: Path | None
    sample: Cloud
    count: int
    streamed: bool = False

    @staticmethod
    def open(source: Path | Cloud, most_points: float, output: Path | None) -> Source:
        """LAS and LAZ with over ``most_points`` are streamed, if the ``output`` can be too."""
        if isinstance(source, Cloud):
            return Source(None, source, len(source))
        if is_las(source):
            from silvapoint.io.points.las import open_las, read_pieces

            with reading(source), open_las(source) as reader:
                count, record = reader.header.point_count, reader.header.point_format.size
            if count > most_points and (output is None or is_las(output)):
                with reading(source):
                    return Source(source, next(read_pieces(source, PIECE)), count, True)
            size, advice = count * (3 * record + 70), "Write .laz, which is streamed."
        else:
            with reading(source):
                growth = _GROWTH.get(READABLE.get(source.suffix.lower(), ""), 0)
                size, advice = (
                    source.stat().st_size * growth,
                    "Convert it to LAZ, which is streamed.",
                )
        with errors_prefixed_with(source):
            require_memory(size, advice)
        cloud = read_cloud(source)
        return Source(source, cloud, len(cloud))

    @staticmethod
    def lazy(path: Path) -> Source:
        """A source that holds only a few points, and reads the file anew for each ``pieces``."""
        if is_las(path):
            from silvapoint.io.points.las import read_pieces

            with reading(path):
                sample = next(read_pieces(path, 100), None)
            sample = read_cloud(path) if sample is None else sample
            return Source(path, sample, sample.las.header.point_count, len(sample) > 0)
        cloud = read_cloud(path)
        return Source(path, copy_rows(cloud, slice(100)), len(cloud), True)

    @property
    def bounds(self) -> np.ndarray | None:
        """The lowest and highest coordinates (2, 3), in the file's units, if they are known."""
        if self.sample.las is not None:
            return np.array([self.sample.las.header.mins, self.sample.las.header.maxs])
        return None if self.streamed else bounding_box(self.sample.xyz)

    @property
    def name(self) -> str:
        return self.path.name if self.path else "a scan"

    def pieces(self) -> Iterable[Cloud]:
        return self._read_again() if self.streamed else [self.sample]

    def numbered_pieces(self) -> Iterator[tuple[Cloud, tuple[int, int]]]:
        """The pieces, each with its first row and the one after its last."""
        done = 0
        for cloud in self.pieces():
            yield cloud, (done, done + len(cloud))
            done += len(cloud)

    def every(self, step: int) -> Cloud:
        """Every ``step``-th point of a streamed cloud."""
        pieces = self.numbered_pieces()
        return concatenate(
            [copy_rows(cloud, slice(-first % step, None, step)) for cloud, (first, _) in pieces]
        )

    def _read_again(self) -> Iterator[Cloud]:
        from silvapoint.io.points.las import read_pieces

        assert self.path is not None
        if not is_las(self.path):
            yield read_cloud(self.path)
            return
        # Whoever works on the pieces names the file.
        with reading(self.path, named=False):
            yield from read_pieces(self.path, PIECE)

    def output_size(self, suffix: str) -> float:
        """Roughly the bytes of this cloud with a few more fields, in the format of ``suffix``."""
        record = 24 + sum(values.dtype.itemsize for values in self.sample.added.values())
        if self.sample.las is not None:
            record = self.sample.las.point_format.size
        return self.count * (record + 8) * (0.3 if suffix.lower() == ".laz" else 1)
