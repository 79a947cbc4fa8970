"""Which failures are worth another try, and how to put one in a sentence."""

import errno
import os
from concurrent.futures import CancelledError

from graphmill.configs.errors import InputError

# The wait before each further try.
RETRY_SECONDS = [2.0, 8.0, 30.0]

_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EPERM, errno.EROFS)
# By name, to spare importing them: Dask's lost workers, and what object stores' clients raise.
_PASSING = {"KilledWorker", "ClientError", "BotoCoreError", "FSTimeoutError"}


def is_passing(error: BaseException) -> bool:
    """A lost worker or a storage hiccup may pass. Bad input, a full disk or a bug will not."""
    if isinstance(error, OSError):
        return not (isinstance(error, PermissionError) or error.errno in _LASTING)
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, CancelledError) or bool(names & _PASSING)


def cause(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{os.strerror(error.errno)}; make room, for example with `graphmill gc`"
    return f"{type(error).__name__}: {error}"
