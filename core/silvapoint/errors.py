"""The errors and warnings that Silvapoint raises on purpose."""


class SilvapointError(Exception):
    """Input that cannot be used. The message names the cause and, where known, the remedy."""


class IncompleteResultError(SilvapointError):
    """Part of the input could not be used. What the rest gave was written, and is ``result``."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class SilvapointWarning(UserWarning):
    """A reason to doubt a result, or something that was left out of it."""
