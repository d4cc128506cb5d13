"""Compile kernels and spread them over the cores.

Kernels release the GIL and work on a range of rows, and one pool of Python threads runs them.
Numba's own thread pools are avoided: they spin against those of BLAS and torch, and the one
that is always available aborts when two threads call into it.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

# Everything in fast-math except the assumptions that no value is infinite or NaN.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use and keep the machine code on disk."""
    compiled = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compiled(function))


def core_count() -> int:
    """Threads to use: the cores open to this process, or ``NUMBA_NUM_THREADS``."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="silvapoint")


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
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

    helpers = min(core_count(), -(-count // chunk)) - 1
    running = [_pool(os.getpid()).submit(drain) for _ in range(helpers)]
    drain()
    for helper in running:
        helper.result()
