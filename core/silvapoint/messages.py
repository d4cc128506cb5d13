"""The one route by which warnings and notes reach the user.

Code anywhere calls ``warn`` or ``note``. Whoever runs it collects the messages: a tool for its
result, report and record, and an interface for its terminal or log. A warning that leaves the
outermost collector unshown becomes a Python ``SilvapointWarning``.
"""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from silvapoint.errors import SilvapointError, SilvapointWarning


@dataclass(frozen=True)
class Message:
    text: str
    is_warning: bool

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.is_warning else self.text


_collector: ContextVar[list[Message] | None] = ContextVar("messages", default=None)


def send(message: Message) -> None:
    collector = _collector.get()
    if collector is None:
        if message.is_warning:
            warnings.warn(message.text, SilvapointWarning, stacklevel=_first_level_outside())
    elif message not in collector:
        collector.append(message)


def _first_level_outside() -> int:
    """The stack level of the user's own code, as seen from ``send``."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(("silvapoint", "contextlib")):
        frame, level = frame.f_back, level + 1
    return level


def escaped(text: str) -> str:
    """Bytes of a name that are not UTF-8 are shown as escapes, which any report can hold."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def warn(text: str) -> None:
    """Say why the result may be wrong, or what it lacks."""
    send(Message(escaped(text), is_warning=True))


def note(text: str) -> None:
    """Say how the input was understood, where nothing is amiss."""
    send(Message(escaped(text), is_warning=False))


def so_far() -> list[Message]:
    """What the innermost collector holds."""
    return list(_collector.get() or ())


@contextmanager
def collected(about: Path | None = None, pass_on: bool = True) -> Iterator[list[Message]]:
    """Collect the block's messages, and when it ends or fails, pass them on outwards.

    They then begin with the name of the file that they are ``about``.
    """
    messages: list[Message] = []
    token = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(token)
        for message in messages if pass_on else ():
            text = f"{about.name}: {message.text}" if about else message.text
            send(Message(text, message.is_warning))


def warnings_among(messages: Iterable[Message]) -> list[str]:
    return [message.text for message in messages if message.is_warning]


@dataclass(frozen=True)
class Result:
    """What a tool returns. It prints as the command's output."""

    messages: list[Message] = field(default_factory=list, kw_only=True, repr=False, compare=False)

    @property
    def notes(self) -> list[str]:
        """All that the user should know, warnings included."""
        return [message.text for message in self.messages]

    @property
    def warnings(self) -> list[str]:
        return warnings_among(self.messages)

    def _of_one_scan[Value](self, name: str, value: Value | None) -> Value:
        """``value``, which a result of several separate scans lacks."""
        if value is None:
            raise SilvapointError(
                f"A result of several scans has no '{name}'. Read it from the files that were "
                "written, or give one scan at a time."
            )
        return value

    def summary(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join([self.summary(), *map(str, self.messages)])
