"""Find input files, and make output files appear whole or not at all."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from silvapoint.errors import SilvapointError


@contextmanager
def atomic_write(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` if the block succeeds, and vanishes if not.

    It lies beside ``path``, or ``within`` a folder on the same disk. A link is followed.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = (within or target.parent) / f".silvapoint-{uuid.uuid4().hex[:12]}.part"
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def errors_prefixed_with(path: Path | None) -> Iterator[None]:
    """Begin the message of any ``SilvapointError`` with the file that it is about."""
    try:
        yield
    except SilvapointError as error:
        if path is None:
            raise
        raise SilvapointError(f"{path}: {error}") from error


@contextmanager
def reading(path: Path, named: bool = True) -> Iterator[None]:
    """Turn whatever a decoder raises into one message about the file."""
    with errors_prefixed_with(path if named else None):
        try:
            if not path.stat().st_size:
                raise SilvapointError("The file is empty (0 bytes).")
            yield
        except OSError as error:
            raise SilvapointError(f"Cannot read it: {error.strerror or error}.") from error
        except SilvapointError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit:
            raise
        except BaseException as error:  # the LAZ decoder's panics are not Exceptions
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            kind = path.suffix[1:].upper()
            raise SilvapointError(f"It is damaged, cut short or not {kind} ({cause}).") from error


def expand(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """``paths`` without repeats, each folder replaced by its files that end in ``suffixes``."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [f for f in sorted(path.iterdir()) if f.suffix.lower() in suffixes]
            # A link that leads nowhere, as to a drive that is gone, must be missed and not hidden.
            inside = [
                f for f in inside if (f.is_file() or not f.exists()) and not f.name.startswith(".")
            ]
            if not inside:
                raise SilvapointError(f"The folder {path} has no {', '.join(suffixes)} files.")
            files += inside
        elif path.exists():
            files.append(path)
        else:
            raise SilvapointError(f"There is no file or folder {path}.")
    return list({file.resolve(): file for file in files}.values())
