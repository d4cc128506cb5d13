"""How a tool declares the files that it will write."""

from dataclasses import dataclass
from pathlib import Path

from silvapoint.errors import SilvapointError

FOLDER_RECORD = "silvapoint.json"
# These formats have room for a line of text, so a file holds its own record and checksum.
_SELF_RECORDING = (".las", ".laz", ".html", ".json", ".tif", ".tiff", ".qml")


@dataclass(frozen=True)
class OutputFile:
    """One file.

    Attributes
    ----------
    named
        The user gave this very name, and so expects an existing file to be replaced.
    recorded
        A later run must be able to tell that the file is unchanged.
    layer
        For a GeoPackage, the one layer that is written.
    for_editing
        The user is meant to work in the file, so an existing one is kept even if named.
    by_host
        Another program writes it, and puts no record into it.
    """

    path: Path
    named: bool = True
    recorded: bool = True
    layer: str = ""
    for_editing: bool = False
    by_host: bool = False

    def __post_init__(self) -> None:
        if self.layer and self.path.suffix.lower() != ".gpkg":
            raise SilvapointError(f"The output's name must end in .gpkg, unlike {self.path.name}.")

    @property
    def sidecar(self) -> Path | None:
        """Where its record goes, if its format cannot hold that."""
        holds_record = self.path.suffix.lower() in _SELF_RECORDING and not self.by_host
        if holds_record or not self.recorded:
            return None
        path = self.path.resolve() if self.path.is_symlink() else self.path
        return path.with_name(f"{path.name}.{FOLDER_RECORD}")


@dataclass(frozen=True)
class OutputFolder:
    """A folder of results, which may also hold the user's own files.

    ``patterns`` are globs that match every file to be written. Without any, the folder must be
    new or empty, and gets no record.
    """

    path: Path
    patterns: tuple[str, ...] = ()


Output = OutputFile | OutputFolder
