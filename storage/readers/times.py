"""The times of a table's rows, and the rows that lie in the window."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.times import Window, from_microseconds, to_microseconds
from graphmill.storage.readers.buffers import to_arrow
from graphmill.storage.readers.partitions import hive_keys, partition_of
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.readers.time_formats import EARLIEST, LATEST, infer_format, times
from graphmill.storage.readers.time_formats import Microseconds as Microseconds
from graphmill.storage.readers.values import Place


@dataclass(frozen=True)
class Span:
    """The oldest and the newest of some times. An empty span is false."""

    oldest: int = LATEST
    newest: int = EARLIEST

    @classmethod
    def of(cls, times: Microseconds) -> "Span":
        return cls(int(times.min()), int(times.max())) if len(times) else cls()

    def __bool__(self) -> bool:
        return self.oldest <= self.newest

    def __or__(self, other: "Span") -> "Span":
        return Span(min(self.oldest, other.oldest), max(self.newest, other.newest))

    @property
    def moments(self) -> tuple[datetime, datetime]:
        return from_microseconds(self.oldest), from_microseconds(self.newest)


@dataclass(frozen=True)
class FilteredRows:
    """The rows in the window, or None for all of them, and the times of those."""

    rows: NDArray[np.intp] | None
    time: Microseconds | None
    place: Place

    @property
    def span(self) -> Span:
        return Span() if self.time is None else Span.of(self.time)

    def take(self, column: pa.Array) -> pa.Array:
        return column if self.rows is None else column.take(to_arrow(self.rows))


@dataclass(frozen=True)
class TimeFilter:
    """The time is in the table's `column`, or else is the one `constant` that its folder gives."""

    window: Window
    column: int | None = None
    constant: int | None = None
    format: str | None = None

    @classmethod
    def of(cls, table: TableSource, settings: LoadSettings, earlier: str | None) -> "TimeFilter":
        """`earlier` is the column's name in an earlier file. It counts for more than its number."""
        if settings.time is None:
            return cls(Window())
        path, place = table.name, table.header_place
        in_path = settings.time.casefold() in hive_keys(path)
        if not in_path or names.find(table.names, settings.time, place) is not None:
            at = names.find(table.names, earlier, place) if earlier and table.has_header else None
            if at is None:
                at = names.choose(table.names, settings.time, "--time", place)
            format = settings.time_format
            if format is None and not pa.types.is_temporal(table.schema.types[at]):
                columns = ((batch.columns[at], batch.place) for batch in table.batches([at]))
                format = infer_format(table.sample(at), columns)
            return cls(settings.window, at, format=format)
        partition = partition_of(path, settings.model_copy(update={"partition_key": settings.time}))
        if partition is None:
            raise InputError(f"{path}: its folder's {settings.time!r} is no date like 2026-03-01")
        return cls(settings.window, constant=to_microseconds(partition.first))

    def apply(self, column: pa.Array | None, rows: int, place: Place) -> FilteredRows:
        if column is not None:
            stamps = times(column, place, self.format)
        elif self.constant is not None:
            stamps = np.full(rows, self.constant)
        else:
            return FilteredRows(None, None, place)
        if (kept := rows_within(stamps, self.window)) is None:
            return FilteredRows(None, stamps, place)
        return FilteredRows(kept, stamps[kept], lambda row: place(int(kept[row])))


def rows_within(stamps: Microseconds, window: Window) -> NDArray[np.intp] | None:
    """The rows in the window, or None for all of them."""
    inside = np.ones(len(stamps), np.bool_)
    if window.since:
        inside &= stamps >= to_microseconds(window.since)
    if window.until:
        inside &= stamps < to_microseconds(window.until)
    return None if inside.all() else np.flatnonzero(inside)
