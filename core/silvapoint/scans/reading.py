"""Read and label a scan. This is the only place that chooses between memory and disk."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import Clouds, cloud_files, in_memory
from silvapoint.io.source import Source
from silvapoint.io.units import metres_per_unit
from silvapoint.jobs.resources import require_space
from silvapoint.jobs.resuming import load_step
from silvapoint.progress import Progress, portion, silent
from silvapoint.scans import marks as flags
from silvapoint.scans.chunks import PointChunk
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.labelling import label_voxels
from silvapoint.scans.memory import BYTES_PER_LABELLED_POINT, MemoryBudget
from silvapoint.scans.options import LabelOptions
from silvapoint.scans.prediction import open_predictor
from silvapoint.scans.results import Segmentation
from silvapoint.scans.spill import DISK_PER_POINT, PointsOnDisk
from silvapoint.scans.storage import PointsInMemory, PointStore
from silvapoint.terrain.boxes import beyond
from silvapoint.woodleaf.prediction import Predictor

LARGEST_GROUP = 4_000_000  # points; larger groups are sorted no faster


class UnusableFileError(SilvapointError):
    """A fault of one file, without which the rest of its survey can still be labelled."""

    def __init__(self, message: str, path: Path | None) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def _fault_of(path: Path | None) -> Iterator[None]:
    try:
        yield
    except SilvapointError as error:
        is_named = path is None or str(error).startswith(str(path))
        raise UnusableFileError(str(error) if is_named else f"{path}: {error}", path) from error


@dataclass(frozen=True)
class ScanReader:
    """One set of options and one model, for any number of scans."""

    options: LabelOptions
    predictor: Predictor

    def _sources(self, inputs: Cloud | Sequence[Path], most_points: float) -> list[Source]:
        if isinstance(inputs, Cloud):
            return [Source.open(inputs, most_points)]
        sources = []
        for path in inputs:
            with _fault_of(path):
                alone = len(inputs) == 1
                sources.append(Source.open(path, most_points) if alone else Source.lazy(path))
        if len(inputs) > 1 and sum(source.count for source in sources) <= most_points:
            for index, path in enumerate(inputs):
                with _fault_of(path):
                    sources[index] = Source.open(path, most_points)
        return sources

    def _scale(self, cloud: Cloud) -> np.ndarray:
        return metres_per_unit(cloud.xyz, cloud.frame, self.options.units, self.options.z_units)

    def _label_field(self, source: Source) -> str | None:
        """The field whose labels are used. Only the usual one may be missing."""
        field = self.options.label_field
        if self.options.all_wood or (field == "component" and source.sample.get(field) is None):
            return None
        return field or None

    def _chunk(self, cloud: Cloud, field: str | None, core: np.ndarray | None) -> PointChunk:
        scale = self._scale(cloud)
        xyz = cloud.xyz if (scale == 1).all() else cloud.xyz * scale
        marks = flags.marks_of(cloud, field, use_class_2=self.options.ground == "auto")
        if core is not None:
            marks[beyond(xyz, core) > 0] |= flags.IN_BUFFER
        usable = np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2]) & ~flags.excluded_points(cloud)
        return PointChunk(xyz, marks, usable)

    def _chunks(
        self, sources: Sequence[Source], cores: np.ndarray | None, progress: Progress
    ) -> Iterator[PointChunk]:
        done, total = 0, max(sum(source.count for source in sources), 1)
        for index, source in enumerate(sources):
            field, pieces = self._label_field(source), iter(source.pieces())
            while True:
                progress(done / total, "Reading")  # outside the block, as it may cancel
                with _fault_of(source.path):
                    if (cloud := next(pieces, None)) is None:
                        break
                    chunk = self._chunk(cloud, field, None if cores is None else cores[index])
                done += len(cloud)
                yield chunk

    def _warn_if_model_is_unused(self) -> None:
        if isinstance(self.options.model, str | Path) and str(self.options.model) == "default":
            return
        if self.options.all_wood:
            messages.warn("The model was not used, because all points are taken as wood.")
        else:
            messages.warn(
                f"The model was not used, because the scan has labels in "
                f"'{self.options.label_field}'. To label it anew, set 'label_field' to nothing."
            )

    @contextmanager
    def open(
        self,
        inputs: Cloud | Sequence[Path],
        job: jobs.Job,
        progress: Progress,
        cores: np.ndarray | None = None,
        check: Callable[[Source], None] | None = None,
    ) -> Iterator[LabelledScan]:
        """The points of ``inputs`` as one scan. ``check`` may refuse a file before the work."""
        progress(0, "Reading")
        budget = MemoryBudget(self.options.memory)
        most_points = budget.points_in_memory()
        sources = self._sources(inputs, most_points)
        for source in sources:
            with _fault_of(source.path):
                scale = self._scale(source.sample)
                if check:
                    check(source)
        count = sum(source.count for source in sources)
        all_given = all(map(self._label_field, sources))
        predictor = None if all_given or self.options.all_wood else self.predictor
        if predictor is None:
            self._warn_if_model_is_unused()
        units_are_stated = self.options.units != "auto" or bool(sources[0].sample.frame.horizontal)
        with ExitStack() as files:
            reading = portion(progress, 0, 0.1)
            chunks = self._chunks(sources, cores, reading)
            store: PointStore
            try:
                if count <= most_points:
                    store, spare_disk = PointsInMemory(chunks, job), None
                    budget = budget.holding(count * BYTES_PER_LABELLED_POINT)
                else:
                    if load_step(job.steps, "batched") is None:
                        require_space(job.steps, count * DISK_PER_POINT)
                    group_size = int(min(LARGEST_GROUP, most_points / 2))
                    store = PointsOnDisk(chunks, job, files, group_size, reading)
                    spare_disk = job.spare_disk
                labelling = portion(progress, 0.1, 1)
                labels = label_voxels(
                    store, self.options, predictor, all_given, units_are_stated, labelling
                )
            except UnusableFileError:
                raise
            except SilvapointError:
                with errors_prefixed_with(sources[0].path if len(sources) == 1 else None):
                    raise
            yield LabelledScan(sources, cores, scale, labels, not all_given, budget, spare_disk)


@contextmanager
def open_reader(options: LabelOptions) -> Iterator[ScanReader]:
    with open_predictor(options) as predictor:
        yield ScanReader(options, predictor)


@contextmanager
def open_labelled(
    source: Clouds, options: LabelOptions | None = None, progress: Progress = silent
) -> Iterator[LabelledScan]:
    """Label an (N, 3) array, a ``Cloud``, a file, or files that are all parts of one plot."""
    inputs = cloud_files(source) or in_memory(source)
    with (
        open_reader(options or LabelOptions()) as reader,
        jobs.claim([]) as job,
        reader.open(inputs, job, progress) as scan,
    ):
        yield scan


def open_arrays(
    xyz: np.ndarray, component: np.ndarray, wood_prob: np.ndarray | None = None
) -> AbstractContextManager[LabelledScan]:
    """Points ``xyz`` (N, 3) in metres that have their labels (N,) already, as a scan."""
    cloud = in_memory(np.asarray(xyz))
    given = {"component": component, "wood_prob": wood_prob}
    fields = {name: np.asarray(values) for name, values in given.items() if values is not None}
    for name, values in fields.items():
        if values.shape != (len(cloud),):
            raise SilvapointError(
                f"'{name}' must hold one value for each of the {len(cloud):,} points, but its "
                f"shape is {values.shape}."
            )
    return open_labelled(Cloud(cloud.xyz, fields), LabelOptions(label_field="component"))


def label(
    source: Clouds, options: LabelOptions | None = None, progress: Progress = silent
) -> Segmentation:
    """The labels of the points of ``source``, which is as for ``open_labelled``."""
    with open_labelled(source, options, progress) as scan:
        return Segmentation(scan.point_labels())
