"""Compile kernels and spread them over the cores.

Kernels release the GIL and work on a range of rows, and one pool of Python threads runs them.
Numba's own thread pools are avoided: they spin against those of BLAS and torch, and the one
that is always available aborts when two threads call into it.
"""

import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

# Everything in fast-math except the assumptions that no value is infinite or NaN.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_SOURCES: dict[Any, set[int]] = {}  # checksums of the files that each kernel is made from


@cache
def _checksum(source: str) -> int:
    return zlib.crc32(Path(source).read_bytes())


class _OptionalCache(FunctionCache):
    """What ``cache=True`` gives, except that a full disk does not stop the run."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile ``function`` on first use and keep the machine code on disk, if possible."""
    # Numba sees a change to a kernel's own file, but not to those of the kernels that it calls.
    called = (function.__globals__.get(name) for name in function.__code__.co_names)
    sources = {_checksum(function.__code__.co_filename)}
    kernels = [callee for callee in called if isinstance(callee, Dispatcher)]
    sources = sources.union(*(_SOURCES[callee] for callee in kernels))
    function.__qualname__ += f"_{sum(sources):x}"
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _OptionalCache(function)
    _SOURCES[compiled] = sources
    return cast(Function, compiled)


def core_count() -> int:
    """Threads to use: the cores open to this process, or ``NUMBA_NUM_THREADS``."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="silvapoint")


def each[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``work`` for each of ``items`` in order, on all cores. It may itself call ``over_rows``."""
    pool = ThreadPoolExecutor(core_count())
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def over_rows(work: Callable[..., None], count: int, *arguments: Any, chunk: int = 16_384) -> None:
    """Call ``work(start, stop, *arguments)`` for chunks that together cover ``count`` rows.

    Chunks do not depend on the number of cores, so neither do results.
    """
    starts = iter(range(0, count, chunk))

    def drain() -> None:
        for start in starts:
            work(start, min(start + chunk, count), *arguments)

    extra_threads = min(core_count(), math.ceil(count / chunk)) - 1
    running = [_pool(os.getpid()).submit(drain) for _ in range(extra_threads)]
    drain()
    for future in running:
        future.result()
