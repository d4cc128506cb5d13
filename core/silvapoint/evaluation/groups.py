"""Group files, as by site or species."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from silvapoint.io import READABLE
from silvapoint.io.names import name_key, unify_spelling
from silvapoint.io.table_headings import Column
from silvapoint.io.tables import Table, read_table

FILE = Column("file", "file, files, file name, path, file path")


def groups_of(files: list[Path], table: Path | None) -> dict[str, list[str]]:
    """For each way of grouping, the group of each file: by the table's columns, or by folder."""
    if table is None:
        folders = _folder_names(files)
        return {"folder": folders} if len(set(folders)) > 1 else {}

    sheet = read_table(table, [FILE], "a column 'file', and one for each way of grouping")
    groupings: dict[str, list[str]] = {}
    for place, heading in enumerate(sheet.headings):
        if heading and place != sheet.place(FILE):
            if heading.lower() in groupings:
                raise sheet.error(f"It has two columns '{heading}'. Delete or rename one.")
            groupings[heading.lower()] = unify_spelling(sheet.text_at(place))
    if not groupings:
        raise sheet.error("It has no column beside 'file'. Add one such as 'site' or 'species'.")
    rows = _rows_of(files, sheet, list(zip(*groupings.values(), strict=True)))
    sheet.report(others="Groups")
    return {kind: [groups[row] or "(none)" for row in rows] for kind, groups in groupings.items()}


def _folder_names(files: list[Path]) -> list[str]:
    """Each file's folder from their common parent, since reports are shared and paths are not."""
    folders = [file.parent.resolve() for file in files]
    if len({folder.anchor for folder in folders}) != 1:  # different drives have no common parent
        return [f"{folder.name} ({folder.drive})" for folder in folders]
    parent = os.path.commonpath(folders)
    return [folder.relative_to(parent).as_posix() for folder in folders]


def _comparable(name: str) -> PurePosixPath:
    """A file's path in one spelling, without the extension of a cloud."""
    path = PurePosixPath(name_key(name).replace("\\", "/"))
    return path.with_suffix("") if path.suffix in READABLE else path


def _rows_of(files: list[Path], sheet: Table, groups: list[tuple[str, ...]]) -> list[int]:
    """The row of each file. ``groups`` has those of each row."""
    listed = [_comparable(name) for name in sheet.text(FILE)]
    rows_named = defaultdict(list)
    for row, path in enumerate(listed):
        rows_named[path.name].append(row)
    if missing := [file.name for file in files if _comparable(file.name).name not in rows_named]:
        raise sheet.error(f"It has no row for {', '.join(missing)}.")
    rows = []
    for file in files:
        path = _comparable(str(file.absolute()))
        same_name = rows_named[path.name]
        # Folders count only where they tell files of one name apart.
        in_folder = [r for r in same_name if path.parts[-len(listed[r].parts) :] == listed[r].parts]
        first, *others = in_folder or same_name
        if differing := [row for row in others if groups[row] != groups[first]]:
            raise sheet.cell_error(
                FILE,
                differing[0],
                f"has other groups on line {sheet.cells.index[first]:,}. Keep one of these "
                "different rows, or put its folder before each name",
            )
        rows.append(first)
    return rows
