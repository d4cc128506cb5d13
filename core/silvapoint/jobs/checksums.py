"""Tell whether a file is still as it was written.

A folder's files have their checksums in its record. A file that stands alone is sealed instead: it
holds ``silvapoint:TOOL:SHA256``, which is the checksum of the file with those digits set to 0.
"""

import hashlib
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from silvapoint import messages
from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading

_BLANK = b"0" * 64
_SEAL = re.compile(rb"silvapoint:([a-z_]+):([0-9a-f]{64})")
_SEAL_REACH = 2**20  # bytes from either end: a seal lies in a header or at the foot of a page
_SIGNATURES = {
    ".las": b"LASF",
    ".laz": b"LASF",
    ".ply": b"ply",
    ".npy": b"\x93NUMPY",
    ".gpkg": b"SQLite format 3",
}


def _tables_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        tables = database.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'rtree%' "
            "ORDER BY name"
        )
        for name, definition in tables.fetchall():
            digest.update(definition.encode())
            quoted = name.replace('"', '""')
            for row in database.execute(f'SELECT * FROM "{quoted}"'):
                digest.update(ascii(row).encode())
    return digest.hexdigest()


def checksum(path: Path) -> str:
    """The SHA-256 of a file, or of a GeoPackage's tables, since viewing one changes its bytes.

    It is empty for a GeoPackage that does not open.
    """
    if path.suffix.lower() == ".gpkg":
        try:
            return _tables_checksum(path)
        except sqlite3.DatabaseError:
            return ""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Seal:
    tool: str
    intact: bool


def blank_seal(tool: str) -> str:
    """What a writer puts into a file, for ``fill_seal`` to complete."""
    return f"silvapoint:{tool}:{_BLANK.decode()}"


def _find_seal(stream: BinaryIO) -> tuple[re.Match[bytes], int] | None:
    """The seal, and where in the file its digits begin."""
    size = stream.seek(0, 2)
    for start in (0, max(size - _SEAL_REACH, 0)):
        stream.seek(start)
        if found := _SEAL.search(stream.read(_SEAL_REACH)):
            return found, start + found.start(2)
    return None


def _checksum_without_seal(stream: BinaryIO, digits_at: int) -> bytes:
    stream.seek(0)
    digest = hashlib.sha256(stream.read(digits_at) + _BLANK)
    stream.seek(digits_at + len(_BLANK))
    while block := stream.read(2**20):
        digest.update(block)
    return digest.hexdigest().encode()


def fill_seal(path: Path) -> None:
    """Complete the blank seal in a finished file, if it has one."""
    with path.open("r+b") as stream:
        if found := _find_seal(stream):
            digits = _checksum_without_seal(stream, found[1])
            stream.seek(found[1])
            stream.write(digits)


def read_seal(path: Path) -> Seal | None:
    with path.open("rb") as stream:
        if not (found := _find_seal(stream)):
            return None
        seal, digits_at = found
        return Seal(seal[1].decode(), seal[2] == _checksum_without_seal(stream, digits_at))


def is_cut_short(path: Path) -> bool:
    """Whether a cloud or GeoPackage begins as one but no longer opens, as no edit would leave it.

    Text that was cut short cannot be told from text that was edited.
    """
    from silvapoint.io.source import Source

    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        head = stream.read(32)
    if suffix not in _SIGNATURES or not head.startswith(_SIGNATURES[suffix]):
        return False
    if suffix == ".gpkg":
        page_size, pages = int.from_bytes(head[16:18]), int.from_bytes(head[28:32])
        return path.stat().st_size < page_size * pages
    try:
        with reading(path), messages.collected(pass_on=False):
            for _ in Source.open(path, 0).pieces():
                pass
    except SilvapointError as error:
        return "cut short" in str(error)
    return False
