"""Run the tiles of a job here, or on the workers of a Dask scheduler."""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Protocol

from silvapoint.bridge import VERSION
from silvapoint.errors import SilvapointError

Waiting = Callable[[str], None]  # called while a result is awaited, with the reason
CONNECTION_SECONDS = 10


class Workers(Protocol):
    def count(self) -> int:
        """How many tiles can be worked on elsewhere at once; 0 if they run here."""

    def map[Result](
        self, work: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], waiting: Waiting
    ) -> Iterator[Result]:
        """``work(*job)`` for each of ``jobs`` in order. Only a few are drawn ahead."""


class Here:
    def count(self) -> int:
        return 0

    def map[Result](
        self, work: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], waiting: Waiting
    ) -> Iterator[Result]:
        return (work(*job) for job in jobs)


class _Task:
    """A call as one object, which Dask passes on without looking into its arguments."""

    def __init__(self, work: Callable[..., Any], job: tuple[Any, ...]) -> None:
        self.version, self.work, self.job = VERSION, work, job

    def __call__(self) -> Any:
        if self.version != VERSION:
            raise SilvapointError(f"A worker has Silvapoint {VERSION}, and not {self.version}.")
        return self.work(*self.job)


class _Dask:
    def __init__(self, client: Any) -> None:
        self._client = client

    def count(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def _awaited(self, future: Any, waiting: Waiting) -> Any:
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=0.5)
            except TimeoutError:
                if self._client.status != "running":
                    raise SilvapointError("The connection to the scheduler was lost.") from None
                waiting("Working" if self._client.nthreads() else "Waiting for a worker")
            except KilledWorker:
                raise SilvapointError(
                    "One tile ended several workers. Give them more memory, or lower 'memory'."
                ) from None

    def map[Result](
        self, work: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], waiting: Waiting
    ) -> Iterator[Result]:
        running: deque[Any] = deque()
        for job in jobs:
            # The tile travels in its task, so the scheduler can repeat it if a worker dies.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                running.append(self._client.submit(_Task(work, job), key=f"tile-{uuid.uuid4()}"))
            while len(running) > self.count():
                yield self._awaited(running.popleft(), waiting)
        while running:
            yield self._awaited(running.popleft(), waiting)


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    if not scheduler:
        yield Here()
        return
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError:
        raise SilvapointError(
            "'scheduler' needs Dask: pip install 'silvapoint[cluster]'."
        ) from None
    try:
        client = Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SilvapointError(f"No Dask scheduler answers at {scheduler} ({error}).") from None
    try:
        with client:
            yield _Dask(client)
    except CancelledError, CommClosedError:
        raise SilvapointError("The connection to the scheduler was lost.") from None
