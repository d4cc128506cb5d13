"""Run a tool on one file after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from silvapoint import messages
from silvapoint.errors import IncompleteResultError, describe, is_reported
from silvapoint.progress import Progress, portion

MOST_NAMED = 5  # files, in a message that concerns them all


def stem_of(file: Path) -> str:
    return file.stem[:-5] if file.stem.lower().endswith(".copc") else file.stem


@dataclass
class Batch[Value]:
    """What each file gave, or else why it failed."""

    results: dict[Path, Value] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)

    def require_complete(self, result: messages.Result) -> None:
        """Raise if any file failed. The error carries the ``result`` of the others."""
        if self.failures:
            total = len(self.results) + len(self.failures)
            count = (
                f"{len(self.failures)} of {total} files failed; {len(self.results)} were written."
            )
            raise IncompleteResultError("\n".join([count, *self.failures.values()]), result)


def each_file[Value](
    files: Sequence[Path], run: Callable[[Path, Progress], Value], progress: Progress
) -> Batch[Value]:
    """``run`` for each of ``files``. Only a cancel or an interrupt stops the others."""
    batch: Batch[Value] = Batch()
    cancelled = False

    def watched(share: float, stage: str) -> None:
        nonlocal cancelled
        try:
            progress(share, stage)
        except BaseException:
            cancelled = True
            raise

    concerned: dict[messages.Message, list[str]] = {}
    try:
        for number, file in enumerate(files):
            shares = number / len(files), (number + 1) / len(files)
            with messages.collected(pass_on=False) as said:
                try:
                    batch.results[file] = run(file, portion(watched, *shares, f"{file.name}: "))
                except BaseException as error:  # the panics of compiled code are not Exceptions
                    if cancelled or not is_reported(error):
                        raise
                    text = describe(error)
                    batch.failures[file] = text if str(file) in text else f"{file}: {text}"
            for message in said:
                concerned.setdefault(message, []).append(file.name)
    finally:
        # What holds for many files is said once.
        for message, names in concerned.items():
            everywhere = len(names) == len(files) > MOST_NAMED
            subject = f"All {len(names):,} files" if everywhere else ", ".join(names)
            messages.send(replace(message, text=f"{subject}: {message.text}"))
    return batch
