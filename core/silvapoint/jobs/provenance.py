"""What made an output: the version, tool, settings, model and inputs, and the warnings.

A tool's call is noted once, and every writer asks for it here. It holds the names of files but not
their folders, and no time, so that a shared file gives nothing away and a rerun is identical.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from silvapoint import messages
from silvapoint.bridge import VERSION
from silvapoint.io.files import reading
from silvapoint.jobs.checksums import blank_seal

MOST_LISTED = 50  # files of one input


@dataclass(frozen=True)
class Call:
    tool: str
    settings: Mapping[str, Any]
    files: Mapping[str, Sequence[Path]]  # by parameter
    overwrite: bool = False
    sealed: bool = False  # the files being written stand alone, and hold their own checksums
    unused: list[str] = field(default_factory=list)  # of ``files``: those that had no part
    checked: Collection[str] = ()  # of ``files``: those that get checksums, however many they are
    checksums: dict[Path, str] = field(default_factory=dict)  # so that each file is read once

    def for_files(self, **files: Sequence[Path]) -> Call:
        """This call for some of its ``files`` alone, as for one scan of a folder."""
        return replace(self, files={**self.files, **files}, checked=tuple(files))


_call: ContextVar[Call | None] = ContextVar("call", default=None)


def current() -> Call:
    return _call.get() or Call("python", {}, {})


@contextmanager
def noting(call: Call) -> Iterator[None]:
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)


def amended(**changes: Any) -> AbstractContextManager[None]:
    return noting(replace(current(), **changes))


def mark_unused(parameter: str) -> None:
    """Leave the file of ``parameter`` out of the record, as it had no part in the result."""
    current().unused.append(parameter)


def _describe(call: Call, path: Path, with_checksum: bool) -> dict[str, Any]:
    if not path.is_file():
        return {"name": path.name}
    described = {"name": path.name, "bytes": path.stat().st_size}
    if with_checksum and described["bytes"]:
        if path not in call.checksums:
            with reading(path), path.open("rb") as stream:
                call.checksums[path] = hashlib.file_digest(stream, "sha256").hexdigest()
        described["sha256"] = call.checksums[path]
    return described


def identity(call: Call, unused: Sequence[str] = ()) -> dict[str, Any]:
    """What decides the result of ``call``, as JSON values.

    Files have their checksum, unless they are the many tiles of an airborne survey.
    """
    inputs: dict[str, list[Any]] = {}
    for name, paths in call.files.items():
        if name in unused or not paths:
            continue
        with_checksum = len(paths) == 1 or name in call.checked
        described = [_describe(call, path, with_checksum) for path in paths]
        inputs[name] = described[:MOST_LISTED]
        if rest := described[MOST_LISTED:]:
            digest = hashlib.sha256(json.dumps(rest).encode()).hexdigest()
            inputs[name].append({"more_files": len(rest), "sha256": digest})
    made = {"silvapoint": VERSION, "tool": call.tool, "settings": call.settings, "inputs": inputs}
    return json.loads(json.dumps(made))


def message_record() -> dict[str, list[str]]:
    """The warnings and notes so far."""
    said = messages.so_far()
    notes = [message.text for message in said if not message.is_warning]
    return {"warnings": messages.warnings_among(said), "notes": notes}


def record(result: Any = None, seal: bool = True) -> dict[str, Any]:
    """The running call and its messages so far, with what a later run needs of its ``result``.

    ``seal`` is False for a format whose bytes cannot be sealed.
    """
    call = current()
    # The seal comes before any text of the user's, which might look like one.
    made: dict[str, Any] = {"seal": blank_seal(call.tool)} if seal and call.sealed else {}
    made |= identity(call, call.unused) | message_record()
    if call.unused:
        made["unused"] = list(call.unused)
    if result is not None:
        made["result"] = result
    return made


def as_text(result: Any = None, seal: bool = True) -> str:
    """``record`` as one line of ASCII."""
    return json.dumps(record(result, seal))


def is_same_job(earlier: Mapping[str, Any], call: Call) -> bool:
    """Whether the record of an ``earlier`` output is that of ``call``."""
    wanted = identity(call, earlier.get("unused", ()))
    return all(earlier.get(key) == value for key, value in wanted.items())


def repeat_messages(earlier: Mapping[str, Any]) -> None:
    """Say again what an ``earlier`` run said, whose work is being reused."""
    for text in earlier.get("notes", ()):
        messages.note(text)
    for text in earlier.get("warnings", ()):
        messages.warn(text)
