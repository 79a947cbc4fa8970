"""Cells to times, in the ways that times are written."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.configs.times import COMPACT_DATES, COUNTED_FORMATS, EPOCH_UNITS, to_microseconds
from graphmill.storage.readers.buffers import first_true, to_numpy
from graphmill.storage.readers.values import (
    Place,
    decoded,
    is_string,
    matches,
    plain_integers,
    show,
)

Microseconds = NDArray[np.int64]
"""Since 1970, in UTC."""

# The years 1 to 9999, which Python's dates can hold.
EARLIEST, LATEST = -62135596800 * 10**6, 253402300800 * 10**6 - 1
COMPACT_HOURS = "%Y%m%d%H"

_ADVICE = (
    "write times as in 2026-03-01 or 2026-03-01T06:00:00+01:00, or name their form with "
    "--time-format"
)
_HOUR = 3600 * 10**6
_NUMBER = r"-?[0-9]+(\.[0-9]*)?([eE]\+?[0-9]+)?"
_COMPACT = {8: "%Y%m%d", 10: COMPACT_HOURS, 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT_TIME = r"(19|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d)*)?"
_LOCAL_DATE = r"^(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4}|\d\d)\b"
# How each order of a local date becomes ISO's, and the pattern that names it.
_ORDERS = {
    "day-first": (r"\3-\2-\1", "%d/%m/%Y"),
    "month-first": (r"\3-\1-\2", "%m/%d/%Y"),
    "year-first": (r"\1-\2-\3", "%y/%m/%d"),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TO_ISO = (
    (r"^(\d{4}|\d\d)[/.-](\d\d?)[/.-](\d\d?)", r"\1-\2-\3"),
    # Years of two digits run from 1969 to 2068, as in strptime.
    (r"^(69|[7-9]\d)-", r"19\1-"),
    (r"^(\d\d)-", r"20\1-"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)(\D|$)", r"\1-0\2\3"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(.{10}),? +", r"\1T"),
    (r"T(\d)(\D)", r"T0\1\2"),
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
    (r"(?i)[ \x{202f}]?[AP]M\b", ""),
    (r" ?(UTC|GMT|Z)$", "Z"),
    (r" ([+-]\d\d(:?\d\d)?)$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d)$", r"\1T00"),
    (r"(T[0-9:.]+)$", r"\1Z"),
)


def infer_format(sample: pa.Array, columns: Iterable[tuple[pa.Array, Place]]) -> str | None:
    """The format of a file's times, or None if each value speaks for itself.

    `columns` are all of the times. They are read only until one order of day and month is left.
    """
    sample = decoded(sample).drop_null()
    if not len(sample) or not (is_string(sample.type) or _is_number(sample.type)):
        return None
    text = _as_digits(sample)
    for digits, pattern in _COMPACT.items():
        fits = matches(text, rf"\d{{{digits}}}") & matches(text, _COMPACT_TIME)
        if 2 * np.count_nonzero(fits) > len(text):
            return pattern
    if matches(text, r"\d{8}").all():
        days = to_numpy(text.cast(pa.int64()))
        if COMPACT_DATES[0] <= days.min() and days.max() <= COMPACT_DATES[1]:
            return _COMPACT[8]
    return _infer_order(columns) if matches(text, _LOCAL_DATE + ".*").any() else None


def _infer_order(columns: Iterable[tuple[pa.Array, Place]]) -> str:
    orders, example = list(_ORDERS), None
    for column, place in columns:
        text = _as_text(decoded(column))
        local = np.flatnonzero(matches(text.fill_null(""), _LOCAL_DATE + ".*"))
        dates = pc.replace_substring_regex(text.take(local), _LOCAL_DATE + ".*", r"\1/\2/\3")
        readings = {order: _parsed(_as_iso(dates.unique(), order)) for order in orders}
        possible = {order: read for order, read in readings.items() if read is not None}
        if len(possible) < 2:
            # If none is possible, reading in the likeliest order names the first bad row.
            days = (order for order in orders if _parsed(_as_iso(dates[:1], order)) is not None)
            return next(iter(possible), None) or next(days, orders[0])
        orders, (first, *others) = list(possible), possible.values()
        if example is None and (row := first_true((first != others).any(axis=0))) is not None:
            row = int(local[pc.index(dates, dates.unique()[row]).as_py()])
            example = place(row), text[row].as_py()
    if example is None:
        return orders[0]
    flags = " or ".join(f"--time-format '{_pattern_like(example[1], order)}'" for order in orders)
    raise InputError(
        f"{example[0]}: the time {show(example[1])} could be {' or '.join(orders)}, and no other "
        f"row of the file tells: say which with {flags}"
    )


def _pattern_like(example: str, order: str) -> str:
    """The strptime pattern that reads this value in that order."""
    date = re.match(_LOCAL_DATE, example)
    assert date is not None
    pattern = _ORDERS[order][1].replace("/", example[date.end(1) : date.start(2)])
    rest = example[date.end() :]
    hour = "%I" if re.search("(?i)[AP]M", rest) else "%H"
    clock = (r"\d\d?(?=:)", hour), (r":\d\d", ":%M"), (r":\d\d", ":%S"), (r"\.\d+", ".%f")
    for written, code in (*clock, ("(?i)[AP]M", "%p"), (r"[+-]\d\d:?\d\d", "%z")):
        rest = re.sub(written, code, rest, count=1)
    return (pattern if len(date[3]) == 4 else pattern.replace("%Y", "%y")) + rest


def times(column: pa.Array, place: Place, format: str | None = None) -> Microseconds:
    """`format` is --time-format or an inferred one. Timestamps and dates need none."""
    column = decoded(column)
    kind = column.type
    if column.null_count:
        raise InputError(f"{place(first_true(to_numpy(column.is_null())) or 0)}: the time is empty")
    if not len(column):
        return np.empty(0, np.int64)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        stamps = _microseconds(column)
    elif not (is_string(kind) or _is_number(kind)):
        raise InputError(f"{place(0)}: the time has type {kind}; {_ADVICE}")
    elif format and "%" in format:
        stamps = _from_pattern(column, format, place)
    elif (counts := _as_numbers(column)) is not None:
        stamps = _from_counts(counts, format, place)
    elif format in COUNTED_FORMATS:
        word = first_true(~matches(_as_text(column), _NUMBER)) or 0
        raise _unreadable(column, word, place, f"--time-format {format} needs a number")
    else:
        stamps = _from_text(_as_text(column), format, place)
    if (row := first_true((stamps < EARLIEST) | (stamps > LATEST))) is not None:
        raise InputError(f"{place(row)}: the time is outside the years 1 to 9999")
    return stamps


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        whole = to_numpy(column.cast(pa.float64()).fill_null(0))
        if (np.abs(whole) < 2**53).all() and (whole == np.floor(whole)).all():
            column = column.cast(pa.int64())
    return column.cast(pa.string())


def _as_digits(column: pa.Array) -> pa.Array:
    """pandas writes 20260301 as 20260301.0, if the column ever had a gap."""
    return pc.replace_substring_regex(_as_text(column), r"^(\d+)\.0+$", r"\1")


def _as_numbers(column: pa.Array) -> NDArray[Any] | None:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return to_numpy(column)
    text = column.cast(pa.string())
    if not matches(text[:1], _NUMBER).all():
        return None
    if (integers := plain_integers(text)) is not None:
        return to_numpy(integers)
    return to_numpy(text.cast(pa.float64())) if matches(text, _NUMBER).all() else None


def _microseconds(column: pa.Array) -> Microseconds:
    kind = pa.timestamp("us", getattr(column.type, "tz", None))
    return to_numpy(column.cast(kind, safe=False).cast(pa.int64()))


def _from_counts(values: NDArray[Any], format: str | None, place: Place) -> Microseconds:
    """Without a format, a number's size tells its unit."""
    if values.dtype.itemsize < 8:
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    sizes = np.abs(values, dtype=np.float64)
    if format in COUNTED_FORMATS:
        unit, zero = COUNTED_FORMATS[format]
        if (row := first_true(~(sizes * unit < 2 * LATEST))) is not None:
            raise InputError(f"{place(row)}: the time {values[row]} is too large for {format}")
        return _scaled(values, unit) - round(zero * unit)
    if (row := first_true(~(sizes < EPOCH_UNITS[-1][0]))) is not None:
        raise InputError(f"{place(row)}: the time {values[row]} is no Unix time")
    stamps = np.empty(len(values), np.int64)
    for limit, unit in reversed(EPOCH_UNITS):
        these = sizes < limit
        stamps[these] = _scaled(values[these], unit)
    return stamps


