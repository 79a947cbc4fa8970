"""A query's batches as one Parquet file in the store."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.readers.listing import QUERY_RESULT
from graphmill.storage.store import Store

Fetch = Callable[[str, str], Iterator[pa.RecordBatch]]
"""Runs a query, and names it by the second argument in a refusal."""

_WIDENING = [pa.null(), pa.int64(), pa.float64(), pa.string(), pa.binary()]


def put_result(batches: Iterable[pa.RecordBatch], place: str, store: Store) -> str:
    """Batches may differ in a column's type, so they wait on disk until the widest is known."""
    with tempfile.TemporaryDirectory() as scratch:
        parts: list[str] = []
        schemas: list[pa.Schema] = []
        for batch in batches:
            if batch.num_rows:
                parts.append(f"{scratch}/{len(parts)}.arrow")
                schemas.append(batch.schema)
                with pa.ipc.new_stream(parts[-1], batch.schema) as part:
                    part.write(batch)
        if not parts:
            raise InputError(f"{place}: the result is empty")
        schema = _widest(schemas, place)
        whole = Location(f"{scratch}/{QUERY_RESULT}")
        with pq.ParquetWriter(whole.url, schema) as writer:
            for path in parts:
                with pa.ipc.open_stream(path) as part:
                    writer.write(_widened(part.read_all(), schema))
                Path(path).unlink()
        checksum = whole.checksum()
        kept = store.root / "inputs" / checksum[:32] / QUERY_RESULT
        if not kept.exists() or kept.checksum() != checksum:
            kept.replace_with(whole)
    return kept.url


def _widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Numbers have no cast to bytes but through their text."""
    columns = [
        column.cast(pa.string()) if kind == pa.binary() != column.type else column
        for column, kind in zip(table.columns, schema.types, strict=True)
    ]
    return pa.table(columns, schema.names).cast(schema, safe=False)


def _widest(schemas: list[pa.Schema], place: str) -> pa.Schema:
    names = schemas[0].names
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{place}: two columns are called {repeated[0]!r}; rename one with AS")
    types = zip(*(schema.types for schema in schemas), strict=True)
    widest = [
        kinds[0] if len(set(kinds)) == 1 else max(kinds, key=_WIDENING.index) for kinds in types
    ]
    return pa.schema(zip(names, widest, strict=True))
