"""Run a piece of work whose outputs appear together or not at all."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.jobs import ownership, provenance
from silvapoint.jobs.checksums import checksum, fill_seal
from silvapoint.jobs.outputs import Output, OutputFile, OutputFolder
from silvapoint.jobs.records import Record, read_record, record_path, write_record
from silvapoint.jobs.resuming import load_value, save_step, save_value
from silvapoint.jobs.workspace import (
    FINISHED,
    Workspace,
    flush,
    locked,
    workspace_path,
    workspaces_near,
)


def _destination(output: Output) -> Path:
    """The folder that its files go to. A link is followed, so that its target gets the result."""
    path = output.path.resolve()
    return path if isinstance(output, OutputFolder) else path.parent


@dataclass
class Job:
    """What the work is given.

    Attributes
    ----------
    steps
        A folder for finished steps. A later try of the same job finds them there.
    result
        JSON values for the record, for a later run that skips this job.
    missing
        The names of inputs that the outputs lack.
    """

    workspaces: dict[Output, Workspace]
    inputs: list[Path]
    steps: Path
    result: Any = None
    missing: list[str] = field(default_factory=list)
    _unsaved: dict[str, Any] = field(default_factory=dict)

    def path(self, output: Path) -> Path:
        """Where to write the declared file or folder ``output``."""
        declared = next(found for found in self.workspaces if found.path == output)
        folder = self.workspaces[declared].folder
        return folder if isinstance(declared, OutputFolder) else folder / output.name

    @property
    def spare_disk(self) -> Path:
        """A folder for nameless temporary files that outlive the job, such as a result's arrays."""
        first = next(iter(self.workspaces.values()), None)
        return (first.folder if first else self.steps).parent

    def remembered[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """A step that is too quick to save on every run, but is saved if writing fails."""
        if kept := load_value(self.steps, name):
            provenance.repeat_messages(kept[1])
        self._unsaved[name] = kept or (compute(), provenance.message_record())
        return self._unsaved[name][0]

    def save_remembered(self) -> None:
        for name, value in self._unsaved.items():
            with suppress(OSError):
                save_value(self.steps, name, value)

    def _finish(self, output: Output) -> dict[str, str]:
        """Seal or record the new files of ``output``, and return their checksums by name."""
        workspace, record_file = self.workspaces[output], record_path(output)
        if isinstance(output, OutputFile):
            file = self.path(output.path).replace(workspace.folder / output.path.resolve().name)
            if output.recorded and not record_file:
                fill_seal(file)
        elif output.patterns:
            for name in workspace.new_files():
                declared = any(fnmatchcase(name, pattern) for pattern in output.patterns)
                assert declared, f"{name} was not declared as an output"
        checksums = workspace.checksums()
        if record_file:
            listing = {
                "finished": not self.missing,
                "missing": self.missing,
                "files": list(checksums),
                "checksums": checksums,
            }
            new_record = workspace.folder / record_file.name
            write_record(new_record, provenance.record(self.result, seal=False) | listing)
            checksums[record_file.name] = checksum(new_record)
        for name in checksums:
            flush(workspace.folder / name)
        return checksums

    def finish(self) -> list[dict[str, str]]:
        """Complete what was written. Returns each output's checksums, for ``put_in_place``."""
        return [self._finish(output) for output in self.workspaces]

    def _outgoing(self, output: Output, new: Iterable[str]) -> list[str]:
        """The names to clear, the record first, so that it never vouches for a part."""
        names = list(new)[::-1]
        if isinstance(output, OutputFolder):
            stale = ownership.earlier_results(output, read_record(output)) - set(names)
            names += [name for name in sorted(stale) if not (output.path / name).is_symlink()]
        return names

    def put_in_place(self, checksums: Sequence[dict[str, str]]) -> None:
        """Replace the old files by the new ones: all of them, or if one cannot be, none."""
        # The user may have edited or opened a file while the work went on.
        ownership.require_replaceable(list(self.workspaces), self.inputs)
        moves = [
            (workspace, _destination(output), new, self._outgoing(output, new))
            for (output, workspace), new in zip(self.workspaces.items(), checksums, strict=True)
        ]
        for workspace, destination, new, _ in moves:
            for name in new:
                if (destination / name).exists():  # a private file stays private
                    with suppress(OSError):
                        shutil.copymode(destination / name, workspace.folder / name)
        if sum(len(outgoing) for *_, outgoing in moves) == 1:
            workspace, destination, new, _ = moves[0]
            workspace.move_in(destination, new)  # one rename needs no journal
            return
        try:
            for workspace, destination, new, _ in moves:
                workspace.begin(destination, new)
            # All old files go first, so that even a crash leaves no mixture.
            for workspace, destination, _, outgoing in moves:
                workspace.move_out(destination, outgoing)
            for workspace, destination, new, _ in moves:
                workspace.move_in(destination, new)
        except BaseException:
            for workspace in self.workspaces.values():
                workspace.recover()
            raise
        for workspace in self.workspaces.values():
            workspace.commit()


def _all_inputs(inputs: Iterable[Path]) -> list[Path]:
    given = (path for paths in provenance.current().files.values() for path in paths)
    return [*given, *inputs]


def check(outputs: Sequence[Output], inputs: Iterable[Path] = ()) -> None:
    """Refuse now what would be refused later, as for all the files of a folder run."""
    for output in outputs:
        if workspace_path(output).exists():  # a crash may have left the old files in it
            with locked(workspace_path(output), output.path):
                pass
    ownership.require_replaceable(outputs, _all_inputs(inputs))


def finished_record(outputs: Sequence[Output], call: provenance.Call) -> Record | None:
    """The record of the first of ``outputs``, if ``call`` made them all, and they are
    exactly as it left them. Its messages are said again."""
    records = [read_record(output) for output in outputs]
    same_job = (provenance.is_same_job(record, call) for record in records if record)
    if not (records[0] and all(same_job)):
        return None
    if not all(map(ownership.is_intact, outputs, records, strict=True)):
        return None
    provenance.repeat_messages(records[0])
    return records[0]


def _fingerprint(source: Path | Cloud) -> str:
    """Points in memory have no file, so they get a checksum of their own."""
    if isinstance(source, Path):
        return str(source.resolve())
    digest = hashlib.sha256(repr((source.frame, source.scanners, list(source.fields))).encode())
    for values in (source.xyz, *source.fields.values()):
        digest.update(
            np.ascontiguousarray(values.astype(str) if values.dtype == object else values)
        )
    return digest.hexdigest()


def _key(
    call: provenance.Call, outputs: Sequence[Output], inputs: Sequence[Path], extra: Any
) -> str:
    """The same for two tries whose steps can stand in for each other."""
    identity = provenance.identity(call)
    # Tiles are too many to take checksums of, so their times stand in.
    times = [
        (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
        for path in inputs
        if path.is_file() and path not in call.checksums
    ]
    paths = [output.path for output in outputs]
    return json.dumps([identity, times, paths, extra], default=_fingerprint)


@contextmanager
def claim(outputs: Sequence[Output], inputs: Iterable[Path] = (), key: Any = None) -> Iterator[Job]:
    """Lock and check ``outputs``, for a block that writes them and then puts them in place.

    ``inputs`` are the files read, beyond those that the call names. ``key`` is whatever else
    decides the result: JSON values, paths and clouds.
    """
    inputs = _all_inputs(inputs)
    if not outputs:
        with (
            tempfile.TemporaryDirectory(prefix="silvapoint-") as steps,
            provenance.amended(unused=[]),
        ):
            yield Job({}, inputs, Path(steps))
        return
    ownership.require_distinct(outputs)
    with ExitStack() as stack:
        workspaces = {
            output: stack.enter_context(locked(workspace_path(output), output.path))
            for output in outputs
        }
        ownership.require_replaceable(outputs, inputs)
        sealed = isinstance(outputs[0], OutputFile)
        stack.enter_context(provenance.amended(sealed=sealed, unused=[]))
        job = Job(workspaces, inputs, workspaces[outputs[0]].steps)
        try:
            wanted = _key(provenance.current(), outputs, inputs, key)
            for workspace in workspaces.values():
                workspace.prepare(wanted)
            yield job
        except OSError as error:
            if not _is_write_failure(error, workspaces.values()):
                raise
            job.save_remembered()
            raise SilvapointError(
                f"Cannot write {outputs[0].path}: {error.strerror or error}."
            ) from error
        for workspace in workspaces.values():
            workspace.discard_steps()


@contextmanager
def shared_steps(
    folder: Path | None, call: provenance.Call, inputs: Sequence[Path]
) -> Iterator[Job]:
    """A job without outputs, for work on ``inputs`` that several jobs in ``folder`` rest on.

    Its steps outlive a crash or a cancel, as those of any job do.
    """
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="silvapoint-") as steps:
            yield Job({}, list(inputs), Path(steps))
        return
    name = hashlib.sha256(os.fsencode(inputs[0].resolve())).hexdigest()[:12]
    with locked(workspace_path(OutputFile(folder / f"survey-{name}")), folder) as workspace:
        workspace.prepare(_key(call, [], inputs, None))
        yield Job({}, list(inputs), workspace.steps)
        workspace.discard_steps()


def _is_write_failure(error: OSError, workspaces: Iterable[Workspace]) -> bool:
    """A failed write names no file, or one of the job's own."""
    if not isinstance(error.filename, str):
        return True
    return any(Path(error.filename).is_relative_to(workspace.folder) for workspace in workspaces)


def _kept_result(job: Job) -> tuple[Any, Record, list[dict[str, str]]] | None:
    """What an earlier try finished but could not put in place, if it is all still there."""
    kept = load_value(job.steps, FINISHED)
    if kept and kept[-1] == [workspace.checksums() for workspace in job.workspaces.values()]:
        return kept
    for workspace in job.workspaces.values():
        workspace.discard_new_files()
    return None


def _keep_result(job: Job, finished: tuple[Any, Record, list[dict[str, str]]]) -> str:
    """Save a ``finished`` job for the next try, and say so if that worked."""
    first, *others = job.workspaces.values()
    try:
        save_value(first.steps, FINISHED, finished)
        for workspace in others:
            save_step(workspace.steps, FINISHED)
    except OSError, TypeError:
        job.save_remembered()
    return " The finished work is kept for the next try." if first.holds_work() else ""


def run[Value](
    outputs: Sequence[Output],
    work: Callable[[Job], Value],
    inputs: Iterable[Path] = (),
    key: Any = None,
) -> Value:
    """Do ``work``, which writes each of ``outputs`` to ``Job.path``, and put them in place.

    If they cannot be put there, the same call later finishes without doing the work again.
    """
    with claim(outputs, inputs, key) as job:
        if kept := _kept_result(job):
            result, record, checksums = kept
            provenance.repeat_messages(record)
        else:
            result = work(job)
            record, checksums = provenance.message_record(), job.finish()
        try:
            job.put_in_place(checksums)
        except SilvapointError as error:
            kept_note = _keep_result(job, (result, record, checksums))
            raise SilvapointError(f"{error}{kept_note}") from error
    return result


def tidy(outputs: Iterable[Path]) -> None:
    """Clear up after a job on ``outputs`` that was killed. Finished steps stay."""
    for folder in {folder for path in outputs for folder in workspaces_near(path)}:
        with suppress(SilvapointError), locked(folder, folder):  # unless another job has it
            pass
