"""Read a scan for measuring: label it if need be, and thin it, in memory or through the disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud, check_writable
from silvapoint.io.disk_array import DiskArray
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.formats import write_pieces
from silvapoint.io.source import PIECE, Source
from silvapoint.io.units import metres_per_unit
from silvapoint.jobs import provenance
from silvapoint.jobs.resources import require_space
from silvapoint.labels import Component
from silvapoint.progress import Progress, portion
from silvapoint.scans.borders import Borders
from silvapoint.scans.labelling import Labeller, points_in_memory, with_found_ground
from silvapoint.scans.spill import Portion, Spill
from silvapoint.scans.streaming import StreamedLabels
from silvapoint.scans.thinning import Thinned, thin, with_heights
from silvapoint.woodleaf.segmentation import Settings
from silvapoint_models.geometry.voxels import GRAIN

_POINT = np.dtype([("cell", "i4"), ("component", "i1"), ("wood_prob", "f4")])
_NO_POINT = np.array((-1, Component.UNUSABLE, 0), _POINT)
_LENT = np.uint8(128)  # the mark of a point of an adjacent file
# The cell, component and wood_prob of the points from one row up to another.
Lookup = Callable[[tuple[int, int]], Mapping[str, np.ndarray] | np.ndarray]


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
class Scan:
    """A cloud, and the cell of ``thinned`` that stands for each of its points."""

    source: Source
    scale: np.ndarray  # (3,) metres per unit
    thinned: Thinned
    points_name: str
    segmented: bool  # here, so that its labels are new fields
    lookup: Lookup
    spare_disk: Path | None = None  # for the results of a scan that is too large for memory

    def pieces(self) -> Iterator[tuple[Cloud, np.ndarray]]:
        """The labelled cloud piece by piece, with the cell (N,) of each point or -1."""
        for cloud, rows in self.source.numbered_pieces():
            found = self.lookup(rows)
            labels = {name: found[name] for name in ("component", "wood_prob") if self.segmented}
            yield with_results(cloud, labels), found["cell"]

    def per_point(self, values: np.ndarray, otherwise: int) -> np.ndarray:
        """``values`` (M,) of the cells, for the points; ``otherwise`` for those without a cell."""
        values, count = np.append(values, values.dtype.type(otherwise)), self.source.count
        if self.spare_disk is None:
            return values[self.lookup((0, count))["cell"]]
        with DiskArray(values.dtype, near=self.spare_disk) as shelf:
            for found in self._found():
                shelf.append(values[found["cell"]])
            return shelf.as_array()

    def _chances(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        if self.segmented:  # the file need not be read again
            return ((own["cell"], own["wood_prob"]) for own in self._found())
        return ((cell, cloud.get("wood_prob")) for cloud, cell in self.pieces())

    def _found(self) -> Iterator[Mapping[str, np.ndarray] | np.ndarray]:
        step, count = PIECE if self.spare_disk else self.source.count, self.source.count
        return (self.lookup((first, min(first + step, count))) for first in range(0, count, step))

    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The points (M,) in each cell, and the share of them that is expected to be wood."""
        count, wood = np.zeros((2, len(self.thinned) + 1), np.float32)
        is_wood = np.append(self.thinned.component == Component.WOOD, False)
        for cell, chance in self._chances():
            chance = is_wood[cell] if chance is None else np.clip(np.nan_to_num(chance), 0, 1)
            # Where a label was corrected, it counts and the model's doubt does not.
            chance = np.where((chance > 0.5) == is_wood[cell], chance, is_wood[cell])
            np.add.at(count, cell, np.float32(1))
            np.add.at(wood, cell, chance.astype(np.float32))
        return count[:-1], wood[:-1] / np.maximum(count[:-1], 1)

    def write(self, folder: Path, field: str, values: np.ndarray, otherwise: int) -> None:
        """The labelled cloud with one more ``field``, given as for ``per_point``."""
        values = np.append(values, values.dtype.type(otherwise))
        clouds = (with_results(cloud, {field: values[cell]}) for cloud, cell in self.pieces())
        write_pieces(folder / self.points_name, clouds, provenance.as_text())


