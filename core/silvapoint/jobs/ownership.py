"""Decide which existing files a job may replace.

A file that the user named may be replaced. Any other may be only if the same tool made it and
nobody has changed it since, or if the user says ``overwrite``.
"""

import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.jobs import provenance
from silvapoint.jobs.checksums import checksum, is_cut_short, read_seal
from silvapoint.jobs.outputs import FOLDER_RECORD, Output, OutputFile, OutputFolder
from silvapoint.jobs.records import Record, read_record, record_path, stays_inside
from silvapoint.jobs.workspace import INNER_WORKSPACE

MOST_NAMED = 5  # files in one refusal
_CHANGED = "has been edited or damaged since it was written"
_UNVERIFIABLE = "is from Silvapoint 0.2.0, and may have been edited"
_UNSEALED = re.compile(rb"silvapoint.{1,20}0\.2\.0", re.IGNORECASE)


@dataclass(frozen=True)
class Existing:
    """A file in a job's way. ``objection`` says why it is not as this tool left it, if so."""

    path: Path
    objection: str = ""
    replaceable: bool = True


def _command(tool: str) -> str:
    return tool.replace("_", " ")


def _foreign(maker: str | None) -> str:
    tool = _command(provenance.current().tool)
    return f"is a result of '{_command(maker)}'" if maker else f"is no result of '{tool}' on record"


def _judged(path: Path, objection: str) -> Existing:
    """A file with nothing left to lose may be replaced whatever the ``objection``."""
    ruined = not path.stat().st_size or (objection == _CHANGED and is_cut_short(path))
    return Existing(path, objection, not objection or ruined)


def _record_objection(path: Path, record: Record) -> str:
    if not record:
        return _foreign(None)
    seal = read_seal(path)
    return _CHANGED if seal and not seal.intact else ""


def _listed_objection(path: Path, name: str, record: Record, record_file: Path) -> str:
    """The objection to a file that ``record`` may list as ``name``."""
    if name not in record.get("files", ()):
        return _foreign(None)
    if record["tool"] != provenance.current().tool:
        return _foreign(record["tool"])
    if "checksums" in record:
        return "" if checksum(path) == record["checksums"].get(name) else _CHANGED
    # Version 0.2.0 took no checksums, but wrote the record after the files.
    return "" if path.stat().st_mtime_ns <= record_file.stat().st_mtime_ns else _UNVERIFIABLE


def _sealed_objection(output: OutputFile) -> str:
    if not (seal := read_seal(output.path)):
        with output.path.open("rb") as stream:
            return _UNVERIFIABLE if _UNSEALED.search(stream.read(2**20)) else _foreign(None)
    if seal.tool != provenance.current().tool:
        return _foreign(seal.tool)
    return "" if seal.intact else _CHANGED


def _file_objection(output: OutputFile, record: Record) -> str:
    if output.for_editing:
        return "exists, and may hold your labels"
    if output.layer:
        from silvapoint.io.geopackage import other_content

        return other_content(output.path, output.layer)
    if output.named:
        return ""
    if sidecar := output.sidecar:
        name = output.path.resolve().name
        if record and "files" not in record:  # in 0.2.0 a sidecar had no list
            record = record | {"files": [name]}
        return _listed_objection(output.path, name, record, sidecar)
    return _sealed_objection(output)


def _existing_file(output: OutputFile) -> Iterator[Existing]:
    path, sidecar = output.path, output.sidecar
    record = read_record(output) if sidecar else {}
    if _is_file(path):
        yield _judged(path, _file_objection(output, record))
    if sidecar and _is_file(sidecar):
        yield _judged(sidecar, _record_objection(sidecar, record))


def _mode(path: Path) -> int:
    """The type of what is at ``path``, or 0. Unlike ``exists``, this raises for a bad name."""
    try:
        return path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return 0


def _is_file(path: Path) -> bool:
    mode = _mode(path)
    if mode and not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
        raise SilvapointError(f"The output {path} is {kind}. Give a file name.")
    return bool(mode)


def earlier_results(output: OutputFolder, record: Record) -> set[str]:
    """The names of the files that this tool wrote into the folder before."""
    if record.get("tool") != provenance.current().tool:
        return set()
    return {name for name in record.get("files", ()) if stays_inside(name)}


