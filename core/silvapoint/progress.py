"""How long jobs report on themselves."""

from collections.abc import Callable

# Called with the share done, from 0 to 1, and what is going on. Raising from it cancels the job.
Progress = Callable[[float, str], None]


def silent(share: float, stage: str) -> None:
    """Report to nobody."""


def portion(progress: Progress, start: float, stop: float, prefix: str = "") -> Progress:
    """The progress of a step that takes the job from ``start`` to ``stop``."""
    return lambda share, stage: progress(start + share * (stop - start), prefix + stage)
