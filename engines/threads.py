"""Plain threads for `nogil` kernels.

Numba's own `parallel=True` ignores a worker's thread limit, changes torch's, and aborts when two
threads enter it, so no kernel uses it.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

# Threads start on demand and are then kept: an iteration can be shorter than starting one.
_POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="graphmill-kernel")


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def on_threads(work: Callable[[int], T], threads: int) -> list[T]:
    """Run `work(0)` … `work(threads - 1)` at once, and give their results in that order."""
    others = [_POOL.submit(work, thread) for thread in range(1, threads)]
    try:
        first = work(0)
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]
