"""A scan with its labels, whether it came as an array, a file or the files of a survey."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint import messages
from silvapoint.io import Cloud
from silvapoint.io.disk_array import DiskArray, LongArray
from silvapoint.io.formats import write_pieces
from silvapoint.io.merging import merge_sources, merged_scanners
from silvapoint.io.source import PIECE, Source
from silvapoint.jobs import provenance
from silvapoint.labels import Component
from silvapoint.progress import Progress, silent
from silvapoint.scans import marks as flags
from silvapoint.scans.cells import LoadedCells, ScanCells
from silvapoint.scans.labelling import VoxelLabels
from silvapoint.scans.memory import MemoryBudget
from silvapoint.scans.results import PointLabels, count_components
from silvapoint.scans.storage import Arrays
from silvapoint.terrain.boxes import beyond

_WITHOUT_LABEL: dict[str, np.generic] = {
    "component": np.int8(Component.UNUSABLE),
    "wood_prob": np.float32(0),
    "height": np.float32(np.nan),
}
type Rows = tuple[int, int]  # the first, and the one after the last


def with_results(cloud: Cloud, results: Mapping[str, np.ndarray]) -> Cloud:
    """``cloud`` with ``results``. Fields of those names that it had are kept as NAME_source."""
    kept = {}
    for name in results:
        spare = name + "_source"
        while cloud.get(spare) is not None:
            spare += "_"
        if (earlier := cloud.get(name)) is not None:
            kept[spare] = earlier
    return cloud.with_fields({**results, **kept})


@dataclass(frozen=True)
class LabelledScan:
    """A whole survey, or one ``part`` of it, which shares the labels of the whole.

    Attributes
    ----------
    all_sources
        The files of the survey. Its points are numbered through them in turn.
    chosen
        The place among those of the one file that this part stands for, or None for all.
    cores
        (F, 4) the boxes of tiles without their buffers, in metres on the map.
    scale
        (3,) metres per unit of the coordinates.
    was_segmented
        Whether the labels were made here, and so are new fields.
    spare_disk
        A folder for arrays of all points, if those are too long for memory.
    """

    all_sources: Sequence[Source]
    cores: np.ndarray | None
    scale: np.ndarray
    labels: VoxelLabels
    was_segmented: bool
    budget: MemoryBudget
    spare_disk: Path | None
    chosen: int | None = None
    _computed: dict[str, Any] = field(default_factory=dict)

    def part(self, index: int) -> LabelledScan:
        return replace(self, chosen=index)

    def once[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """What ``compute`` gives, which all parts of the survey share."""
        if name not in self._computed:
            self._computed[name] = compute()
        return self._computed[name]

    @property
    def sources(self) -> Sequence[Source]:
        return self.all_sources if self.chosen is None else [self.all_sources[self.chosen]]

    @property
    def name(self) -> str:
        first, *others = self.sources
        return f"{first.name} and {len(others)} more" if others else first.name

    @property
    def crs(self) -> str | None:
        return next(filter(None, (source.sample.frame.wkt for source in self.sources)), None)

    @property
    def scanners(self) -> np.ndarray | None:
        """(P, 3) positions in the cloud's units, if the files give them."""
        first, *others = self.sources
        return merged_scanners(self.sources) if others else first.sample.scanners

    @property
    def core(self) -> np.ndarray | None:
        """The box (4,) that this part stands for, if it is one tile of several."""
        return None if self.chosen is None or self.cores is None else self.cores[self.chosen]

    def covers(self, place: np.ndarray) -> bool:
        """Whether ``place`` (3,), in metres on the map, belongs to this part and to no other."""
        if self.chosen is None or self.cores is None:
            return True
        return bool(beyond(place, self.cores).argmin() == self.chosen)

    @property
    def rows(self) -> Rows:
        first = sum(source.count for source in self.all_sources[: self.chosen or 0])
        return first, first + sum(source.count for source in self.sources)

    def _row_batches(self) -> Iterator[Rows]:
        first, stop = self.rows
        return ((start, min(start + PIECE, stop)) for start in range(first, stop, PIECE))

    def pieces(self) -> Iterator[tuple[Cloud, Rows]]:
        """The cloud piece by piece as it was read, with the rows of each piece in the survey."""
        first, *others = self.sources
        done = self.rows[0]
        for cloud in merge_sources(self.sources) if others else first.pieces():
            yield cloud, (done, done + len(cloud))
            done += len(cloud)

    def _labels_by_group(self, with_heights: bool) -> Iterator[Arrays]:
        labels, corrected = self.labels, 0
        for group in range(labels.store.group_count):
            marks = labels.store.group(group)[1]
            component, wood_prob = labels.of_points(group, marks)
            is_usable = component != Component.UNUSABLE
            corrected += int(np.count_nonzero(marks[is_usable] & flags.ANY_CORRECTED))
            found = {"component": component, "wood_prob": wood_prob}
            if with_heights:
                height = labels.heights(labels.voxels.xyz.gather(labels.voxels.rows_of(group)))
                per_point = np.nan if height is None else labels.per_point(group, height)
                found["height"] = np.where(is_usable, per_point, np.float32(np.nan))
            yield found
        if corrected:
            messages.note(
                f"{corrected:,} points keep the labels that were marked in "
                f"'{flags.CORRECTION_FIELD}'."
            )

    def label_columns(self, with_heights: bool = False) -> dict[str, LongArray]:
        """The component and wood_prob of all points of the survey, and if wanted their height."""
        names = list(_WITHOUT_LABEL) if with_heights else ["component", "wood_prob"]
        return self.once(
            " ".join(names),
            lambda: self.labels.store.in_file_order(
                self._labels_by_group(with_heights), {name: _WITHOUT_LABEL[name] for name in names}
            ),
        )

    def counts(self) -> dict[str, int]:
        """Points per component, by name."""
        component = self.label_columns(with_heights=True)["component"]
        counts = Counter(count_components(np.empty(0)))
        for rows in self._row_batches():
            counts.update(count_components(component.gather([rows])))
        return dict(counts)

    def point_labels(self) -> PointLabels:
        """The labels as arrays. Those of a scan that is too large for memory are on the disk."""
        columns = self.label_columns(with_heights=True)
        component, wood_prob, height = (
            column.as_array()[slice(*self.rows)] for column in columns.values()
        )
        return PointLabels(component, wood_prob, height, self.counts())

    def all_cells(self, progress: Progress = silent) -> ScanCells:
        return self.once("cells", lambda: ScanCells(self.labels, progress))

    def thinned(self, margin: float | None = None, progress: Progress = silent) -> LoadedCells:
        """The cells of the whole survey, or those up to ``margin`` metres from this tile's core."""
        box = None
        if margin is not None and self.core is not None:
            box = self.core + np.array([-margin, -margin, margin, margin])
        return self.all_cells(progress).load(box, self.budget)

    def rows_in(self, cells: LoadedCells, rows: Rows) -> np.ndarray:
        """For the points of ``rows``, the row (N,) of ``cells`` that stands for each, or -1."""
        return cells.rows_of(self.all_cells().point_cell.gather([rows]))

    def _spread(
        self, cells: LoadedCells, values: np.ndarray, otherwise: int
    ) -> Callable[[Rows], np.ndarray]:
        padded = np.append(values, values.dtype.type(otherwise))  # which row -1 picks
        return lambda rows: padded[self.rows_in(cells, rows)]

    def per_point(self, cells: LoadedCells, values: np.ndarray, otherwise: int) -> np.ndarray:
        """``values`` (M,) of ``cells`` for the points (N,); ``otherwise`` for those in none."""
        of_rows = self._spread(cells, values, otherwise)
        if self.spare_disk is None:
            return of_rows(self.rows)
        with DiskArray(values.dtype, near=self.spare_disk) as array:
            for rows in self._row_batches():
                array.append(of_rows(rows))
            return array.as_array()

    def write_points(
        self, path: Path, name: str, cells: LoadedCells, values: np.ndarray, otherwise: int
    ) -> None:
        """The labelled cloud with one more field, whose ``values`` are as for ``per_point``."""
        of_rows = self._spread(cells, values, otherwise)
        columns = self.label_columns() if self.was_segmented else {}

        def pieces() -> Iterable[Cloud]:
            for cloud, rows in self.pieces():
                labels = {label: column.gather([rows]) for label, column in columns.items()}
                yield with_results(cloud, labels | {name: of_rows(rows)})

        write_pieces(path, pieces(), provenance.as_text())

    def points_file(self, point_format: str) -> str:
        """The name for ``write_points``. LAS cannot hold a point without a position."""
        if point_format in ("las", "laz") and not self.labels.store.all_placed:
            return "points.ply"
        return f"points.{point_format}"
