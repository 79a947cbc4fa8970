"""Queries, whose results are written into the store so that they load like any file.

A result is named by its content. So a changed database never reuses an old output, and a resumed
run reads what it first read.
"""

import re
from collections.abc import Mapping

from graphmill.configs.addresses import SQLITE, masked, plain_passwords
from graphmill.configs.errors import InputError
from graphmill.storage.databases import postgres, sqlite
from graphmill.storage.databases.results import put_result
from graphmill.storage.faults import ReadInterrupted
from graphmill.storage.secrets import revealed
from graphmill.storage.store import Store


def run_queries(address: str, queries: Mapping[str, str], store: Store) -> dict[str, str]:
    """The file that holds each query's result, by its flag. All see one state of the database."""
    name, files = masked(address), {}
    with revealed(address) as real:
        if re.match(r"postgres(ql)?(\+\w+)?://", real):
            session = postgres.session(real, name)
        elif real.startswith(SQLITE) or "://" not in real:
            session = sqlite.session(real.removeprefix(SQLITE), name)
        else:
            raise InputError(
                f"{name}: a query needs sqlite:///FILE or postgresql://HOST/DATABASE; from another "
                "database, export Parquet or CSV"
            )
        try:
            with session as fetch:
                for flag, query in queries.items():
                    place = f"{name}, {flag}"
                    files[flag] = put_result(fetch(_statement(query), place), place, store)
        except (InputError, ReadInterrupted) as error:
            # A driver may quote the address, or a piece of it that it cannot parse.
            message = str(error).removeprefix(name)
            for password in plain_passwords(real):
                message = re.sub(rf"(?<=[:=\"]){re.escape(password)}(?=[@&\"])", "***", message)
            raise type(error)(name + message) from None
    return files


def _statement(query: str) -> str:
    """Without a closing semicolon, and on lines of its own, so that it can stand in brackets."""
    return re.sub(r";\s*(--[^\n']*+\s*+)*+\Z", "", query).strip() + "\n"
