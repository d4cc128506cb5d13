"""Keep the cause of a failed write, which lazrs and NumPy replace by errors of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast


class _WatchedStream:
    """Passes every call on to a stream, and remembers the first that failed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: BaseException | None = None

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._stream, name)

        def watched(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except (OSError, KeyboardInterrupt) as error:
                self.failure = self.failure or error
                raise

        return watched


@contextmanager
def reporting_write_errors(stream: BinaryIO) -> Iterator[BinaryIO]:
    """A stand-in for ``stream``. If a call to it fails, the block ends with that very error."""
    watched = _WatchedStream(stream)
    try:
        yield cast(BinaryIO, watched)
    finally:
        if watched.failure:
            raise watched.failure from None
