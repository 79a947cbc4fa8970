"""What a process keeps in memory between pieces of work, and how it gives that back."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from functools import _lru_cache_wrapper

R = TypeVar("R")

_CACHES: list[_lru_cache_wrapper[Any]] = []


def held(function: Callable[..., R]) -> _lru_cache_wrapper[R]:
    """Keep the last result for the next piece of work, until a later stage needs its memory."""
    _CACHES.append(cached := lru_cache(maxsize=1)(function))
    return cached


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def drop_held(above: int = 0) -> None:
    """Empty the `held` caches, if the process has more than `above` bytes resident."""
    if resident_bytes() > above:
        for cache in _CACHES:
            cache.cache_clear()
        gc.collect()
        trim_heaps()


def trim_heaps() -> None:
    """Return freed memory to the system. Arrow and the C library each keep theirs for reuse."""
    import ctypes

    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
