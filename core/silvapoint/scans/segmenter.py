"""Segment one cloud and write it, in memory or through the disk."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud, check_writable
from silvapoint.io.cloud import find_name
from silvapoint.io.disk_array import DiskArray
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.formats import write_pieces
from silvapoint.io.source import Source
from silvapoint.jobs import provenance
from silvapoint.jobs.resources import require_space
from silvapoint.labels import GROUND_CLASS, Component
from silvapoint.progress import Progress, portion
from silvapoint.scans.labelling import Labeller, points_in_memory
from silvapoint.scans.spill import Portion
from silvapoint.scans.streaming import NO_POINT_LABEL, POINT_LABEL, StreamedLabels
from silvapoint.woodleaf.segmentation import Segmentation, count_components

UNCLASSIFIED = (0, 1)


def style_of(copy: Path) -> Path:
    """Where QGIS looks for the style of a display copy."""
    return copy.with_suffix(".qml")


@dataclass(frozen=True)
class Segmenter:
    """One set of options, applied to any number of clouds."""

    labeller: Labeller
    add_height: bool
    classify_ground: bool
    prefix: str
    memory: float  # GiB

    def field_names(self, cloud: Cloud) -> list[str]:
        """The fields to add. Those of an earlier run are replaced, but never someone else's."""
        wanted = ["component", "wood_prob", *["height_above_ground"] * self.add_height]
        names = [self.prefix + name for name in wanted]
        found = [find_name(cloud.fields, name) for name in names]
        if any(found) and not all(found[:2]):
            raise SilvapointError(
                f"It already has a field '{next(filter(None, found))}' that Silvapoint did not "
                "write. Set 'field_prefix', for instance to sp_, to keep both."
            )
        return names

    def labelled(self, cloud: Cloud, *values: np.ndarray) -> Cloud:
        """``values`` are the component, wood_prob and height of each point."""
        fields = dict(zip(self.field_names(cloud), values, strict=False))
        if self.classify_ground:
            classes = cloud.get("classification")
            classes = np.zeros(len(cloud), np.uint8) if classes is None else classes.copy()
            classes[(values[0] == Component.GROUND) & np.isin(classes, UNCLASSIFIED)] = GROUND_CLASS
            fields["classification"] = classes
        return cloud.with_fields(fields)

    def _streamed(
        self,
        source: Source,
        job: jobs.Job,
        context: Portion | None,
        progress: Progress,
        files: ExitStack,
    ) -> tuple[Segmentation, list[DiskArray]]:
        """The labels, and the open files that hold their component, wood_prob and height."""
        spill = self.labeller.spill(
            source, job.steps, files, portion(progress, 0, 0.1), None, context
        )
        labels = StreamedLabels(job.steps, files, spill)
        for runs, _, found in labels.find(self.labeller.settings, portion(progress, 0.1, 1)):
            labels.shelf.scatter(runs, found)
        names = POINT_LABEL.names or ()
        shelves = [
            files.enter_context(DiskArray(POINT_LABEL[name], near=job.spare_disk)) for name in names
        ]
        counts = Counter[str]()
        for found in spill.in_order(labels.shelf, NO_POINT_LABEL, source.count):
            counts.update(count_components(found["component"]))
            for name, shelf in zip(names, shelves, strict=True):
                shelf.append(found[name])
        component, wood_prob, height = (shelf.as_array() for shelf in shelves)
        return Segmentation(component, wood_prob, height, dict(counts)), shelves

    def _label_and_write(
        self,
        source: Source,
        job: jobs.Job,
        output: Path | None,
        context: Portion | None,
        progress: Progress,
    ) -> Segmentation:
        labelling = portion(progress, 0.05, 0.85)
        with ExitStack() as files:
            if source.count > points_in_memory(self.memory):
                result, shelves = self._streamed(source, job, context, labelling, files)
            else:
                shelves = []
                result = job.remembered(
                    "labels", lambda: self.labeller.label(source.sample, labelling, context)
                )

            def pieces() -> Iterator[Cloud]:
                for cloud, rows in source.numbered_pieces():
                    progress(0.85 + 0.14 * rows[0] / max(source.count, 1), "Writing")
                    if shelves:
                        yield self.labelled(cloud, *(shelf.gather([rows]) for shelf in shelves))
                    else:
                        yield self.labelled(
                            cloud, result.component, result.wood_prob, result.height
                        )

            if output:
                # For a later run that finds this one finished.
                job.result = {"counts": result.counts(), "summary": result.summary()}
                write_pieces(job.path(output), pieces(), provenance.as_text(job.result))
        return result

    def run(
        self,
        cloud: Path | Cloud,
        job: jobs.Job,
        output: Path | None,
        copy: Path | None,
        progress: Progress,
        context: Portion | None = None,
    ) -> Segmentation:
        """``copy`` is for display, and ``context`` are the points round the cloud."""
        progress(0, "Reading")
        most = points_in_memory(self.memory)
        source = Source.open(cloud, most, output)
        with errors_prefixed_with(source.path):
            if output:  # fail before the work, not after it
                trial = dict.fromkeys(self.field_names(source.sample), np.zeros(0, np.float32))
                check_writable(output, source.sample.with_fields(trial))
                require_space(output.resolve().parent, source.output_size(output.suffix))
            result = self._label_and_write(source, job, output, context, progress)
            if copy:
                progress(0.99, "Writing the display copy")
                paths = job.path(copy), job.path(style_of(copy))
                self._write_copy(paths, source, result, 1 + int(source.count // most))
        return result

    def _write_copy(
        self, paths: tuple[Path, Path], source: Source, result: Segmentation, every: int
    ) -> None:
        from silvapoint.scans.display import write_display_copy

        cloud, rows = source.sample, slice(None)
        if source.streamed:
            cloud, rows = source.every(every), slice(None, None, every)
            messages.note(f"The display copy has one point in {every}.")
        labelled = self.labelled(
            cloud, result.component[rows], result.wood_prob[rows], result.height[rows]
        )
        write_display_copy(*paths, labelled, next(iter(labelled.added)))
