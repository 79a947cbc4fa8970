"""Ending a command within seconds of Ctrl-C or SIGTERM, whatever it is doing.

Both raise KeyboardInterrupt, and the command normally unwinds. Python raises it only between
calls, though, so if a long native call is in the way, a thread ends the process.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_GRACE_SECONDS = 2
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_exit_callbacks: list[Callable[[], None]] = []
# Set by a signal, because some libraries turn a KeyboardInterrupt into an error of their own.
signalled = threading.Event()


def exit_soon_after_a_signal() -> None:
    """Call once, from the main thread. Workers and servers end with their parent."""

    def interrupt(*_: object) -> None:
        signalled.set()
        raise KeyboardInterrupt

    for number in _SIGNALS:
        if signal.getsignal(number) is signal.default_int_handler:
            signal.signal(number, interrupt)
    receiver, sender = os.pipe()
    os.set_blocking(sender, False)
    # Python's C handler writes the signal's number here at once, whatever the main thread does.
    signal.set_wakeup_fd(sender, warn_on_full_buffer=False)

    def watch() -> None:
        while os.read(receiver, 1)[0] not in _SIGNALS:
            pass
        time.sleep(_GRACE_SECONDS)
        for callback in reversed(_exit_callbacks):
            with suppress(Exception):
                callback()
        os._exit(1)

    threading.Thread(target=watch, name="graphmill-signals", daemon=True).start()


@contextmanager
def on_forced_exit(callback: Callable[[], None]) -> Iterator[None]:
    """If the process is ended during the block, call this first, from another thread."""
    _exit_callbacks.append(callback)
    try:
        yield
    finally:
        _exit_callbacks.remove(callback)
