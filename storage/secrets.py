"""Addresses that refer to their secrets: `${NAME}` for a variable, `${secret:NAME}` for a block.

Settings keep the reference, and it is replaced only at the moment of connecting. So the secret is
in no parameter, record or report.
"""

import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from graphmill.configs.errors import InputError, StageFailed
from graphmill.storage.faults import ReadInterrupted, cause, is_transient

_REFERENCE = re.compile(r"\$\{(secret:)?([\w-]+)\}")
# Only `flows` may import Prefect, and only a block needs it.
_READ_BLOCK = "graphmill.flows.blocks:read_secret"


@contextmanager
def revealed(address: str) -> Iterator[str]:
    """Yield the real address. An error from the block is raised again with the secrets masked."""
    secrets: dict[str, str] = {}

    def value(reference: re.Match[str]) -> str:
        found = _look_up(reference)
        # A password is quoted, as a URL needs; a whole address or a path is not.
        before, after = address[: reference.start()], address[reference.end() :]
        is_password = after.startswith("@") or before.endswith("password=")
        secrets[found] = secrets[quote(found, safe="")] = reference[0]
        return quote(found, safe="") if is_password else found

    real = _REFERENCE.sub(value, address)
    try:
        yield real
    except Exception as error:
        if not secrets:
            raise
        message = cause(error)
        for secret, reference in secrets.items():
            message = message.replace(secret, reference)
        # The original's traceback would show them, so it is dropped. Its kind decides a retry.
        kind = ReadInterrupted if is_transient(error) else StageFailed
        raise (InputError if isinstance(error, InputError) else kind)(message) from None


def _look_up(reference: re.Match[str]) -> str:
    is_block, name = reference.groups()
    found = str(pkgutil.resolve_name(_READ_BLOCK)(name)) if is_block else os.environ.get(name, "")
    # A secret that was pasted, or mounted from a file, often ends in a newline.
    if value := found.rstrip("\r\n"):
        return value
    problem = "the block is empty" if is_block else f"the environment variable {name} is not set"
    raise InputError(f"{reference[0]}: {problem}")
