"""Write labelled scans: the work of ``segment``."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.io import WRITABLE, Cloud, check_writable
from silvapoint.io.cloud import find_name
from silvapoint.io.formats import write_pieces
from silvapoint.io.inputs import Clouds, cloud_files, in_memory, several
from silvapoint.io.source import Source
from silvapoint.jobs import provenance
from silvapoint.jobs.batches import stem_of
from silvapoint.jobs.resources import require_space
from silvapoint.labels import GROUND_CLASS, Component
from silvapoint.progress import Progress
from silvapoint.scans.deliveries.grouping import Survey
from silvapoint.scans.labelled import LabelledScan
from silvapoint.scans.options import DeliveryOptions, LabelOptions, SegmentOutputs
from silvapoint.scans.reading import open_reader
from silvapoint.scans.results import LabelledFile, Segmentation
from silvapoint.scans.runs import ScanTask, find_surveys, run_each, run_one

UNCLASSIFIED = (0, 1)
LABELLING_SHARE = 0.85  # of the time
type PathsByInput = Mapping[Path | None, Path]


def _style_of(copy: Path) -> Path:
    """Where QGIS looks for the style of a display copy."""
    return copy.with_suffix(".qml")


def _outputs_in(folder: Path, files: list[Path], file_format: str) -> PathsByInput:
    if folder.is_file() or (folder.suffix.lower() in WRITABLE and not folder.is_dir()):
        raise SilvapointError(f"Several inputs need a folder as the output, not the file {folder}.")
    outputs: dict[Path | None, Path] = {}
    taken = set()
    for file in files:
        suffix = file.suffix if file.suffix.lower() in WRITABLE else ".laz"
        name = stem_of(file) + (suffix if file_format == "same" else f".{file_format}")
        if name.lower() in taken:
            raise SilvapointError(f"Two inputs would both be written to {name}. Rename {file}.")
        taken.add(name.lower())
        outputs[file] = folder / name
    return outputs


@dataclass(frozen=True)
class _Writer:
    """``clouds`` and ``copies`` are the files to write for each input."""

    options: SegmentOutputs
    clouds: PathsByInput
    copies: PathsByInput

    def outputs(self, file: Path | None) -> list[jobs.OutputFile]:
        named = (self.options.output, self.options.display_copy)
        paths = [paths[file] for paths in (self.clouds, self.copies) if file in paths]
        if file in self.copies:
            paths.append(_style_of(self.copies[file]))
        return [jobs.OutputFile(path, named=path in named) for path in paths]

    def _field_names(self, cloud: Cloud) -> dict[str, str]:
        """The field for each label. Those of an earlier run are replaced, but no one else's."""
        names = {"component": "component", "wood_prob": "wood_prob"}
        if self.options.add_height:
            names["height"] = "height_above_ground"
        names = {label: self.options.field_prefix + name for label, name in names.items()}
        existing = [find_name(cloud.fields, name) for name in names.values()]
        if any(existing) and not all(existing[:2]):
            raise SilvapointError(
                f"It already has a field '{next(filter(None, existing))}' that Silvapoint did not "
                "write. Set 'field_prefix', for instance to sp_, to keep both."
            )
        return names

    def check(self, source: Source) -> None:
        if output := self.clouds.get(source.path):
            names = self._field_names(source.sample).values()
            check_writable(
                output, source.sample.with_fields(dict.fromkeys(names, np.zeros(0, "f4")))
            )
            require_space(output.resolve().parent, source.output_size(output.suffix))

    def _labelled(self, cloud: Cloud, labels: Mapping[str, np.ndarray]) -> Cloud:
        fields = {name: labels[label] for label, name in self._field_names(cloud).items()}
        if self.options.classify_ground:
            classes = cloud.get("classification")
            classes = np.zeros(len(cloud), np.uint8) if classes is None else classes.copy()
            is_ground = labels["component"] == Component.GROUND
            classes[is_ground & np.isin(classes, UNCLASSIFIED)] = GROUND_CLASS
            fields["classification"] = classes
        return cloud.with_fields(fields)

    def _pieces(self, scan: LabelledScan, progress: Progress) -> Iterator[Cloud]:
        columns, (first, stop) = scan.label_columns(with_heights=True), scan.rows
        for cloud, rows in scan.pieces():
            progress((rows[0] - first) / max(stop - first, 1), "Writing")
            labels = {name: column.gather([rows]) for name, column in columns.items()}
            yield self._labelled(cloud, labels)

    def _write_copy(self, scan: LabelledScan, job: jobs.Job, copy: Path) -> None:
        from silvapoint.scans.display import write_display_copy

        [source] = scan.sources
        step = 1 + int(source.count // scan.budget.points_in_memory()) if source.streamed else 1
        if step > 1:
            messages.note(f"The display copy has one point in {step}.")
        columns = scan.label_columns(with_heights=True)
        labels = {
            name: column.as_array()[slice(*scan.rows, step)] for name, column in columns.items()
        }
        cloud = self._labelled(source.every(step) if source.streamed else source.sample, labels)
        field = self._field_names(source.sample)["component"]
        write_display_copy(job.path(copy), job.path(_style_of(copy)), cloud, field)

    def write(self, scan: LabelledScan, job: jobs.Job, progress: Progress) -> Segmentation:
        labels, file = scan.point_labels(), scan.sources[0].path
        job.result = {"counts": labels.counts}
        if output := self.clouds.get(file):
            made_by = provenance.as_text(job.result)
            write_pieces(job.path(output), self._pieces(scan, progress), made_by)
        if copy := self.copies.get(file):
            progress(1, "Writing the display copy")
            self._write_copy(scan, job, copy)
        return Segmentation(labels)

    def task(self) -> ScanTask[Segmentation]:
        return ScanTask(self.outputs, self.check, self.write, LABELLING_SHARE)


def _writer_for_one(file: Path | None, options: SegmentOutputs) -> _Writer:
    output, copy = options.output, options.display_copy
    if copy and not copy.name.lower().endswith(".copc.laz"):
        raise SilvapointError(f"The display copy's name must end in .copc.laz, unlike {copy.name}.")
    if output and file and (output.is_dir() or not output.suffix):
        output = _outputs_in(output, [file], options.output_format)[file]
    if output:
        check_writable(output)
    return _Writer(options, {file: output} if output else {}, {file: copy} if copy else {})


def _writer_for_several(files: list[Path], options: SegmentOutputs) -> _Writer:
    if options.output is None:
        raise SilvapointError("Several inputs need a folder as the output.")
    clouds = _outputs_in(options.output, files, options.output_format)
    copies = _outputs_in(options.display_copy, files, "copc.laz") if options.display_copy else {}
    return _Writer(options, clouds, copies)


def segment_scans(
    inputs: Clouds,
    labelling: LabelOptions,
    delivery: DeliveryOptions,
    outputs: SegmentOutputs,
    progress: Progress,
) -> Segmentation:
    files = cloud_files(inputs)
    with open_reader(labelling) as reader:
        if not several(inputs):
            task = _writer_for_one(files[0] if files else None, outputs).task()
            scan = Survey(tuple(files)) if files else in_memory(inputs)
            return run_one(reader, task, scan, progress)
        writer = _writer_for_several(files, outputs)
        surveys = find_surveys(reader, files, delivery, progress)
        batch = run_each(reader, writer.task(), surveys, outputs.output, False, progress)
    progress(1, "Done")
    written = [
        LabelledFile(writer.clouds[file], result.recorded["counts"], result.was_skipped)
        for file, result in batch.results.items()
    ]
    segmentation = Segmentation(written=written)
    batch.require_complete(segmentation)
    return segmentation