def _scaled(values: NDArray[Any], unit: float) -> Microseconds:
    if unit < 1:
        return np.asarray(values // round(1 / unit), np.int64)
    if values.dtype.kind != "f":
        return values.astype(np.int64) * int(unit)
    # A fraction of a day is exact to about a millisecond.
    step = 1000 if unit > 1e6 else 1
    return np.asarray(np.rint(values * (unit / step)).astype(np.int64) * step)


def _from_pattern(column: pa.Array, pattern: str, place: Place) -> Microseconds:
    coded = pc.dictionary_encode(column)
    text, codes = _as_text(coded.dictionary), to_numpy(coded.indices)
    if re.fullmatch(r"(%[YymdHMS])+", pattern):
        # An integer has lost its leading zero. Any other length would shift the fields.
        width = len(pattern) + 2 * pattern.count("Y")
        text = pc.replace_substring_regex(_as_digits(text), rf"^(\d{{{width - 1}}})$", r"0\1")
        if (at := first_true(~matches(text, rf"\d{{{width}}}"))) is not None:
            raise _unreadable(column, int((codes == at).argmax()), place, _unlike(pattern))
    stamps, doubtful = np.zeros(len(text), np.int64), np.ones(len(text), np.bool_)
    if not re.search("%[^YymdHIMSpbB]", pattern):
        stamps = _microseconds(pc.strptime(text, pattern, "us", error_is_null=True).fill_null(0))
        # Arrow's strptime takes 30 February for 2 March, and 26 for a year of four digits.
        days = stamps.astype("datetime64[us]").astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        overflow = np.isin(months.astype(np.int64) % 12, [2, 4, 6, 9, 11])
        overflow &= (days - months).astype(np.int64) < 3
        stamps, doubtful = stamps.copy(), overflow | (stamps <= 0)
    rows = np.flatnonzero(doubtful)
    for at, written in zip(rows.tolist(), text.take(rows).to_pylist(), strict=True):
        try:
            time = datetime.strptime(written, pattern)
            stamps[at] = to_microseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
        except ValueError:
            row = int((codes == at).argmax())
            raise _unreadable(column, row, place, _unlike(pattern)) from None
    return stamps.take(codes)


def _unlike(pattern: str) -> str:
    return f"it is no time of the form {pattern}, and --time-format names another"


def _from_text(text: pa.Array, order: str | None, place: Place) -> Microseconds:
    for zone in (None, "UTC"):
        # Arrow is slow to fail on a whole column, so one value is tried first.
        if _parsed(text[:1], zone) is not None and (stamps := _parsed(text, zone)) is not None:
            return stamps
    coded = pc.dictionary_encode(text)
    distinct, codes = coded.dictionary, to_numpy(coded.indices)
    iso = _as_iso(distinct, order)
    if (stamps := _parsed(iso)) is None:
        # Arrow does not say which row it refused.
        low, high = 0, len(iso)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if _parsed(iso[low:middle]) is None else (middle, high)
        advice = f"the file's other dates are {order}" if order else _ADVICE
        raise _unreadable(text, int((codes == low).argmax()), place, advice)
    midnight = r"(?i).*[T ]12(:[0-9:.,]+)?[ \x{202f}]?AM\b.*"
    afternoon = r"(?i).*[T ](0?[1-9]|1[01])(:[0-9:.,]+)?[ \x{202f}]?PM\b.*"
    halves = matches(distinct, afternoon).astype(np.int64) - matches(distinct, midnight)
    return np.asarray((stamps + 12 * _HOUR * halves)[codes])


def _as_iso(text: pa.Array, order: str | None) -> pa.Array:
    """ISO 8601 with a zone, but on the 12-hour clock if the text is."""
    rules = [(_LOCAL_DATE, _ORDERS[order][0] if order else "unreadable")]
    if matches(text, r"(?i)(\d\d?[ .-]+)?[a-z]{3}.*").any():
        for number, month in enumerate(_MONTHS, 1):
            name = rf"(?i:{month}[a-z]*)\.?"
            rules.append((rf"^(\d\d?)[ .-]+{name}[ ,-]+(\d{{4}}|\d\d)\b", rf"\2-{number}-\1"))
            rules.append((rf"^{name} (\d\d?),? (\d{{4}})\b", rf"\2-{number}-\1"))
    for pattern, replacement in (*rules, *_TO_ISO):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _parsed(iso: pa.Array, zone: str | None = "UTC") -> Microseconds | None:
    try:
        return _microseconds(iso.cast(pa.timestamp("us", zone)))
    except pa.ArrowInvalid:
        return None


def _unreadable(column: pa.Array, row: int, place: Place, advice: str) -> InputError:
    cause = f"{show(column[row])} cannot be read; {advice}" if str(column[row]) else "is empty"
    return InputError(f"{place(row)}: the time {cause}")
