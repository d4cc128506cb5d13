"""The hidden folder in which an output is made, and from which it is put in place.

It lies on the output's own disk, so that files move by renaming. The new files are at its top, and
``.silvapoint`` in it holds the lock, finished steps, and during the move the old files and a
journal. Whoever takes the lock next undoes a move that was interrupted.
"""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.jobs.checksums import checksum
from silvapoint.jobs.outputs import FOLDER_RECORD, Output, OutputFolder
from silvapoint.jobs.records import stays_inside

INNER_WORKSPACE = ".silvapoint-results-work"
_SUFFIX, _STATE, _KEY = ".silvapoint-work", ".silvapoint", "job.json"
FINISHED = "finished"  # the step which says that the new files are complete
_LONGEST_NAME = 200  # bytes, which leaves room for the suffix in a name of 255
_LOCK_SECONDS = 0.2  # long enough for a job that is only clearing up


def workspace_path(output: Output) -> Path:
    """Beside the output, or inside a folder that exists, whose parent may not be the user's."""
    path = output.path.resolve()
    name = path.name
    if len(os.fsencode(name)) > _LONGEST_NAME:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    beside = path.parent / f".{name}{_SUFFIX}"
    if isinstance(output, OutputFolder) and path.is_dir() and not beside.exists():
        return path / INNER_WORKSPACE
    return beside


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)  # a link in the folder leads to another disk


@contextmanager
def _replacing(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise SilvapointError(
            f"Cannot write {path}: it is open in another program, or protected. Close it, and run "
            "this again."
        ) from error
    except OSError as error:
        raise SilvapointError(f"Cannot write {path}: {error.strerror or error}.") from error


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _files_in(folder: Path) -> list[str]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(name.as_posix() for name in names if name.parts[0] != _STATE)


def flush(path: Path) -> None:
    """Make sure that a file is on the disk, and not only in the system's cache."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @property
    def steps(self) -> Path:
        return self.folder / _STATE / "steps"

    @property
    def _old(self) -> Path:
        return self.folder / _STATE / "old"

    @property
    def _journal(self) -> Path:
        return self.folder / _STATE / "journal.json"

    def new_files(self) -> list[str]:
        return _files_in(self.folder)

    def checksums(self) -> dict[str, str]:
        return {name: checksum(self.folder / name) for name in self.new_files()}

    def discard_new_files(self) -> None:
        _remove(self.steps / f"{FINISHED}.npz")
        for path in (*self.folder.iterdir(), *self.steps.glob(".*.part")):
            if path.name != _STATE:
                _remove(path)

    def discard_steps(self) -> None:
        _remove(self.steps / _KEY)  # first, so that a remainder is never taken for the whole
        _remove(self.steps)

    def prepare(self, key: str) -> None:
        """Keep what is here only if it was left by a job with the same ``key``."""
        saved = self.steps / _KEY
        if not (saved.exists() and saved.read_bytes() == key.encode()):
            self.discard_steps()
            self.discard_new_files()
            self.steps.mkdir(exist_ok=True)
            saved.write_bytes(key.encode())

    def begin(self, destination: Path, checksums: Mapping[str, str]) -> None:
        """Note that the new files, whose ``checksums`` these are, will go to ``destination``."""
        parents = {parent for name in checksums for parent in Path(name).parents}
        journal = {
            "destination": destination.relative_to(self.folder.parent).as_posix(),
            "checksums": checksums,
            "new_folders": sorted(
                (parent.as_posix() for parent in parents if not (destination / parent).exists()),
                reverse=True,
            ),
        }
        draft = self._journal.with_suffix(".draft")
        draft.write_text(json.dumps(journal), encoding="ascii")
        flush(draft)
        draft.replace(self._journal)

    def move_out(self, destination: Path, names: Collection[str]) -> None:
        for path in (destination / name for name in names):
            if path.exists():
                with _replacing(path):
                    _move(path.resolve(), self._old / path.relative_to(destination))

    def move_in(self, destination: Path, names: Collection[str]) -> None:
        for name in names:
            with _replacing(destination / name):
                _move(self.folder / name, (destination / name).resolve())

    def commit(self) -> None:
        self._journal.unlink()

    def recover(self) -> None:
        """Undo an unfinished move. Whatever the user has put there since then stays."""
        if self._journal.exists():
            journal = json.loads(self._journal.read_bytes())
            listed = [journal["destination"], *journal["checksums"], *journal["new_folders"]]
            if not all(map(stays_inside, listed)):
                raise SilvapointError(f"{self.folder} is damaged. Move it away.")
            destination = self.folder.parent / journal["destination"]
            for name, expected in reversed(journal["checksums"].items()):
                path = destination / name
                moved = not (self.folder / name).exists() and path.is_file()
                if moved and checksum(path) == expected:
                    _move(path.resolve(), self.folder / name)
            # The record comes back last, since it vouches for the others.
            for name in sorted(_files_in(self._old), key=lambda name: name.endswith(FOLDER_RECORD)):
                if not (destination / name).exists():
                    _move(self._old / name, (destination / name).resolve())
            for name in journal["new_folders"]:
                with suppress(OSError):
                    (destination / name).rmdir()
            self.commit()
        _remove(self._old)

    def holds_work(self) -> bool:
        return any(self.steps.glob("*.npz"))

    def clear_up(self) -> None:
        """Remove all that a later try cannot use."""
        if self._journal.exists():  # old files are waiting to be put back
            return
        _remove(self._old)
        if not (self.steps / f"{FINISHED}.npz").exists():
            self.discard_new_files()
        if not self.holds_work():
            for path in (self.folder / _STATE).iterdir():
                _remove(path)


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[Workspace]:
    """The workspace ``folder``, for this job alone. Afterwards it stays only if it holds work."""
    from filelock import FileLock, Timeout

    state, workspace = folder / _STATE, Workspace(folder)
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    lock = FileLock(state / "lock", timeout=_LOCK_SECONDS)
    try:
        state.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SilvapointError(f"Another run is writing {output}. Wait for it to end.") from None
    except OSError as error:
        existing = next(parent for parent in folder.parents if parent.exists())
        raise SilvapointError(f"Cannot write in {existing}: {error.strerror}.") from error
    try:
        workspace.recover()
        yield workspace
    finally:
        workspace.clear_up()
        lock.release()
        for path in (state, folder, *new_parents):
            with suppress(OSError):
                path.rmdir()


def workspaces_near(path: Path) -> list[Path]:
    """Those that a job may have used whose output is the file or folder ``path``."""
    path = path.resolve()
    inside = (f".*{_SUFFIX}", INNER_WORKSPACE, f"*/{INNER_WORKSPACE}")
    found = [folder for pattern in inside for folder in path.glob(pattern)]
    return [*found, *path.parent.glob(f".*{_SUFFIX}")]
