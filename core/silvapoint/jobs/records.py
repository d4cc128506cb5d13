"""Read and write the JSON records that lie beside outputs, or inside LAS files."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from silvapoint.errors import SilvapointError
from silvapoint.io.files import reading
from silvapoint.jobs.checksums import blank_seal, fill_seal
from silvapoint.jobs.outputs import FOLDER_RECORD, Output, OutputFolder

Record = dict[str, Any]
_LARGEST = 200_000_000  # bytes; a record of 100,000 trees has 60 MB


def stays_inside(name: str) -> bool:
    """Whether a name from a file on disk is that of something within its folder."""
    spellings = PurePosixPath(name), PureWindowsPath(name)
    return not any(path.anchor or ".." in path.parts for path in spellings)


def record_path(output: Output) -> Path | None:
    if isinstance(output, OutputFolder):
        return output.path / FOLDER_RECORD if output.patterns else None
    return output.sidecar


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    sealed = {"seal": blank_seal(record["tool"]), **record}
    path.write_text(json.dumps(sealed, indent=1), encoding="ascii")
    fill_seal(path)


def _parsed(text: str | bytes) -> Record:
    record = json.loads(text)
    return record if isinstance(record, dict) and {"silvapoint", "tool"} <= record.keys() else {}


def read_record(output: Output) -> Record:
    """What made the folder or cloud that is there now; empty if it does not say."""
    from silvapoint.io.source import is_las

    try:
        if path := record_path(output):
            with reading(path):
                return _parsed(path.read_bytes()) if path.stat().st_size < _LARGEST else {}
        if is_las(output.path):
            from silvapoint.io.points import las

            with reading(output.path):
                return _parsed(las.read_record(output.path))
    except SilvapointError:
        pass
    return {}
