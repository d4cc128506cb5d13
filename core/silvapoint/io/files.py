"""Find input files, and make output files appear whole or not at all."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from silvapoint.errors import SilvapointError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` if the block succeeds, and vanishes if not."""
    scratch = path.with_name(f".silvapoint-{uuid.uuid4().hex[:12]}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SilvapointError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def concerning(path: Path | None) -> Iterator[None]:
    """Begin the message of any ``SilvapointError`` with the file that it is about."""
    try:
        yield
    except SilvapointError as error:
        if path is None:
            raise
        raise SilvapointError(f"{path}: {error}") from error


def expand(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """``paths`` without repeats, each folder replaced by its files that end in ``suffixes``."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [f for f in sorted(path.iterdir()) if f.suffix.lower() in suffixes]
            inside = [f for f in inside if f.is_file() and not f.name.startswith(".")]
            if not inside:
                raise SilvapointError(f"The folder {path} has no {', '.join(suffixes)} files.")
            files += inside
        elif path.exists():
            files.append(path)
        else:
            raise SilvapointError(f"There is no file or folder {path}.")
    return list({file.resolve(): file for file in files}.values())


def protect_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse outputs that would overwrite an input, by any of its names, or a folder."""

    def identity(path: Path) -> tuple[int, int | Path]:
        status = path.stat()
        return status.st_dev, status.st_ino or path.resolve()  # some network drives number no files

    read = {identity(path) for path in inputs if path.exists()}
    for output in outputs:
        if output.is_dir():
            raise SilvapointError(f"The output {output} is a folder. Give a file name.")
        if output.exists() and identity(output) in read:
            raise SilvapointError(
                f"The output {output} is also an input, and inputs are never changed. "
                "Choose another name or folder."
            )
