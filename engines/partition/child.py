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

# A shell that kills the child when its own stdin closes, which happens whenever the parent dies.
# A thread in the child could not do this, since METIS holds the GIL.
_WATCHER = 'read child || exit; read never; kill -9 "$child"'
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_MAX_ERROR_LENGTH = 500


class ChildDied(RuntimeError):
    """The child raised or was killed. The message says which."""


def run_in_child(work: Callable[[], None]) -> None:
    """Wait for `work`, which must leave its result in shared memory."""
    pipe, devnull = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER], stdin=pipe, stdout=devnull, stderr=devnull, process_group=0
    ) as watcher:
        assert watcher.stdin
        child, (read_fd, write_fd) = 0, os.pipe()
        with open(read_fd, "rb") as reader, open(write_fd, "wb") as writer:
            try:
                child = _fork(work, watcher.stdin.fileno(), write_fd)
                writer.close()
                cause = reader.read().decode(errors="replace")
            except BaseException:
                if child:
                    os.kill(child, signal.SIGKILL)
                raise
            finally:
                if child:
                    # Kill the watcher first: once the child is reaped, its pid may be reused.
                    watcher.kill()
                    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        raise ChildDied(f"killed by {signal.Signals(-status).name}")
    if status:
        raise ChildDied(cause or f"exit status {status}")


def _fork(work: Callable[[], None], watcher: int, error_fd: int) -> int:
    # A KeyboardInterrupt just after the fork would make the child run on in its parent's code.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        with warnings.catch_warnings():
            # Python warns of locks that other threads hold. The child takes none.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if not child:
            _child_main(work, watcher, error_fd)
        return child
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _child_main(work: Callable[[], None], watcher: int, error_fd: int) -> NoReturn:
    status = 1
    try:
        gc.disable()
        os.write(watcher, b"%d\n" % os.getpid())
        os.close(watcher)
        # Ctrl-C goes to a whole process group, and the parent alone should answer it.
        os.setpgid(0, 0)
        devnull = os.open(os.devnull, os.O_WRONLY)
        os.dup2(devnull, 1)
        os.dup2(devnull, 2)
        for stop in _STOP_SIGNALS:
            signal.signal(stop, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        work()
        status = 0
    except BaseException as error:
        os.write(error_fd, f"{type(error).__name__}: {error}"[:_MAX_ERROR_LENGTH].encode())
    finally:
        os._exit(status)