def _existing_in_folder(output: OutputFolder) -> Iterator[Existing]:
    folder, record, record_file = output.path, read_record(output), output.path / FOLDER_RECORD
    mode = _mode(folder)
    if mode and not stat.S_ISDIR(mode):
        raise SilvapointError(f"The output {folder} is a file. Give a folder.")
    if not output.patterns:
        if mode and any(path.name != INNER_WORKSPACE for path in folder.iterdir()):
            raise SilvapointError(f"The output {folder} must be a new or empty folder.")
        return
    for subfolder in {(folder / pattern).parent for pattern in output.patterns}:
        if subfolder.is_file():
            raise SilvapointError(f"The file {subfolder} is where a folder must go. Move it.")
    matching = (path for pattern in output.patterns for path in folder.glob(pattern))
    names = {path.relative_to(folder).as_posix() for path in matching}
    for name in sorted(names | earlier_results(output, record)):
        if _is_file(path := folder / name):
            yield _judged(path, _listed_objection(path, name, record, record_file))
    if _is_file(record_file):
        objection = _record_objection(record_file, record)
        if not objection and record["tool"] != provenance.current().tool:
            # Once the other tool's files have been moved away, its record guards nothing.
            left = any((folder / name).exists() for name in record.get("files", ()))
            objection = _foreign(record["tool"]) if left else ""
        yield _judged(record_file, objection)


def existing_files(output: Output) -> list[Existing]:
    """Every file that writing ``output`` may replace or remove."""
    if isinstance(output, OutputFolder):
        return list(_existing_in_folder(output))
    return list(_existing_file(output))


def require_distinct(outputs: Sequence[Output]) -> None:
    taken: set[Path] = set()
    for output in outputs:
        for path in filter(None, [output.path, record_path(output)]):
            if path.resolve() in taken:
                raise SilvapointError(f"Two outputs would both be written to {path}. Rename one.")
            taken.add(path.resolve())


def _require_no_input(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    def identity(path: Path) -> tuple[int, int | Path]:
        status = path.stat()
        return status.st_dev, status.st_ino or path.resolve()  # some network drives number no files

    read = {identity(path) for path in inputs if path.exists()}
    for path in paths:
        if identity(path) in read:
            raise SilvapointError(
                f"The output {path} is also an input, and inputs are never changed. "
                "Choose another name or folder."
            )


def _require_closed(path: Path) -> None:
    # SQLite would replay the log of an open GeoPackage into its replacement.
    if path.suffix.lower() == ".gpkg" and Path(f"{path}-wal").exists():
        raise SilvapointError(
            f"{path} is open in another program. Close it, and run this again. If that program "
            f"crashed, open and close the file once, which clears {path.name}-wal."
        )
    try:
        path.rename(path)  # changes nothing, but Windows refuses it for an open file
    except PermissionError:
        raise SilvapointError(
            f"{path} is open in another program. Close it, and run this again."
        ) from None


def require_replaceable(outputs: Sequence[Output], inputs: Iterable[Path]) -> None:
    """Refuse ``outputs`` that would replace one of ``inputs``, or anything else of the user's."""
    require_distinct(outputs)
    existing = [file for output in outputs for file in existing_files(output)]
    _require_no_input((file.path for file in existing), inputs)
    for file in existing:
        _require_closed(file.path.resolve())
    require_overwrite([file for file in existing if not file.replaceable])


def require_overwrite(kept: Sequence[Existing]) -> None:
    """Refuse to replace the ``kept`` files, unless the user has said so."""
    if kept and not provenance.current().overwrite:
        lines = [f"{file.path} {file.objection}." for file in kept[:MOST_NAMED]]
        if len(kept) > MOST_NAMED:
            lines.append(f"{len(kept) - MOST_NAMED:,} more files are in the way.")
        pronoun = "it" if len(kept) == 1 else "them"
        remedy = f"Move {pronoun}, choose another output, or set 'overwrite' to replace {pronoun}."
        raise SilvapointError((" " if len(kept) == 1 else "\n").join([*lines, remedy]))


def is_intact(output: Output, record: Record) -> bool:
    """Whether all that ``record`` lists is there, exactly as it was written."""
    existing = existing_files(output)
    if isinstance(output, OutputFolder):
        present = {file.path for file in existing}
        if not all(output.path / name in present for name in record.get("files", ())):
            return False
    return output.path.exists() and not any(file.objection for file in existing)
