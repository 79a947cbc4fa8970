"""Files from outside the store, identified by their content."""

import fcntl
import hashlib
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from graphmill.storage.faults import reading
from graphmill.storage.files import Location, digest, stamp
from graphmill.storage.store import Store

# A file changed this recently could change again within one tick of its file system's clock.
SETTLING_SECONDS = 2
# A file above this size is hashed beside `meanwhile`. Each read then waits for the GIL, so the
# blocks are this large too.
_LARGE_BYTES = 8 << 20


class SourceChanged(Exception):
    """The file at this URL is no longer the one that was hashed."""


@dataclass(frozen=True)
class Source:
    """An input file. `url` is the user's name for it, and `file` is where to read it."""

    url: str
    file: Location
    size: int | None
    checksum: str
    # Its size and times when it was hashed, and whether those alone would show a change.
    stamp: str | None = None
    settled: bool = False


def identify(url: str, store: Store, meanwhile: Callable[[], object] | None = None) -> Source:
    """Hash a file, unless the store remembers its checksum under the same size and times.

    `meanwhile` is called on another thread while a large file is hashed.
    """
    file = Location.of(url)
    memo = store.root / "sources" / f"{digest(file.url)[:32]}.json"
    with reading(url):
        info = file.info()
    mark = stamp(info)
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        if mark and (known := memo.read_json())["stamp"] == mark:
            return Source(url, file, info["size"], known["sha256"], mark, settled=True)
    settled = mark is not None and not _seconds_to_settle(file, info)
    with reading(url), ThreadPoolExecutor(1) as beside:
        if meanwhile and (info["size"] or 0) > _LARGE_BYTES:
            beside.submit(meanwhile)
        checksum = file.checksum(_LARGE_BYTES)
        if settled and stamp(file.info()) != mark:
            raise SourceChanged(url)
    if settled:
        memo.write_json({"url": file.url, "stamp": mark, "sha256": checksum})
    return Source(url, file, info["size"], checksum, mark, settled)


def require_unchanged(source: Source) -> None:
    """Call after reading a source: what was read is then what was hashed."""
    with reading(source.url):
        if stamp(source.file.info()) != source.stamp or not (
            source.settled or source.file.checksum() == source.checksum
        ):
            raise SourceChanged(source.url)


def is_being_written(source: Source) -> bool:
    """Whether a process has the file open for writing. Only Linux tells, by refusing a lease."""
    if sys.platform != "linux" or not source.file.is_local:
        return False
    with suppress(OSError), source.file.open() as file:
        # A writer that came now would signal us, and SIGURG is ignored where SIGIO would kill.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False


def wait_to_settle(source: Source) -> None:
    """Give a file that has just changed the time to change again."""
    with reading(source.url):
        time.sleep(_seconds_to_settle(source.file, source.file.info()))


def copy_into(store: Store, source: Source) -> Source:
    """The same file inside the store, where it stays as it is and every worker can reach it."""
    copy = store.root / "inputs" / source.checksum / source.file.name
    if not copy.exists() or identify(copy.url, store).checksum != source.checksum:
        copied = hashlib.sha256()
        with copy.replacing() as sink, reading(source.url), source.file.open() as file:
            while block := file.read(8 << 20):
                copied.update(block)
                sink.write(block)
            if copied.hexdigest() != source.checksum:
                raise SourceChanged(source.url)
    # The copy never changes, so its stamp is enough from now on.
    return replace(source, file=copy, stamp=stamp(copy.info()), settled=True)


def _seconds_to_settle(file: Location, info: dict[str, Any]) -> float:
    if not file.is_local:
        return 0
    # A copy may keep the original's modification time.
    age: float = time.time() - max(info["mtime"], info["created"])
    return min(max(SETTLING_SECONDS - age, 0), SETTLING_SECONDS)
