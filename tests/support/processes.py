"""Watching the processes that a test starts."""

import secrets
import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil

_MARK = "GRAPHMILL_TEST_FAMILY"


class Family:
    """Every process started with `env`, orphans included."""

    def __init__(self):
        self.env = {_MARK: secrets.token_hex(8)}

    def members(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == self.env[_MARK]:
                    found.append(process)
        return found

    def addresses(self):
        """Both ends of every internet socket that they hold."""
        found = set()
        for process in self.members():
            with suppress(psutil.Error):
                for held in process.net_connections("inet"):
                    found |= {
                        end.ip.removeprefix("::ffff:") for end in (held.laddr, held.raddr) if end
                    }
        return found

    def kill(self):
        for process in self.members():
            with suppress(psutil.Error):
                process.kill()


@contextmanager
def stopping(process):
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def can_mount():
    """Whether a child may have a mount table of its own."""
    with suppress(OSError):
        trial = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"]
        return subprocess.run(trial, capture_output=True).returncode == 0
    return False
