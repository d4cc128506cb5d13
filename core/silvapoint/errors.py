"""The errors that Silvapoint raises on purpose."""


class SilvapointError(Exception):
    """Input that cannot be used. The message names the cause and, where known, the remedy."""
