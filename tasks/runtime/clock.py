"""Timing by phase. Unlike `Context.timed`, it moves Numba's compile time to its own phase."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event


class Clock:
    def __init__(self, seconds: dict[str, float] | None = None) -> None:
        self.seconds = {} if seconds is None else seconds

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Kernels load when they are first called, in the midst of other work.

        Numba holds its lock for just that time, whether it compiles or reads its cache.
        """
        compiling: list[float] = []
        start = time.perf_counter()
        with event.install_timer("numba:compiler_lock", compiling.append):
            yield
        own = time.perf_counter() - start - sum(compiling)
        for name, seconds in ((phase, own), ("compile", sum(compiling))):
            self.seconds[name] = self.seconds.get(name, 0.0) + seconds
