"""JSON Lines: an object on each line. An inner object's keys become columns, as in `start.id`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import whole
from graphmill.storage.readers.model import text_memory
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.source import Batch, Fragment, Role, TableSource
from graphmill.storage.readers.text.file import Block, TextFile

# In UTF-8 or UTF-16, and behind a byte-order mark.
OPENING = re.compile(rb'[\s\0\xbb\xbf\xef\xfe\xff]*\{[\s\0]*"[^"]*"[\s\0]*:')


@dataclass(frozen=True)
class _Lines(Fragment):
    """With `widen`, `schema` was made from every line, and each block is cast to it."""

    text: TextFile
    schema: pa.Schema
    start: int
    stop: int | None
    widen: bool

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        for block in self.text.blocks(self.start, self.stop):
            table = _parse(block)
            late = {*table.column_names} - {*self.schema.names}
            if weights := [name for name in late if names.plain(name) == "weight"]:
                row = pc.index(table[weights[0]].is_valid(), True).as_py()
                raise InputError(f"{_place(block, row)}: has a weight, but the first lines do not")
            if table.num_rows:
                cells = {at: self._cells(table, self.schema[at]) for at in columns}
                yield Batch(cells, partial(_place, block))

    def _cells(self, table: pa.Table, field: pa.Field) -> pa.Array:
        """Spark leaves out a key whose value is null."""
        if field.name not in table.column_names or table[field.name].type == pa.null():
            return pa.nulls(table.num_rows, field.type)
        cells = whole(table[field.name])
        if not self.widen or cells.type == field.type:
            return cells
        return _as_text(cells.to_pylist()) if field.type == pa.string() else cells.cast(field.type)


def open_json_lines(text: TextFile, role: Role) -> TableSource:
    """Edges take their columns from the first block. A node table's may be sparse, so all count."""
    schemas = (table.schema for table in map(_parse, text.blocks()) if table.num_rows)
    schema = _widest(schemas) if role == "nodes" else next(schemas, pa.schema([]))
    bare = text.without_head()
    lines = [_Lines(bare, schema, *span, widen=role == "nodes") for span in text.spans(0)]
    # BigQuery writes its integers and decimals as strings.
    return TableSource(
        text.name, "jsonl", schema, lines, text_memory(text), True, warnings=[*text.warnings]
    )


def _widest(schemas: Iterable[pa.Schema]) -> pa.Schema:
    kinds: dict[str, pa.DataType] = {}
    for field in (field for schema in schemas for field in schema):
        pair = [pa.schema([("", kind)]) for kind in (field.type, kinds.get(field.name, pa.null()))]
        try:
            kinds[field.name] = pa.unify_schemas(pair, promote_options="permissive").types[0]
        except pa.ArrowException:
            kinds[field.name] = pa.string()
    return pa.schema(kinds.items())


def _parse(block: Block) -> pa.Table:
    """Arrow takes a block whose keys keep their types. Any other is parsed line by line."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        table = _by_arrow(block.data, None)
        # Arrow takes an id such as 2026-03-01 for a time.
        if "timestamp" in str(table.schema):
            table = _by_arrow(block.data, pa.schema(map(_untimed, table.schema)))
        table = _flat(table)
        if table.num_rows == block.data.count(b"\n") and not any(map(_is_rounded, table.columns)):
            return table
    rows = [_object(line, block, at) for at, line in _filled_lines(block)]
    keys = dict.fromkeys(key for row in rows for key in row)
    return pa.table({key: _column([row.get(key) for row in rows]) for key in keys})


def _by_arrow(data: bytes, schema: pa.Schema | None) -> pa.Table:
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    return arrow_json.read_json(pa.BufferReader(data), reading, arrow_json.ParseOptions(schema))


def _untimed(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_untimed, field.type)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _flat(table: pa.Table) -> pa.Table:
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _is_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads an integer above 64 bits as a float."""
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**63


def _filled_lines(block: Block) -> list[tuple[int, bytes]]:
    return [(at, line) for at, line in enumerate(block.data.split(b"\n")) if line.strip()]


def _place(block: Block, row: int) -> str:
    return block.place(_filled_lines(block)[row][0])


def _object(line: bytes, block: Block, at: int) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(line), dict):
            json.dumps(value, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
            return dict(_leaves(value, ""))
        cause = "it is another kind of value"
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", str(error))
    raise InputError(
        f"{block.place(at)}: is not a whole JSON object ({cause}); the file is truncated, or is "
        "not JSON Lines, with an object on each line"
    )


def _leaves(value: dict[str, Any], above: str) -> Iterator[tuple[str, Any]]:
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from _leaves(inner, f"{above}{key}.")
        else:
            yield above + key, inner


def _column(values: list[Any]) -> pa.Array:
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) <= 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return _as_text(values)


def _as_text(values: list[Any]) -> pa.Array:
    cells = [cell if isinstance(cell, str | None) else json.dumps(cell) for cell in values]
    return pa.array(cells, pa.string())
