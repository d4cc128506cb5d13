"""A folder in which finished parts of a long job outlive a crash or a cancel."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.files import atomic_write
from silvapoint.jobs import provenance

_KEY, _LOCK = "job.json", "lock"


def work_path(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f".{output.name[:200]}.silvapoint-work")


def _clear(folder: Path) -> None:
    (folder / _KEY).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()


@contextmanager
def work_folder(output: Path | None, key: Any = None) -> Iterator[Path]:
    """A hidden folder beside ``output``, which is gone once the block succeeds.

    What it holds from before is kept only if the running call and ``key`` are the same as then.
    """
    if output is None:
        with tempfile.TemporaryDirectory(prefix="silvapoint-") as scratch:
            yield Path(scratch)
        return
    from filelock import FileLock, Timeout

    folder, job = work_path(output), json.dumps([provenance.record(), key])
    worth_keeping = True
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=0):
            if not (folder / _KEY).exists() or (folder / _KEY).read_text(errors="replace") != job:
                _clear(folder)
                (folder / _KEY).write_text(job)
            for leftover in folder.glob(".*.part"):
                leftover.unlink()
            try:
                yield folder
                worth_keeping = False
            finally:
                worth_keeping &= any(folder.glob("*.npz"))
    except Timeout:
        raise SilvapointError(f"Another run is writing {output}. Wait for it to end.") from None
    except OSError as error:
        raise SilvapointError(f"Cannot write in {folder.parent}: {error.strerror}.") from error
    finally:
        if not worth_keeping:
            shutil.rmtree(folder, ignore_errors=True)


def save_step(folder: Path, name: str, **arrays: Any) -> None:
    """Note that a step is done, and what it found. That is on the disk when this returns."""
    with atomic_write(folder / f"{name}.npz") as scratch, scratch.open("wb") as stream:
        np.savez(stream, **arrays)
        stream.flush()
        os.fsync(stream.fileno())


def load_step(folder: Path, name: str) -> dict[str, np.ndarray] | None:
    if not (folder / f"{name}.npz").exists():
        return None
    with np.load(folder / f"{name}.npz") as arrays:
        return dict(arrays)
