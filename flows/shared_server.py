"""A running `serve` lends its Prefect server to this user's other runs on the same machine.

Two locked files in Prefect's home stand for the offer and for its takers. A lock ends with its
process, so a killed `serve` offers nothing, and a killed run holds nothing up.
"""

import fcntl
import glob
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from graphmill.flows.server import HOST, home
from graphmill.tasks.runtime.progress import Listener


@contextmanager
def offered(port: int, listener: Listener) -> Iterator[None]:
    """Offer the server on this port. Leaving the block waits for the runs that have taken it."""
    _folder().mkdir(parents=True, exist_ok=True)
    offer = _folder() / f"{socket.gethostname()}-{port}.offer"
    with offer.open("a") as offering, offer.with_suffix(".takers").open("a") as takers:
        fcntl.flock(offering, fcntl.LOCK_EX)
        try:
            yield
        finally:
            offer.unlink(missing_ok=True)
            fcntl.flock(offering, fcntl.LOCK_UN)
            if not _try_lock(takers, fcntl.LOCK_EX):
                listener.note("waiting for the runs that use this server; Ctrl-C stops it at once")
                fcntl.flock(takers, fcntl.LOCK_EX)
            offer.with_suffix(".takers").unlink(missing_ok=True)


@contextmanager
def borrowed() -> Iterator[str | None]:
    """The API's address of a server that is on offer. It stays up until the block ends."""
    for offer in sorted(_folder().glob(f"{glob.escape(socket.gethostname())}-*.offer")):
        try:
            offering, takers = offer.open(), offer.with_suffix(".takers").open()
        except FileNotFoundError:
            continue
        with offering, takers:
            # In this order, a `serve` that is stopping either sees the taker or is seen to stop.
            if _try_lock(takers, fcntl.LOCK_SH) and not _try_lock(offering, fcntl.LOCK_SH):
                yield f"http://{HOST}:{offer.stem.rpartition('-')[2]}/api"
                return
    yield None


def _folder() -> Path:
    return home() / "serving"


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
