"""SQLite, through Python's own module: ADBC's driver fails on a column of mixed types."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.storage.databases.results import Fetch
from graphmill.storage.faults import ReadInterrupted

BATCH_ROWS = 1 << 17
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


@contextmanager
def session(path: str, name: str) -> Iterator[Fetch]:
    file = Path(path).absolute()
    if not file.is_file():
        raise InputError(f"{name}: no such file")
    with _explained(name):
        connection = sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, isolation_level=None)
    with closing(connection):
        connection.execute("BEGIN")
        with _explained(name):
            (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
        # SQLite fills a last page that is cut short with zeros, and reads those as values.
        if file.stat().st_size % page_bytes:
            raise InputError(f"{name}: is truncated, or is not a database: it ends inside a page")
        connection.set_authorizer(_authorize)
        yield partial(_fetch, connection)


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    """A read-only connection could still write other files, by ATTACH or VACUUM INTO."""
    # SQLite asks to update its schema when a query first uses a function such as json_each.
    allowed = action in _READING or (action, table) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _fetch(connection: sqlite3.Connection, query: str, place: str) -> Iterator[pa.RecordBatch]:
    with _explained(place):
        cursor = connection.execute(query)
        while rows := cursor.fetchmany(BATCH_ROWS):
            columns = [_column(cells) for cells in zip(*rows, strict=True)]
            yield pa.record_batch(columns, [column[0] for column in cursor.description])


def _column(cells: Sequence[Any]) -> pa.Array:
    """Any cell may have any type. Numbers among text become text."""
    try:
        return pa.array(cells)
    except pa.ArrowException:
        return pa.array([str(cell) if isinstance(cell, int | float) else cell for cell in cells])


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY:
            raise ReadInterrupted(f"{place}: {error}") from None
        cause = "a query may only read" if code == sqlite3.SQLITE_AUTH else error
        raise InputError(f"{place}: {cause}") from None
