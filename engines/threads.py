"""Plain threads for `nogil` kernels.

Numba's own `parallel=True` ignores a worker's thread limit, changes torch's, and aborts when two
threads enter it, so no kernel uses it.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

_MOST_THREADS, _NAME = 1024, "graphmill-kernel"
# Threads start on demand and are then kept: an iteration can be shorter than starting one.
POOL = ThreadPoolExecutor(_MOST_THREADS, _NAME)
# A forked child has none of them, and would wait for ever for one that it took to be idle.
os.register_at_fork(after_in_child=lambda: ThreadPoolExecutor.__init__(POOL, _MOST_THREADS, _NAME))


def on_threads(work: Callable[[int], T], threads: int) -> list[T]:
    """Run `work(0)` … `work(threads - 1)` at once, and return their results in that order."""
    others = [POOL.submit(work, thread) for thread in range(1, threads)]
    try:
        first = work(0)
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]


def in_lockstep(work: Callable[[int], None], threads: int) -> None:
    """Like `on_threads`, for a kernel whose threads wait for each other: all enter it, or none.

    None of them is the calling thread, which Ctrl-C could stop while the others spin at a barrier.
    """
    if threads == 1:
        work(0)
        return
    started = threading.Barrier(threads)

    def run(thread: int) -> None:
        started.wait()
        work(thread)

    try:
        futures = [POOL.submit(run, thread) for thread in range(threads)]
    except BaseException:
        started.abort()
        raise
    try:
        wait(futures)
    finally:
        # After Ctrl-C they still write to the caller's arrays.
        wait(futures)
    for future in futures:
        future.result()
