"""Group files, as by site or species."""

from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.io import READABLE
from silvapoint.io.tables import read_table, unify_spelling


def groups_of(files: list[Path], table: Path | None) -> dict[str, list[str]]:
    """Each file's group, by the table's columns or else by folder."""
    if table is None:
        folders = [str(file.parent) for file in files]
        return {"folder": folders} if len(set(folders)) > 1 else {}

    def bare(name: str) -> str:
        path = Path(name.replace("\\", "/").lower())
        return path.stem if path.suffix in READABLE else path.name

    rows: dict[str, dict[str, str]] = {}
    for row in read_table(table, "file"):
        name = bare(row.pop("file"))
        if rows.setdefault(name, row) != row:
            raise SilvapointError(f"{table} has different rows for '{name}'.")
    if missing := [file.name for file in files if bare(file.name) not in rows]:
        raise SilvapointError(f"{table} has no row for {', '.join(missing)}.")
    own = [rows[bare(file.name)] for file in files]
    return {
        kind: unify_spelling(row[kind] or "(none)" for row in own)
        for kind in (own[0] if own else ())
    }
