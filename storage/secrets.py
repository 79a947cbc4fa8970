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

from graphmill.configs.errors import InputError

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
        is_password = address[reference.end() :].startswith("@")
        secrets[found] = secrets[quote(found, safe="")] = reference[0]
        return quote(found, safe="") if is_password else found

    real = _REFERENCE.sub(value, address)
    try:
        yield real
    except Exception as error:
        if not secrets:
            raise
        message = str(error)
        for secret, reference in secrets.items():
            message = message.replace(secret, reference)
        # The original's traceback would show them, so it is dropped.
        raise (InputError if isinstance(error, InputError) else OSError)(message) from None


def _look_up(reference: re.Match[str]) -> str:
    if reference[1]:
        return str(pkgutil.resolve_name(_READ_BLOCK)(reference[2]))
    if not (value := os.environ.get(reference[2])):
        raise InputError(f"{reference[0]}: the environment variable {reference[2]} is not set")
    return value
