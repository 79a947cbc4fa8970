"""Which failures are worth another try, and how to put one in a sentence."""

import errno
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from graphmill.configs.errors import InputError, StageFailed

_FULL = (errno.ENOSPC, errno.EDQUOT)
_PERMANENT = (*_FULL, errno.EFBIG, errno.EACCES, errno.EPERM, errno.EROFS)
# By name, to spare importing them: Dask's lost workers, and what object stores' clients raise.
_TRANSIENT = {"KilledWorker", "ClientError", "BotoCoreError", "FSTimeoutError"}


class ReadInterrupted(OSError):
    """An input could not be read just now. Nothing is known to be wrong with the file itself."""


def is_transient(error: BaseException) -> bool:
    """Whether a retry may help: after a lost worker or a network error, for example."""
    if isinstance(error, StageFailed):
        return error.__cause__ is not None and is_transient(error.__cause__)
    if isinstance(error, OSError):
        return not (isinstance(error, PermissionError) or error.errno in _PERMANENT)
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, CancelledError) or bool(names & _TRANSIENT)


def is_decoding_error(error: BaseException) -> bool:
    """Arrow reports bytes that it cannot decode as a bare OSError, with no error number."""
    return type(error) is OSError and error.errno is None


def cause(error: BaseException) -> str:
    if isinstance(error, InputError | StageFailed | ReadInterrupted):
        return str(error)
    if isinstance(error, OSError) and error.errno in _FULL:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{os.strerror(error.errno)}; make room, for example with `graphmill gc`"
    return f"{type(error).__name__}: {error}"


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the input in an error, and tell the user's mistakes from the network's."""
    try:
        yield
    except ReadInterrupted:
        raise
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except Exception as error:
        found: BaseException = error
        if isinstance(error, FileNotFoundError):
            # Over HTTP, fsspec reports every failure as a missing file, and chains the real one.
            found = error.__cause__ or error
            if not (_is_network_error(found) or getattr(found, "status", None) in range(500, 600)):
                raise InputError(f"{name}: no such file") from None
        if not is_transient(found):
            raise
        reason = f"{type(found).__name__}: {found}"
        raise ReadInterrupted(f"{name}: reading was interrupted ({reason})") from error


@contextmanager
def writing(place: str) -> Iterator[None]:
    """A write to an open file does not say which disk is full, so name the place."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL and error.filename is None:
            error.filename = place
        raise


def _is_network_error(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"ClientConnectionError", "ConnectionError", "TimeoutError"})
