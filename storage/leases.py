"""Who is using the store now, and for what. `gc` spares it, and a run without one has crashed."""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil

from graphmill.configs.errors import InputError
from graphmill.storage.store import Store, fresh_name

_RENEW_SECONDS = 20
# How long a process on another host may be silent. It allows for clocks that differ.
_EXPIRY_SECONDS = 300


class Lease:
    """Held, as a context manager, for as long as this process works in the store."""

    def __init__(self, store: Store) -> None:
        self.name = fresh_name()
        self._file = store.root / "leases" / f"{self.name}.json"
        self._keys: list[str] = []
        self._writing = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> "Lease":
        try:
            self._write()
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EROFS):
                raise
            store = self._file.parent.parent
            raise InputError(f"store {store}: cannot be written: {error.strerror}") from None
        threading.Thread(target=self._renew, name="graphmill-lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with self._writing, suppress(OSError):
            self._file.remove()

    def claim(self, stage: str, key: str) -> None:
        """Call before looking at a key: `gc` unpublishes first and reads the leases second."""
        self._keys.append(f"{stage}/{key}")
        self._write()

    def _write(self) -> None:
        process = {"host": _host(), "pid": os.getpid(), "born": _start_time(os.getpid())}
        with self._writing:
            if not self._released.is_set():
                self._file.write_json({**process, "renewed": time.time(), "keys": self._keys})

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with suppress(OSError):
                self._write()


def live_leases(store: Store) -> dict[str, list[str]]:
    """The `stage/key` names that each living process has claimed, by lease."""
    return {name: lease["keys"] for name, lease in _leases(store) if _is_live(lease)}


def _leases(store: Store) -> Iterator[tuple[str, dict[str, Any]]]:
    folder = store.root / "leases"
    for name in folder.children():
        with suppress(FileNotFoundError, ValueError):
            yield name.removesuffix(".json"), (folder / name).read_json()


def _is_live(lease: dict[str, Any]) -> bool:
    if lease["host"] != _host():
        return bool(time.time() - lease["renewed"] < _EXPIRY_SECONDS)
    born = _start_time(lease["pid"])
    return born is not None and abs(born - lease["born"]) < 1


def _host() -> str:
    """Containers can share a host name without sharing process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _start_time(pid: int) -> float | None:
    """Seconds from boot to the process's start. It tells a reused id, whatever the clock does."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - psutil.boot_time()
    except psutil.Error:
        return None
