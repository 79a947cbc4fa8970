"""Making sure that a stage read the very files whose checksums are in its key."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from graphmill.configs.errors import InputError
from graphmill.storage import sources
from graphmill.storage.sources import Source, SourceChanged
from graphmill.tasks.runtime.progress import Listener

T = TypeVar("T")

_TRIES = 3


def retry_on_change(work: Callable[[], T], listener: Listener) -> T:
    """Start `work` again whenever it raises `SourceChanged`, up to a limit."""
    for left in reversed(range(_TRIES)):
        try:
            return work()
        except SourceChanged as change:
            url = str(change)
        if left:
            listener.warn(f"{url} changed while it was read, so it is read again")
            time.sleep(sources.SETTLING_SECONDS)
    raise InputError(
        f"{url}: changed each of the {_TRIES} times that it was read, so it is probably still "
        "being written; run again when it is complete"
    )


@contextmanager
def checked_afterwards(files: Iterable[Source], listener: Listener) -> Iterator[None]:
    """Raise `SourceChanged` if a file changed during the block, which may be why it failed."""
    try:
        yield
    except Exception:
        _check(files, listener)
        raise
    _check(files, listener)


def _check(files: Iterable[Source], listener: Listener) -> None:
    for source in files:
        if is_open := sources.is_being_written(source):
            sources.wait_to_settle(source)
        sources.require_unchanged(source)
        if is_open and sources.is_being_written(source):
            listener.warn(f"{source.url}: is open for writing, and may be incomplete")
