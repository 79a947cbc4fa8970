"""Cells to times, and the rows of a file that lie in the window."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.times import (
    COMPACT_DATES,
    EPOCH_UNITS,
    Window,
    from_microseconds,
    to_microseconds,
)
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.partitions import hive_keys, partition_of
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.values import Place, matches, plain_integers, show

Microseconds = NDArray[np.int64]
"""Since 1970, in UTC."""

# The years 1 to 9999, which Python's dates can hold.
_EARLIEST, _LATEST = -62135596800 * 10**6, 253402300800 * 10**6 - 1
_FORMS = "write times as in 2026-03-01 or 2026-03-01T06:00:00+01:00, or as Unix time"
_NUMBER = r"-?[0-9]+(\.[0-9]*)?([eE]\+?[0-9]+)?"


@dataclass(frozen=True)
class Span:
    """The oldest and the newest of some times. An empty span is false."""

    oldest: int = _LATEST
    newest: int = _EARLIEST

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
    span: Span
    place: Place

    def take(self, column: pa.Array) -> pa.Array:
        return column if self.rows is None else column.take(to_arrow(self.rows))


@dataclass(frozen=True)
class TimeFilter:
    """The time is in the file's `column`, or else is the one `constant` that its folder gives."""

    window: Window
    column: int | None = None
    constant: int | None = None

    @classmethod
    def of(
        cls, path: str, titles: Sequence[str], settings: LoadSettings, place: str
    ) -> "TimeFilter":
        if settings.time is None:
            return cls(Window())
        in_path = settings.time.casefold() in hive_keys(path)
        if not in_path or names.find(titles, settings.time, place) is not None:
            return cls(settings.window, names.choose(titles, settings.time, "--time", place))
        partition = partition_of(path, settings.model_copy(update={"partition_key": settings.time}))
        if partition is None:
            raise InputError(f"{path}: its folder's {settings.time!r} is no date like 2026-03-01")
        return cls(settings.window, constant=to_microseconds(partition.first))

    def apply(self, column: pa.Array | None, rows: int, place: Place) -> FilteredRows:
        if column is not None:
            stamps = times(column, place)
        elif self.constant is not None:
            stamps = np.full(rows, self.constant)
        else:
            return FilteredRows(None, Span(), place)
        inside = np.ones(rows, np.bool_)
        if self.window.since:
            inside &= stamps >= to_microseconds(self.window.since)
        if self.window.until:
            inside &= stamps < to_microseconds(self.window.until)
        if inside.all():
            return FilteredRows(None, Span.of(stamps), place)
        kept = np.flatnonzero(inside)
        return FilteredRows(kept, Span.of(stamps[kept]), lambda row: place(int(kept[row])))


def rows_within(stamps: Microseconds, window: Window) -> NDArray[np.intp] | None:
    """The rows in the window, or None for all of them."""
    inside = np.ones(len(stamps), np.bool_)
    if window.since:
        inside &= stamps >= to_microseconds(window.since)
    if window.until:
        inside &= stamps < to_microseconds(window.until)
    return None if inside.all() else np.flatnonzero(inside)


def times(column: pa.Array, place: Place) -> Microseconds:
    """Timestamps, dates, ISO 8601 text, Unix times in any unit, or dates such as 20260301."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if column.null_count:
        raise InputError(f"{place(first_true(to_numpy(column.is_null())) or 0)}: the time is empty")
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        stamps = _to_microseconds(column, getattr(kind, "tz", None))
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        stamps = _from_numbers(to_numpy(column), place)
    elif kind in (pa.string(), pa.large_string(), pa.string_view()):
        stamps = _from_text(column.cast(pa.string()), place)
    else:
        raise InputError(f"{place(0)}: the time has type {kind}; {_FORMS}")
    if (row := first_true((stamps < _EARLIEST) | (stamps > _LATEST))) is not None:
        raise InputError(f"{place(row)}: the time is outside the years 1 to 9999")
    return stamps


def _to_microseconds(column: pa.Array, zone: str | None) -> Microseconds:
    return to_numpy(column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()))


def _from_numbers(values: NDArray[Any], place: Place) -> Microseconds:
    sizes = np.abs(values, dtype=np.float64)
    if (row := first_true(~(sizes < EPOCH_UNITS[-1][0]))) is not None:
        raise InputError(f"{place(row)}: the time {values[row]} is no Unix time")
    if values.dtype.kind != "f" and values.dtype.itemsize < 8:
        values = values.astype(np.int64)
    stamps = np.empty(len(values), np.int64)
    for limit, unit in reversed(EPOCH_UNITS):
        these = sizes < limit
        stamps[these] = values[these] * int(unit) if unit >= 1 else values[these] // round(1 / unit)
    compact = np.flatnonzero((values >= COMPACT_DATES[0]) & (values <= COMPACT_DATES[1]))
    if len(compact):
        digits = to_arrow(values[compact].astype(np.int64)).cast(pa.string())
        dashed = pc.replace_substring_regex(digits, "^(....)(..)", r"\1-\2-")
        stamps[compact] = _from_iso(dashed, digits, None, lambda row: place(int(compact[row])))
    return stamps


def _from_text(text: pa.Array, place: Place) -> Microseconds:
    if (integers := plain_integers(text)) is not None:
        return _from_numbers(to_numpy(integers), place)
    for zone in (None, "UTC"):
        try:
            return _to_microseconds(text.cast(pa.timestamp("us", zone)), zone)
        except pa.ArrowInvalid:
            continue
    if matches(text, _NUMBER).all():
        return _from_numbers(to_numpy(text.cast(pa.float64())), place)
    tidy = text
    for pattern, replacement in (
        (r"^(\d{4})/(\d\d)/", r"\1-\2-"),
        (r"(\.\d{6})\d+", r"\1"),
        (r" ?(UTC|GMT)$", "Z"),
        (r" ([+-]\d\d(:?\d\d)?)$", r"\1"),
        (r"^(\d{4}-\d\d-\d\d)$", r"\1T00"),
        (r"([T ][0-9:.]+)$", r"\1Z"),
    ):
        tidy = pc.replace_substring_regex(tidy, pattern, replacement)
    return _from_iso(tidy, text, "UTC", place)


def _from_iso(tidy: pa.Array, written: pa.Array, zone: str | None, place: Place) -> Microseconds:
    def parsed(text: pa.Array) -> pa.Array | None:
        try:
            return text.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            return None

    if (whole := parsed(tidy)) is not None:
        return _to_microseconds(whole, zone)
    # Arrow does not say which row it refused.
    low, high = 0, len(tidy)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if parsed(tidy[low:middle]) is None else (middle, high)
    cause = f"{show(written[low])} cannot be read; {_FORMS}" if written[low].as_py() else "is empty"
    raise InputError(f"{place(low)}: the time {cause}")
