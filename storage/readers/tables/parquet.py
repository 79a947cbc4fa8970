"""Parquet as a table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.configs.errors import InputError
from graphmill.configs.times import Window, from_microseconds
from graphmill.storage.faults import is_decoding_error
from graphmill.storage.parquet import STREAMED
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.tables.source import (
    BATCH_ROWS,
    SAMPLE_ROWS,
    Batch,
    Fragment,
    TableSource,
    numbered_batches,
)

PIECE_ROWS = 1 << 22
_BATCH_BYTES = 16 << 20
# Arrow reads all the row groups that it is asked for at once, unless it is told to stream them.
_MOST_READ_AT_ONCE = 64 << 20
# A node table that is read whole has its cells as batches, joined, and as a matrix with a mask.
_NODE_COPIES = 4
_NODE_ROW_BYTES = 100
_VALUE_BYTES = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "BYTE_ARRAY": 8}
_TICKS = {"milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


@contextmanager
def open_parquet(source: InputFile, **options: Any) -> Iterator[pq.ParquetFile]:
    if source.codec:
        raise InputError(f"{source.name}: unpack it first; Parquet has compression of its own")
    with source.open() as file:
        try:
            # As nanoseconds, Spark's INT96 times overflow after the year 2262.
            yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            from_the_source = isinstance(error, OSError) and not is_decoding_error(error)
            if from_the_source or isinstance(error, MemoryError):
                raise
            raise InputError(
                f"{source.name}: truncated, damaged or not Parquet ({error})"
            ) from error


@dataclass(frozen=True)
class RowGroups(Fragment):
    """Some row groups that follow each other. `size` is about their bytes once decoded."""

    source: InputFile
    schema: pa.Schema
    has_int96: bool
    groups: range
    first_row: int
    rows: int
    size: int

    def batches(self, columns: Sequence[int], rows: int = BATCH_ROWS) -> Iterator[Batch]:
        return numbered_batches(
            self.source.name, self._read(columns, rows), columns, self.first_row
        )

    def _read(self, columns: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        titles = self.schema.names
        # Parquet selects by name, so a file with a repeated name is read whole.
        wanted = [titles[at] for at in columns] if len(set(titles)) == len(titles) else None
        # A node table's rows may be very wide. Nearly all of that is in any list column.
        has_lists = any(pa.types.is_nested(self.schema.types[at]) for at in columns)
        size = self.size if has_lists else self.size * len(columns) // len(titles)
        rows = min(rows, max(1, _BATCH_BYTES * self.rows // max(1, size)))
        options = STREAMED if self.size > _MOST_READ_AT_ONCE else {}
        with open_parquet(self.source, **options) as file:
            for batch in file.iter_batches(rows, list(self.groups), wanted):
                batch.validate(full=True)
                yield batch.select(wanted or list(columns))


@dataclass(frozen=True, kw_only=True)
class ParquetTable(TableSource):
    source: InputFile
    metadata: pq.FileMetaData

    @property
    def node_memory(self) -> int:
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return sum(_NODE_ROW_BYTES * g.num_rows + _NODE_COPIES * _decoded_bytes(g) for g in groups)

    def sample(self, column: int) -> pa.Array:
        if column in self.constants:
            return super().sample(column)
        everything = self._fragment(range(self.metadata.num_row_groups), 0)
        found = (batch.columns[column] for batch in everything.batches([column], SAMPLE_ROWS))
        return next(found, pa.nulls(0, self.schema.types[column]))

    def within(self, column: int, window: Window) -> Self:
        if self.constants:
            return self
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        name = self.names[column]
        return self.of_groups([at for at, g in enumerate(groups) if _may_overlap(g, name, window)])

    def of_groups(self, needed: Sequence[int]) -> Self:
        groups = [self.metadata.row_group(at) for at in range(self.metadata.num_row_groups)]
        starts = [0, *accumulate(group.num_rows for group in groups)]
        return replace(
            self,
            fragments=[self._fragment(run, starts[run.start]) for run in _runs(needed, starts)],
            memory=sum(56 * groups[at].num_rows + 2 * groups[at].total_byte_size for at in needed),
        )

    def _fragment(self, groups: range, first_row: int) -> RowGroups:
        leaves = map(self.metadata.schema.column, range(self.metadata.num_columns))
        has_int96 = any(leaf.physical_type == "INT96" for leaf in leaves)
        own = [self.metadata.row_group(at) for at in groups]
        rows, size = sum(group.num_rows for group in own), sum(map(_decoded_bytes, own))
        return RowGroups(self.source, self.schema, has_int96, groups, first_row, rows, size)


def parquet_table(source: InputFile) -> TableSource:
    with open_parquet(source) as file:
        schema, metadata = file.schema_arrow, file.metadata
    table = ParquetTable(source.name, "parquet", schema, [], 0, source=source, metadata=metadata)
    return table.of_groups(range(metadata.num_row_groups))


def _decoded_bytes(group: pq.RowGroupMetaData) -> int:
    """A dictionary can make a column far smaller in the file than it is in memory."""
    return sum(
        max(
            chunk.total_uncompressed_size,
            chunk.num_values * _VALUE_BYTES.get(chunk.physical_type, 1),
        )
        for chunk in map(group.column, range(group.num_columns))
    )


def _may_overlap(group: pq.RowGroupMetaData, column: str, window: Window) -> bool:
    """False if the group's statistics put all of its timestamps outside the window."""
    chunks = map(group.column, range(group.num_columns))
    known = next((c.statistics for c in chunks if c.path_in_schema == column), None)
    if known is None or not known.has_min_max or known.logical_type.type != "TIMESTAMP":
        return True
    per_second = _TICKS[json.loads(known.logical_type.to_json())["timeUnit"]]
    first, last = (raw * 10**6 // per_second for raw in (known.min_raw, known.max_raw))
    try:
        return window.meets(from_microseconds(first), from_microseconds(last))
    except OverflowError:
        return True


def _runs(groups: Sequence[int], starts: list[int]) -> list[range]:
    """The groups as runs of neighbours, each of about a piece's rows."""
    runs: list[range] = []
    for at in groups:
        if runs and runs[-1].stop == at and starts[at] - starts[runs[-1].start] < PIECE_ROWS:
            runs[-1] = range(runs[-1].start, at + 1)
        else:
            runs.append(range(at, at + 1))
    return runs
