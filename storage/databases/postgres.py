"""PostgreSQL, through ADBC, which streams Arrow batches from a binary COPY."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.addresses import plain_passwords
from graphmill.configs.errors import InputError
from graphmill.storage.databases.results import Fetch
from graphmill.storage.extras import import_extra
from graphmill.storage.faults import ReadInterrupted

# How to select the types that would arrive as cents, as lists of text, or as no Parquet type.
_SELECTED_AS = {"money": "{}::numeric", "_numeric": "{}::float8[]", "interval": "{}::text"}
# Any other type that the driver does not know, such as inet, is selected as psql shows it.
_AS_SHOWN = "nullif(concat({}), '')"
_TRANSIENT = re.compile(
    r"Connection refused|timeout expired|timed out|closed the connection|terminating connection"
    r"|system is (starting|shutting|in recovery)|too many clients|conflict with recovery"
)


@contextmanager
def session(url: str, name: str) -> Iterator[Fetch]:
    dbapi = import_extra("adbc_driver_postgresql.dbapi", "postgres", name, "a PostgreSQL database")
    for password in plain_passwords(url):
        # Else libpq would take the rest of the password for the host's name, and show it.
        url = url.replace(f":{password}@", f":{re.sub('[@/]', _quoted, password)}@")
    with _explained(name, dbapi):
        connection = dbapi.connect("postgresql://" + url.partition("://")[2])
    with connection, connection.cursor() as cursor:
        with _explained(name, dbapi):
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # The same rows then come in the same order, which decides a repeated edge's weight.
            cursor.execute("SET LOCAL synchronize_seqscans = off")
        yield partial(_fetch, dbapi, cursor)


def _quoted(match: re.Match[str]) -> str:
    return quote(match[0], safe="")


def _fetch(dbapi: Any, cursor: Any, query: str, place: str) -> Iterator[pa.RecordBatch]:
    with _explained(place, dbapi):
        schema = cursor.adbc_execute_schema(query)
        if not schema.names:
            raise InputError(f"{place}: a query may only read, and must select columns")
        aliases = [f"c{at}" for at in range(len(schema))]
        selected = ", ".join(_selector(f).format(c) for f, c in zip(schema, aliases, strict=True))
        if selected != ", ".join(aliases):
            query = f"SELECT {selected} FROM ({query}) AS result({', '.join(aliases)})"
        cursor.execute(query)
        for batch in cursor.fetch_record_batch():
            yield pa.record_batch([_typed(column) for column in batch.columns], schema.names)


def _selector(field: pa.Field) -> str:
    kind = (field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()
    is_unknown = "arrow.opaque" in str(field.type) and kind != "numeric"
    return _SELECTED_AS.get(kind, _AS_SHOWN if is_unknown else "{}")


def _typed(column: pa.Array) -> pa.Array:
    """NUMERIC arrives as text. Whole numbers may be ids, so they are never rounded."""
    if not isinstance(column.type, pa.OpaqueType):
        return column
    text = column.storage
    if pc.any(pc.match_substring_regex(text, r"[^-0-9]")).as_py():
        return text.cast(pa.float64())
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text


@contextmanager
def _explained(place: str, dbapi: Any) -> Iterator[None]:
    try:
        yield
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        said = re.split(r"\n(?:LINE |\n?Query was)|\. SQLSTATE", str(error))[0]
        said = " ".join(re.sub(r"(?s)^.*?(ERROR: |Failed to connect: )", "", said).split())
        raise (ReadInterrupted if _TRANSIENT.search(said) else InputError)(
            f"{place}: {said}"
        ) from None
