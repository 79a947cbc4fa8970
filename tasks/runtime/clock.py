"""Timing by phase. Unlike `Context.timed`, it moves the kernels' compile time to its own phase."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from graphmill.engines.jit import loading_seconds


class Clock:
    def __init__(self, seconds: dict[str, float] | None = None) -> None:
        self.seconds = {} if seconds is None else seconds

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Kernels load when they are first called, in the midst of other work."""
        start, before = time.perf_counter(), loading_seconds()
        yield
        compiling = loading_seconds() - before
        own = max(0.0, time.perf_counter() - start - compiling)
        for name, seconds in ((phase, own), ("compile", compiling)):
            self.seconds[name] = self.seconds.get(name, 0.0) + seconds
