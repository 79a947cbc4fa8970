"""Running native code that cannot be interrupted in a child process, which can be killed.

METIS holds the GIL and takes over SIGTERM. The child is forked, so it starts at once and reads
the parent's arrays in place.
"""

import gc
import os
import signal
import subprocess
import warnings
from collections.abc import Callable
from typing import NoReturn

# Its input ends when the parent dies, however that happens. A thread in the child could not watch
# for that without the GIL.
_WATCHER = 'read child || exit; read never; kill -9 "$child"'
_STOPS = {signal.SIGINT, signal.SIGTERM}
_LONGEST_CAUSE = 500


class ChildDied(RuntimeError):
    """The child raised or was killed. The message says which."""


def run_in_child(work: Callable[[], None]) -> None:
    """Wait for `work`, which must leave its result in shared memory."""
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER], stdin=pipe, stdout=nowhere, stderr=nowhere, process_group=0
    ) as watcher:
        assert watcher.stdin
        child, (reading, writing) = 0, os.pipe()
        with open(reading, "rb") as heard, open(writing, "wb") as told:
            try:
                child = _fork(work, watcher.stdin.fileno(), writing)
                told.close()
                cause = heard.read().decode(errors="replace")
            except BaseException:
                if child:
                    os.kill(child, signal.SIGKILL)
                raise
            finally:
                if child:
                    # The watcher goes first: once the child is reaped, its id may be another's.
                    watcher.kill()
                    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        raise ChildDied(f"killed by {signal.Signals(-status).name}")
    if status:
        raise ChildDied(cause or f"exit status {status}")


def _fork(work: Callable[[], None], watcher: int, causes: int) -> int:
    # An interrupt in the new child would send it on through its parent's code.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        with warnings.catch_warnings():
            # Python warns of locks that other threads hold. The child takes none.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if not child:
            _be_child(work, watcher, causes)
        return child
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _be_child(work: Callable[[], None], watcher: int, causes: int) -> NoReturn:
    status = 1
    try:
        gc.disable()
        os.write(watcher, b"%d\n" % os.getpid())
        os.close(watcher)
        # Ctrl-C goes to a whole process group, and the parent alone should answer it.
        os.setpgid(0, 0)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        for stop in _STOPS:
            signal.signal(stop, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        work()
        status = 0
    except BaseException as error:
        os.write(causes, f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE].encode())
    finally:
        os._exit(status)
