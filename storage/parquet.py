"""Reading some rows of a Parquet table, in memory that does not depend on the table's size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from graphmill.storage.files import Location

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from numpy.typing import ArrayLike

_BATCH_BYTES = 8 << 20
# Without a buffer, Arrow reads a row group's whole column at once.
STREAMED = {"buffer_size": 1 << 18, "pre_buffer": False}


def read_parquet(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with open_parquet(file) as parquet:
        return parquet.read(columns and list(columns))


@contextmanager
def open_parquet(file: Location, **options: Any) -> Iterator[pq.ParquetFile]:
    """For reading a row group at a time. Unlike `pq.read_table`, this does not import pandas."""
    import pyarrow.parquet as pq

    if file.is_local:
        with pq.ParquetFile(file.url, **options) as parquet:
            yield parquet
    else:
        # Arrow asks for the ranges that it needs, and reading ahead would fetch 50 MB for each.
        with file.filesystem.open(file.path, cache_type="none") as source:
            yield pq.ParquetFile(source, **options)


@dataclass(frozen=True)
class RowGroup:
    """`rows` count through the whole table. `bounds` holds the first column's least and greatest
    value, if the file records them."""

    file: Location
    number: int
    rows: range
    bounds: tuple[Any, Any] | None


@dataclass(frozen=True)
class ParquetTable:
    """Files that make one table end to end. Their footers are read once, and travel with it."""

    files: tuple[Location, ...]

    def __len__(self) -> int:
        return self.groups[-1].rows.stop if self.groups else 0

    @cached_property
    def schema(self) -> pa.Schema:
        with open_parquet(self.files[0]) as parquet:
            return parquet.schema_arrow

    @cached_property
    def groups(self) -> list[RowGroup]:
        """The row groups that are not empty, in order."""
        found, start = [], 0
        for file in self.files:
            with open_parquet(file) as parquet:
                footer = parquet.metadata
            for number in range(footer.num_row_groups):
                if (group := footer.row_group(number)).num_rows:
                    known = group.column(0).statistics
                    bounds = (known.min, known.max) if known and known.has_min_max else None
                    found.append(
                        RowGroup(file, number, range(start, start + group.num_rows), bounds)
                    )
                    start += group.num_rows
        return found

    def row_bytes(self, columns: Sequence[str] | None = None) -> int:
        """About what a row of these columns takes in memory, judging by the first rows."""
        with open_parquet(self.groups[0].file if self.groups else self.files[0], **STREAMED) as f:
            first = next(f.iter_batches(64, columns=_listed(columns), use_threads=False), None)
        return max(1, first.nbytes // len(first)) if first else 1

    def batches(
        self,
        rows: range | None = None,
        columns: Sequence[str] | None = None,
        size: int | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """These rows in order, at most `size` at a time. By default a batch takes a few MB.

        A row group is decoded from its start, so read long ranges rather than many short ones.
        """
        rows = range(len(self)) if rows is None else rows
        wanted = [g for g in self.groups if g.rows.start < rows.stop and rows.start < g.rows.stop]
        if not (rows and wanted):
            return
        size = size or self._batch_rows(columns)
        for file, of_file in groupby(wanted, lambda group: group.file):
            groups = list(of_file)
            at, numbers = groups[0].rows.start, [group.number for group in groups]
            with open_parquet(file, **STREAMED) as parquet:
                for batch in parquet.iter_batches(size, numbers, _listed(columns), False):
                    if at + len(batch) > rows.start:
                        yield batch[max(0, rows.start - at) : rows.stop - at]
                    at += len(batch)
                    if at >= rows.stop:
                        return

    def read(self, rows: range | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        return self._joined(list(self.batches(rows, columns)), columns)

    def slices(self, size: int, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All rows, exactly `size` at a time but for the last, to read several tables in step."""
        held, count = [], 0
        for batch in self.batches(None, columns, min(size, self._batch_rows(columns))):
            held.append(batch)
            if (count := count + len(batch)) >= size:
                count -= size
                rest = batch[len(batch) - count :]
                yield self._joined(held, columns)[:size]
                held = [rest]
        if count:
            yield self._joined(held, columns)

    def take(self, rows: ArrayLike, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of these numbers, in the order given. Only their row groups are read."""
        import numpy as np

        from graphmill.storage.readers.buffers import to_arrow

        wanted, places = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        size, taken = self._batch_rows(columns), []
        for group in self.groups:
            own = wanted[slice(*np.searchsorted(wanted, [group.rows.start, group.rows.stop]))]
            if len(own):
                at = int(own[0])
                for batch in self.batches(range(at, int(own[-1]) + 1), columns, size):
                    inside = own[slice(*np.searchsorted(own, [at, at + len(batch)]))]
                    taken.append(batch.take(to_arrow(inside - at)))
                    at += len(batch)
        return self._joined(taken, columns).take(to_arrow(places))

    def _batch_rows(self, columns: Sequence[str] | None) -> int:
        return max(1, _BATCH_BYTES // self.row_bytes(columns))

    def _joined(self, batches: list[pa.RecordBatch], columns: Sequence[str] | None) -> pa.Table:
        import pyarrow as pa

        if batches:
            return pa.Table.from_batches(batches)
        empty = pa.Table.from_batches([], self.schema)
        return empty if columns is None else empty.select(list(columns))


def _listed(columns: Sequence[str] | None) -> list[str] | None:
    return None if columns is None else list(columns)
