"""What made an output: the version, tool, settings, model and inputs.

A tool's call is noted once, and every writer asks for it here. It holds the names of files but not
their folders, and no time, so that a shared file gives nothing away and a rerun is identical.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from silvapoint.bridge import VERSION
from silvapoint.io.files import reading

MOST_LISTED = 50  # files of one input


@dataclass(frozen=True)
class Call:
    tool: str
    settings: Mapping[str, Any]
    files: Mapping[str, Sequence[Path]]  # by parameter
    result: Any = None  # what a later run needs to know of this one, as JSON values
    described: dict[Path, dict[str, Any]] = field(default_factory=dict)


_call: ContextVar[Call | None] = ContextVar("call", default=None)


@contextmanager
def noting(call: Call | None) -> Iterator[None]:
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)


@contextmanager
def amended(result: Any = None, **files: Sequence[Path]) -> Iterator[None]:
    """The call, with a ``result`` or for some of its ``files`` alone."""
    call = _call.get()
    with noting(call and replace(call, files={**call.files, **files}, result=result)):
        yield


def _describe(path: Path, hashed: bool) -> dict[str, Any]:
    if not path.is_file():
        return {"name": path.name}
    described = {"name": path.name, "bytes": path.stat().st_size}
    if hashed and described["bytes"]:
        with reading(path), path.open("rb") as stream:
            described["sha256"] = hashlib.file_digest(stream, "sha256").hexdigest()
    return described


def record() -> dict[str, Any]:
    """The call that is running, as JSON values; empty outside a tool.

    Files have their checksum, unless they are the many tiles of a survey.
    """
    if (call := _call.get()) is None:
        return {}
    inputs: dict[str, list[Any]] = {}
    for name, paths in call.files.items():
        for path in paths[:MOST_LISTED]:
            if path not in call.described:
                call.described[path] = _describe(path, len(paths) == 1 or name == "neighbours")
            inputs.setdefault(name, []).append(call.described[path])
        if len(paths) > MOST_LISTED:
            inputs[name].append({"more_files": len(paths) - MOST_LISTED})
    made = {"silvapoint": VERSION, "tool": call.tool, "settings": call.settings, "inputs": inputs}
    return json.loads(json.dumps(made | ({} if call.result is None else {"result": call.result})))


def as_text() -> str:
    """``record`` as one line of ASCII, or nothing."""
    return json.dumps(made) if (made := record()) else ""


def is_same_job(earlier: Mapping[str, Any]) -> bool:
    """Whether the record of an ``earlier`` output is that of the running call."""
    made = record()
    return bool(made) and all(earlier.get(key) == made[key] for key in made if key != "result")
