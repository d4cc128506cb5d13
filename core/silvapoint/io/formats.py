"""Choose a reader or writer by a file's extension."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.concatenation import concatenate
from silvapoint.io.files import atomic_write, errors_prefixed_with, reading
from silvapoint.io.points.chunks import WriteOptions
from silvapoint.io.points.summary import summarise

# Modules are imported on use, since each brings a library that takes time to load.
_TEXT = (".xyz", ".txt", ".csv", ".asc", ".pts")
READABLE = {
    ".laz": "las",
    ".las": "las",
    ".ply": "ply",
    ".e57": "e57",
    ".ptx": "ptx",
    ".pcd": "pcd",
    ".npy": "npy",
} | dict.fromkeys(_TEXT, "text")
WRITABLE = {
    ".laz": "las_writer",
    ".las": "las_writer",
    ".ply": "ply",
    ".npy": "npy",
} | dict.fromkeys(_TEXT, "text_writer")


def _module(path: Path, modules: dict[str, str], verb: str) -> Any:
    if path.suffix.lower() not in modules:
        raise SilvapointError(
            f"Cannot {verb} '{path.suffix}' files. The name must end in {', '.join(modules)}."
        )
    return import_module(f"silvapoint.io.points.{modules[path.suffix.lower()]}")


def reader_for(path: Path) -> Any:
    """The module that reads ``path``."""
    return _module(path, READABLE, "read")


def read_cloud(path: str | Path) -> Cloud:
    """Every point of a file, in order, with all its fields. A damaged file raises."""
    path = Path(path)
    with reading(path):
        reader = reader_for(path)
        if READABLE[path.suffix.lower()] == "las":
            return reader.read(path)
        pieces = list(reader.read_pieces(path, None))
        summary = summarise(path, pieces)
        filled = [piece for piece in pieces if len(piece.cloud)] or pieces[-1:]
        return concatenate([summary.finish(piece) for piece in filled])


def check_writable(path: Path, cloud: Cloud | None = None) -> None:
    """Raise now if ``path``'s format cannot be written, or cannot hold ``cloud``."""
    with errors_prefixed_with(path):
        writer = _module(path, WRITABLE, "write")
        if path.name.lower().endswith(".copc.laz"):
            raise SilvapointError(
                "COPC reorders points, so it is only a display copy. End the name in .laz."
            )
        if cloud is not None and hasattr(writer, "check"):
            writer.check(cloud)


def write_cloud(path: str | Path, cloud: Cloud) -> None:
    """Write ``cloud`` in the format of ``path``'s extension. It appears whole or not at all."""
    path = Path(path)
    check_writable(path, cloud)
    try:
        with atomic_write(path) as scratch:
            write_pieces(scratch, [cloud], suffix=path.suffix)
    except OSError as error:
        raise SilvapointError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_pieces(path: Path, clouds: Iterable[Cloud], made_by: str = "", suffix: str = "") -> None:
    """Write ``clouds``, the pieces of one cloud with the same fields, straight to ``path``.

    ``made_by`` goes into a LAS file's header. ``suffix`` sets the format if ``path`` does not.
    Unless they go from LAS to LAS, several pieces pass through a temporary file beside ``path``.
    """
    suffix = (suffix or path.suffix).lower()
    writer = import_module(f"silvapoint.io.points.{WRITABLE[suffix]}")
    with path.open("w+b") as stream:
        writer.write(stream, clouds, WriteOptions(suffix, made_by, path.parent))
