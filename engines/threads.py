"""Plain threads for `nogil` kernels.

Numba's own `parallel=True` ignores a worker's thread limit, changes torch's, and aborts when two
threads enter it, so no kernel uses it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

# Threads start on demand and are then kept: an iteration can be shorter than starting one.
POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="graphmill-kernel")


def on_threads(work: Callable[[int], T], threads: int) -> list[T]:
    """Run `work(0)` … `work(threads - 1)` at once, and return their results in that order."""
    others = [POOL.submit(work, thread) for thread in range(1, threads)]
    try:
        first = work(0)
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]
