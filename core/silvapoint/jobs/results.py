"""Folders of results, which a later run may replace without touching anything else."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from silvapoint.errors import SilvapointError
from silvapoint.io.files import atomic_write, protect_inputs
from silvapoint.jobs import provenance

RECORD = "silvapoint.json"  # in a folder of results: what made them, and which files they are


def _record_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _own_files(folder: Path) -> set[str]:
    return set(_record_in(folder).get("files", ()))


def finished_result(folder: Path) -> Any:
    """The result that the running call left in ``folder`` before, if all its files are there."""
    earlier = _record_in(folder)
    whole = earlier.get("finished") and all((folder / own).is_file() for own in earlier["files"])
    return earlier.get("result") if whole and provenance.is_same_job(earlier) else None


def protect_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse a folder in which results that match the patterns ``names`` would replace an input,
    or anything but earlier results."""
    if folder.is_file():
        raise SilvapointError(f"The output {folder} is a file. Give a folder.")
    own = _own_files(folder)
    present = [path for name in names for path in folder.glob(name)]
    protect_inputs(inputs, {*present, *(folder / name for name in own)})
    for path in present:
        if path.relative_to(folder).as_posix() not in own:
            raise SilvapointError(
                f"{path} is no earlier result, and would be lost. Choose another folder."
            )
        if path.with_name(path.name + "-wal").exists():  # SQLite would replay it into the new file
            raise SilvapointError(f"{path} is open in another program. Close it first.")


@contextmanager
def results_folder(folder: Path, result: Any = None, work: Path | None = None) -> Iterator[Path]:
    """Yield a scratch folder whose files replace the earlier results in ``folder`` at the end.

    The user's other files stay. What made them is saved with their list, which is marked as
    finished only once they are all in place.
    """

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        beside = folder if folder.exists() else work or folder.parent
        for leftover in beside.glob(".silvapoint-results-*") if beside != folder.parent else ():
            shutil.rmtree(leftover)  # of a run that was killed
        with tempfile.TemporaryDirectory("", ".silvapoint-results-", beside) as scratch:
            yield Path(scratch)
            files = (path for path in Path(scratch).rglob("*") if path.is_file())
            names = {path.relative_to(scratch).as_posix() for path in files}
            earlier = _own_files(folder)
            _save_record(folder, names | earlier, False)
            # All old results go first, so that a crash never leaves a mixture.
            for name in earlier:
                if (folder / name).resolve().is_relative_to(folder.resolve()):
                    (folder / name).unlink(missing_ok=True)
            for name in sorted(names):
                (folder / name).parent.mkdir(exist_ok=True)
                Path(scratch, name).replace(folder / name)
            _save_record(folder, names, True, result)
    except OSError as error:
        raise SilvapointError(f"Cannot write {folder}: {error.strerror or error}.") from error


def _save_record(folder: Path, names: set[str], finished: bool, result: Any = None) -> None:
    with atomic_write(folder / RECORD) as file:
        listing = provenance.record() | {
            "finished": finished,
            "files": sorted(names),
            "result": result,
        }
        file.write_text(json.dumps(listing, indent=1), encoding="utf-8")
