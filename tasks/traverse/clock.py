"""Seconds by phase, with compilation kept out of the others."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Which kernels a traversal needs depends on the graph, so they load as it goes.

        Numba holds its lock for just that time, whether it compiles or reads its cache.
        """
        compiling: list[float] = []
        start = time.perf_counter()
        with event.install_timer("numba:compiler_lock", compiling.append):
            yield
        self.seconds[phase] += time.perf_counter() - start - sum(compiling)
        self.seconds["compile"] += sum(compiling)
