"""Hand paths to pyogrio, which takes them for URIs and drops all before a ! or after a ;."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from silvapoint.errors import SilvapointError


def _is_plain(path: Path) -> bool:
    return str(path).isprintable() and not {"!", ";"} & set(str(path))


def for_reading(path: Path) -> str:
    """A name by which pyogrio opens this very file. It passes GDAL's own prefixes on unchanged."""
    return str(path) if _is_plain(path) else f"/vsisubfile/0_0,{path.absolute()}"


@contextmanager
def for_writing(path: Path) -> Iterator[Path]:
    """A path that pyogrio can write to, whose file is at ``path`` afterwards."""
    if _is_plain(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="silvapoint-") as folder:
        plain = Path(folder, f"layers{path.suffix}")
        if not _is_plain(plain):
            raise SilvapointError(f"Cannot write {path.name}: rename {folder} without ! or ;.")
        yield plain
        shutil.copyfile(plain, path)
