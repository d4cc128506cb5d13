"""Put files that a host program saved in place, by the rules of every other output."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.jobs import provenance
from silvapoint.progress import Progress, silent


@dataclass(frozen=True)
class Delivered(messages.Result):
    written: list[Path]

    def summary(self) -> str:
        return "\n".join(f"Wrote {path}" for path in self.written)


def deliver(
    files: Mapping[str, str | None],
    named: Sequence[str],
    overwrite: bool,
    progress: Progress = silent,
) -> Delivered:
    """``files`` gives the saved file for each output, of which the user ``named`` some.

    Before the work, give None for the saved files, and the outputs are only checked.
    """
    outputs = [
        jobs.OutputFile(Path(name), name in named, recorded=name not in named, by_host=True)
        for name in files
    ]

    def copy(job: jobs.Job) -> Delivered:
        for name, saved in files.items():
            shutil.copyfile(str(saved), job.path(Path(name)))
        return Delivered(list(map(Path, files)))

    with provenance.noting(provenance.Call("cloudcompare_batch", {}, {}, overwrite)):
        if all(files.values()):
            return jobs.run(outputs, copy, key=files)
        jobs.check(outputs)
    return Delivered([])
