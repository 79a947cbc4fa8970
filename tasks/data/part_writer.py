"""Writing a part's files a slice at a time. The files do not depend on the slices' sizes."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graphmill.engines.gnn.approximations import ApproximationOptions
from graphmill.engines.gnn.parts import Floats, Indices, Matrix
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.data.part_files import FLOAT_OPTIONS, block_rows, list_column

_GROUP_ENTRIES = 1 << 18
_OPERATOR = {"row": pa.int32(), "column": pa.int32(), "weight": pa.float32()}
_SOURCES = {"row": pa.int32(), "index": pa.int32(), "weight": pa.float32(), "home": pa.int32()}


class PartSize(NamedTuple):
    owned: int
    extra: int
    entries: int


class PartWriter(ExitStack):
    """A `PartSink` for the store. Open the owned rows, the boundary or both, and then add rows."""

    def __init__(self, draft: Draft, part: int, width: int, options: ApproximationOptions) -> None:
        super().__init__()
        self._draft, self._part, self._width, self._options = draft, part, width, options
        self._tables: dict[str, _RowGroups] = {}
        self._next_row: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    @property
    def size(self) -> PartSize:
        tables = (self._tables.get(name) for name in ("rows", "extra", "operator"))
        return PartSize(*(table.rows if table else 0 for table in tables))

    def open_owned(self) -> None:
        self._open_rows("rows", "index")

    def open_boundary(self, owned: int) -> None:
        self._open_rows("extra", "row")
        for name, types in (("operator", _OPERATOR), ("sources", _SOURCES)):
            packed = {
                column: "DELTA_BINARY_PACKED" for column in ("row", "home") if column in types
            }
            self._open(name, types, _GROUP_ENTRIES, column_encoding=packed)
        # Under `refresh` there is no extra row, and the sources are the owned rows' cut arcs.
        first_source = 0 if self._options.approximation == "refresh" else owned
        self._next_row = {"extra": owned, "operator": 0, "sources": first_source}

    def add_owned(self, vertices: Indices, inputs: Floats) -> None:
        self._add_rows("rows", vertices, inputs)

    def add_extra(self, inputs: Floats) -> None:
        self._add_rows("extra", self._number("extra", len(inputs)), inputs)

    def add_operator(self, rows: Matrix) -> None:
        self._add_entries("operator", rows)

    def add_sources(self, rows: Matrix, owners: Indices) -> None:
        self._add_entries("sources", rows, owners)

    def _open_rows(self, name: str, key: str) -> None:
        # Parquet has no list of fixed size zero.
        inputs = {"inputs": pa.list_(pa.float32(), self._width)} if self._width else {}
        self._open(name, {key: pa.int32(), **inputs}, block_rows(self._width))

    def _open(self, name: str, types: Mapping[str, pa.DataType], size: int, **options: Any) -> None:
        schema = pa.schema(pa.field(column, kind, False) for column, kind in types.items())
        file = self._draft.writer(name, schema, self._part, **options, **FLOAT_OPTIONS)
        self._tables[name] = table = _RowGroups(self.enter_context(file), schema, size)
        self.callback(table.flush)

    def _number(self, name: str, count: int) -> Indices:
        self._next_row[name] += count
        return np.arange(self._next_row[name] - count, self._next_row[name], dtype=np.int32)

    def _add_rows(self, name: str, keys: Indices, inputs: Floats) -> None:
        self._tables[name].add([to_arrow(keys), *([list_column(inputs)] if self._width else [])])

    def _add_entries(self, name: str, rows: Matrix, *more: NDArray[Any]) -> None:
        numbers = np.repeat(self._number(name, rows.shape[0]), np.diff(rows.indptr))
        columns = numbers, np.asarray(rows.indices, np.int32), rows.data, *more
        self._tables[name].add([to_arrow(column) for column in columns])


class _RowGroups:
    """Gathers rows into row groups of one size."""

    def __init__(self, writer: pq.ParquetWriter, schema: pa.Schema, size: int) -> None:
        self._writer, self._schema, self._size = writer, schema, size
        self._waiting: list[pa.RecordBatch] = []
        self.rows = 0

    def add(self, columns: list[pa.Array]) -> None:
        batch = pa.RecordBatch.from_arrays(columns, schema=self._schema)
        while len(batch):
            taken = batch[: self._size - self.rows % self._size]
            self._waiting.append(taken)
            self.rows, batch = self.rows + len(taken), batch[len(taken) :]
            if not self.rows % self._size:
                self.flush()

    def flush(self) -> None:
        if self._waiting:
            table, self._waiting = pa.Table.from_batches(self._waiting).combine_chunks(), []
            self._writer.write_table(table, self._size)
