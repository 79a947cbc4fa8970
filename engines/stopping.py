"""Stopping a kernel that may run for hours.

Python handles Ctrl-C only in the main thread, and only between calls. So such a kernel runs on
another thread and polls a flag, which the waiting thread sets when it is interrupted.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.threads import POOL

T = TypeVar("T")
Flag = NDArray[np.int64]

_POLL_SECONDS = 0.1
_NEVER_SET: Flag = np.zeros(1, np.int64)
_flag: ContextVar[Flag] = ContextVar("stop_flag", default=_NEVER_SET)
_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("stop_when", default=())


class Stopped(Exception):
    """The work was cut short, so its result is incomplete."""


@contextmanager
def stop_when(condition: Callable[[], bool]) -> Iterator[None]:
    """In this block, `on_stoppable_threads` raises `Stopped` soon after the condition holds."""
    token = _conditions.set((*_conditions.get(), condition))
    try:
        yield
    finally:
        _conditions.reset(token)


def on_stoppable_threads(work: Callable[[int], T], threads: int = 1) -> list[T]:
    """Like `on_threads`, but an interrupt or one thread's error stops them all."""
    flag = np.zeros(1, np.int64)

    def run(thread: int) -> T:
        _flag.set(flag)
        return work(thread)

    futures = []
    try:
        for thread in range(threads):
            futures.append(POOL.submit(copy_context().run, run, thread))
        while True:
            done, running = wait(futures, _POLL_SECONDS, "FIRST_EXCEPTION")
            if not running or any(future.exception() for future in done):
                return [future.result() for future in futures if future in done]
            if any(condition() for condition in _conditions.get()):
                raise Stopped
    finally:
        flag[0] = 1
        wait(futures)


def call_stoppable(kernel: Callable[..., T], *arguments: Any) -> T:
    """Call a kernel whose last argument is this thread's stop flag."""
    result = kernel(*arguments, _flag.get())
    raise_if_stopped()
    return result


def raise_if_stopped() -> None:
    if _flag.get()[0]:
        raise Stopped
