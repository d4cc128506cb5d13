"""Copy files that a host program saved to their outputs, with the checks of any other job."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from silvapoint import messages
from silvapoint.jobs import provenance
from silvapoint.jobs.job import Job, check, run
from silvapoint.jobs.outputs import OutputFile
from silvapoint.progress import Progress, silent


@dataclass(frozen=True)
class DeliveryResult(messages.Result):
    written: list[Path]

    def summary(self) -> str:
        return "\n".join(f"Wrote {path}" for path in self.written)


def deliver(
    files: Mapping[str, str | None],
    named: Sequence[str],
    overwrite: bool,
    progress: Progress = silent,
) -> DeliveryResult:
    """``files`` maps each output path to the temporary file that the host saved.

    ``named`` lists the outputs whose names the user chose. To check the outputs before the work,
    give None for the saved files.
    """
    outputs = [
        OutputFile(Path(name), name in named, recorded=name not in named, by_host=True)
        for name in files
    ]

    def copy(job: Job) -> DeliveryResult:
        for name, saved in files.items():
            shutil.copyfile(str(saved), job.path(Path(name)))
        return DeliveryResult(list(map(Path, files)))

    with provenance.noting(provenance.Call("cloudcompare_batch", {}, {}, overwrite)):
        if all(files.values()):
            return run(outputs, copy, key=files)
        check(outputs)
    return DeliveryResult([])
