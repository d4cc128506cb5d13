"""Compare the files of a delivery, reading only those whose boxes meet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from silvapoint import messages
from silvapoint.errors import SilvapointError, is_reported
from silvapoint.io.source import PIECE, Source
from silvapoint.progress import Progress
from silvapoint.scans.deliveries.coordinate_systems import coordinate_systems
from silvapoint.scans.deliveries.footprints import Footprint, Header, read_footprint, read_header
from silvapoint.scans.deliveries.overlaps import Kind, Relation, relation_of
from silvapoint.scans.deliveries.seams import WIDEST_GAP, Seam
from silvapoint.terrain.boxes import intersection, pairs_within, sides

Pair = tuple[int, int]  # rows in the list of files, the lower first

# Voxels that a footprint keeps. The more files, the fewer, so that memory stays bounded.
LARGEST_FOOTPRINT, SMALLEST_FOOTPRINT, ALL_FOOTPRINTS = 200_000, 20_000, 20_000_000
# Large files are taken for tiles unread if their boxes share a side and a corner this exactly.
FLUSH, SHORTEST_SHARED_SIDE = 0.05, 5.0  # metres


@contextmanager
def _quietly() -> Iterator[None]:
    """A file that cannot be read is left out. What is wrong with it is said when its turn comes."""
    try:
        with messages.collected(pass_on=False):
            yield
    except BaseException as error:  # the panics of compiled code are not Exceptions
        if not is_reported(error):
            raise


class FilePairs:
    """What the ``files`` are to each other.

    Attributes
    ----------
    headers
        By row, for each file that has points and can be read.
    footprints
        By row, for each file that had to be read.
    relations
        For each pair in one coordinate system whose boxes meet.
    """

    def __init__(self, files: Sequence[Path], units: tuple[str, str], progress: Progress) -> None:
        self.files, self._units, self._progress = files, units, progress
        self.headers: dict[int, Header] = {}
        self.footprints: dict[int, Footprint] = {}
        self.relations: dict[Pair, Relation] = {}
        for row, path in enumerate(files):
            with _quietly():
                if header := read_header(path, units):
                    self.headers[row] = header
                else:
                    self._read(row)
        # Tiles that all kept the box of the whole survey would otherwise make every pair meet.
        stated = Counter(header.box.tobytes() for header in self.headers.values())
        for row, header in list(self.headers.items()):
            if stated[header.box.tobytes()] > 1 and row not in self.footprints:
                self._read(row)
        self._compare(trust_headers=True)
        if self.of_kind(Kind.SAME_PLACE, Kind.CONFLICTING):
            # With two layers of tiles, boxes do not tell which tile continues which.
            self._compare(trust_headers=False)

    def of_kind(self, *kinds: Kind) -> list[Pair]:
        return [pair for pair, relation in self.relations.items() if relation.kind in kinds]

    def within(self, gap: float) -> list[Pair]:
        """The pairs whose boxes are at most ``gap`` metres apart, on the map and in height."""
        rows = sorted(self.headers)
        headers = [self.headers[row] for row in rows]
        boxes = np.array([header.box for header in headers]).reshape(-1, 4)
        return [
            (rows[i], rows[j])
            for i, j in pairs_within(boxes, gap)
            if _vertical_gap(headers[i], headers[j]) <= gap
        ]

    def _read(self, row: int) -> None:
        self._report(f"Comparing {self.files[row].name} with the other files")
        size = np.clip(ALL_FOOTPRINTS // len(self.files), SMALLEST_FOOTPRINT, LARGEST_FOOTPRINT)
        self.headers.pop(row, None)
        with _quietly():
            if footprint := read_footprint(self.files[row], self._units, int(size)):
                self.footprints[row], self.headers[row] = footprint, footprint.header

    def _report(self, stage: str) -> None:
        self._progress(len(self.footprints) / len(self.files), stage)

    def _compare(self, trust_headers: bool) -> None:
        # Reading corrects a stale box, which may then meet further files.
        while True:
            pairs = self._neighbours()
            flush = {pair for pair in pairs if trust_headers and self._are_flush(pair)}
            unread = {row for pair in set(pairs) - flush for row in pair} - self.footprints.keys()
            if not unread:
                break
            for row in sorted(unread):
                self._read(row)
        earlier, self.relations = self.relations, {}
        for row in {row for pair in flush for row in pair} - self.footprints.keys():
            if not _opens(self.files[row]):
                del self.headers[row]
        for i, j in pairs:
            if i not in self.headers or j not in self.headers:
                continue
            if i not in self.footprints or j not in self.footprints:
                self.relations[i, j] = Relation(Kind.TILES, Seam.BOXES)
            elif (i, j) in earlier and earlier[i, j].seam is not Seam.BOXES:
                self.relations[i, j] = earlier[i, j]
            else:
                self._report("Comparing the files")
                self.relations[i, j] = relation_of(self.footprints[i], self.footprints[j])

    def _neighbours(self) -> list[Pair]:
        """The pairs in one system whose boxes meet in more than a corner."""
        systems = coordinate_systems(self.headers)
        return [
            (i, j)
            for i, j in self.within(WIDEST_GAP)
            if systems[i] == systems[j]
            and sides(intersection(self.headers[i].box, self.headers[j].box)).max() > FLUSH
        ]

    def _are_flush(self, pair: Pair) -> bool:
        first, second = (self.headers[row] for row in pair)
        overlap = sides(intersection(first.box, second.box))
        along = overlap.argmax()
        ends = np.abs(first.box - second.box)[[along, along + 2]]
        return bool(
            max(first.count, second.count) > PIECE
            and abs(overlap.min()) <= FLUSH
            and overlap.max() >= SHORTEST_SHARED_SIDE
            and ends.min() <= FLUSH
        )


def _opens(path: Path) -> bool:
    """Whether the first points can be read, which they cannot in a LAZ file that is cut short."""
    try:
        with messages.collected(pass_on=False):
            Source.lazy(path)
    except SilvapointError:
        return False
    return True


def _vertical_gap(first: Header, second: Header) -> float:
    lows, highs = zip(first.elevations, second.elevations, strict=True)
    return max(lows) - min(highs)