@dataclass(frozen=True)
class ScanReader:
    labeller: Labeller
    label_field: str | None  # None to ignore any labels
    point_format: str
    memory: float  # GiB
    borders: Borders
    chosen_model: bool  # the user gave a model other than the default

    def _points_name(self, cloud: Cloud) -> str:
        """LAS cannot hold a point without a position, and none is ever dropped."""
        placed = cloud.las is not None or np.isfinite(cloud.xyz).all()
        return "points." + (self.point_format if placed or "la" not in self.point_format else "ply")

    def _in_memory(
        self,
        cloud: Cloud,
        field: str | None,
        context: Portion | None,
        scale: np.ndarray,
        job: jobs.Job,
        progress: Progress,
    ) -> tuple[np.ndarray, np.ndarray, Lookup]:
        if field:
            found = {"component": self.labeller.given(cloud, field)}
        else:
            labels = job.remembered(
                "labels", lambda: self.labeller.label(cloud, portion(progress, 0.1, 0.9), context)
            )
            found = {"component": labels.component, "wood_prob": labels.wood_prob}
        progress(0.9, "Thinning")
        xyz = cloud.xyz if (scale == 1).all() else cloud.xyz * scale
        centroids, kinds, found["cell"] = thin(xyz, found["component"])
        return centroids, kinds, lambda rows: found

    def _labels_of(
        self, spill: Spill, labels: StreamedLabels, field: str | None, progress: Progress
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | float]]:
        """The runs, grains, components and wood_prob of each group of spilt points."""
        groups = [runs for _, runs in spill.groups()]
        if field and any((spill.points.gather(runs)["mark"] >> 1 == 2).any() for runs in groups):
            for runs in groups:
                points = spill.points.gather(runs)
                yield runs, points["grain"], points["mark"] >> 1, 0.0
            return
        for runs, points, found in labels.find(
            Settings(None) if field else self.labeller.settings, progress
        ):
            component = found["component"]
            if field:
                component = with_found_ground(points["mark"] >> 1, component)
            component[points["mark"] >= _LENT] = Component.UNUSABLE
            yield runs, points["grain"], component, found["wood_prob"]

    def _streamed(
        self,
        source: Source,
        field: str | None,
        context: Portion | None,
        work: Path,
        files: ExitStack,
        progress: Progress,
    ) -> tuple[np.ndarray, np.ndarray, Lookup]:
        lent = context and replace(context, mark=context.mark | _LENT)
        spill = self.labeller.spill(source, work, files, portion(progress, 0, 0.1), field, lent)
        labels = StreamedLabels(work, files, spill)
        by_place, in_order = (files.enter_context(DiskArray(_POINT, near=work)) for _ in range(2))
        centroids, kinds = [np.empty((0, 3))], [np.empty(0, np.int8)]
        for runs, grain, component, wood_prob in self._labels_of(
            spill, labels, field, portion(progress, 0.1, 1)
        ):
            own, kind, cell = thin(grain * GRAIN + spill.origin, component)
            found = np.empty(len(cell), _POINT)
            found["cell"] = np.where(cell < 0, -1, cell + sum(map(len, kinds)))
            found["component"], found["wood_prob"] = component, wood_prob
            by_place.scatter(runs, found)
            centroids.append(own)
            kinds.append(kind)
        for found in spill.in_order(by_place, _NO_POINT, source.count):
            in_order.append(found)
        return (
            np.concatenate(centroids),
            np.concatenate(kinds),
            lambda rows: in_order.gather([rows]),
        )

    def _say_model_is_unused(self, field: str | None) -> None:
        provenance.mark_unused("model")
        if self.chosen_model and field:
            messages.warn(
                f"The model was not used, because the scan has labels in '{field}'. To label it "
                "anew, set 'label_field' to nothing."
            )
        elif self.chosen_model:
            messages.warn("The model was not used, because all points are taken as wood.")

    @contextmanager
    def opened(
        self, cloud: Path | Cloud, job: jobs.Job, folder: Path | None, progress: Progress
    ) -> Iterator[Scan]:
        """The scan, whose file any error within the block names. Its results go to ``folder``."""
        progress(0, "Reading")
        most = points_in_memory(self.memory)
        source = Source.open(cloud, most, folder and Path(f"points.{self.point_format}"))
        sample, field, name = source.sample, self.label_field, self._points_name(source.sample)
        if not field or (field == "component" and sample.get(field) is None):
            field = None
        if field or self.labeller.settings.predictor is None:
            self._say_model_is_unused(field)
        with errors_prefixed_with(source.path), ExitStack() as files:
            if folder:
                check_writable(Path(name), sample)
                require_space(folder, source.output_size(Path(name).suffix))
            scale = metres_per_unit(sample.xyz, sample.frame, *self.labeller.units)
            streamed = source.count > most
            context = self.borders.context(source.path) if source.path and not field else None
            centroids, kinds, lookup = (
                self._streamed(source, field, context, job.steps, files, progress)
                if streamed
                else self._in_memory(sample, field, context, scale, job, progress)
            )
            if not len(kinds):
                raise SilvapointError(f"None of its {source.count:,} points can be used.")
            thinned, spare_disk = (
                with_heights(centroids, kinds),
                job.spare_disk if streamed else None,
            )
            yield Scan(source, scale, thinned, name, field is None, lookup, spare_disk)
