"""Choose a reader or writer by a file's extension."""

import json
from collections.abc import Iterable
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from silvapoint.errors import SilvapointError
from silvapoint.io.cloud import Cloud
from silvapoint.io.files import atomic_write, errors_prefixed_with, reading

# Modules are imported on use, since each brings a library that takes time to load.
_TEXT = (".xyz", ".txt", ".csv", ".asc", ".pts")
READABLE = {
    ".laz": "las",
    ".las": "las",
    ".ply": "ply",
    ".e57": "e57",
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
    return import_module(f"silvapoint.io.{modules[path.suffix.lower()]}")


def read_cloud(path: str | Path) -> Cloud:
    """Every point of a file, in order, with all its fields. A damaged file raises."""
    path = Path(path)
    with reading(path):
        return _module(path, READABLE, "read").read(path)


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
    write_pieces(Path(path), [cloud])


def _sidecar(path: Path) -> Path:
    return path.with_name(path.name + ".silvapoint.json")


def write_pieces(
    path: Path, clouds: Iterable[Cloud], work: Path | None = None, made: str = ""
) -> None:
    """One cloud, or the pieces of a LAS file into another. ``work`` holds it until it is whole.

    What made it goes into a LAS file's header, and beside a file of any other format.
    """
    pieces, suffix = iter(clouds), path.suffix.lower()
    first = next(pieces)
    check_writable(path, first)
    writer = _module(path, WRITABLE, "write")
    in_header = hasattr(writer, "write_pieces")
    with atomic_write(path, work) as scratch, scratch.open("w+b") as stream:
        if in_header:
            writer.write_pieces(stream, chain([first], pieces), suffix, made)
        else:
            writer.write(stream, first, suffix)
            _sidecar(path).unlink(missing_ok=True)
    if made and not in_header:
        with atomic_write(_sidecar(path)) as scratch:
            scratch.write_text(made)


def record_of(path: Path) -> dict[str, Any]:
    """What made the cloud ``path``; empty if it does not say, or is damaged or missing."""
    try:
        with reading(path):
            reader = _module(path, READABLE, "read")
            in_header = hasattr(reader, "read_record")
            return dict(
                json.loads(reader.read_record(path) if in_header else _sidecar(path).read_text())
            )
    except SilvapointError:
        return {}
