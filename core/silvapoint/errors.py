"""The errors and warnings that Silvapoint raises on purpose."""

import os
from typing import Any


class SilvapointError(Exception):
    """Input that cannot be used. The message names the cause and, where known, the remedy."""


class IncompleteResultError(SilvapointError):
    """Part of the input could not be used. What the rest gave was written, and is ``result``."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class SilvapointWarning(UserWarning):
    """A reason to doubt a result, or something that was left out of it."""


def is_reported(error: BaseException) -> bool:
    """Whether ``error`` becomes a message, and does not end the program with a traceback."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return False
    return isinstance(error, SilvapointError) or not os.environ.get("SILVAPOINT_DEBUG")


def describe(error: BaseException) -> str:
    """Any error as a message for the user."""
    if isinstance(error, SilvapointError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or split or thin the cloud."
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    cause = str(error).strip().partition("\n")[0]
    return (
        f"Silvapoint failed unexpectedly ({type(error).__name__}: {cause}). Set the environment "
        "variable SILVAPOINT_DEBUG to 1 to see where."
    )
