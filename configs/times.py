"""Moments and ages as people write them. A time without a zone is in UTC."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# A number below each limit counts in that many microseconds. No two units meet between the years
# 1974 and 5000.
EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3))
COMPACT_DATES = (19000101, 21991231)
# The formats that count time: microseconds a unit, and the count at the start of 1970.
COUNTED_FORMATS = {
    "seconds": (1e6, 0),
    "milliseconds": (1e3, 0),
    "microseconds": (1.0, 0),
    "nanoseconds": (1e-3, 0),
    "days": (864e8, 0),
    "excel": (864e8, 25569),
}

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "min": 60, "s": 1}
_AGE = re.compile(rf"\s*([0-9]{{1,9}}(?:\.[0-9]+)?)\s*({'|'.join(_UNITS)})\s*")


@dataclass(frozen=True)
class Window:
    """From `since` up to, and not including, `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.since or self.until)

    def __str__(self) -> str:
        ends = {"from": self.since, "until": self.until}
        return " ".join(f"{word} {show_moment(end)}" for word, end in ends.items() if end)

    def meets(self, first: datetime, last: datetime) -> bool:
        """Whether it holds any moment from `first` to `last`, both included."""
        return not ((self.since and last < self.since) or (self.until and first >= self.until))


def age(text: str) -> timedelta:
    if not (match := _AGE.fullmatch(text)):
        raise ValueError(f"cannot read {text!r} as an age such as 90min, 36h, 30d or 2w")
    try:
        return timedelta(seconds=float(match[1]) * _UNITS[match[2]])
    except OverflowError:
        raise ValueError(f"{text!r} is too long an age") from None


def moment(text: str, now: datetime, format: str | None = None) -> datetime:
    """An ISO date or time, a Unix time, `now`, `today`, or an age that counts back from now.

    With a `format` that counts, such as days, a bare number counts in the same way.
    """
    text = text.strip()
    try:
        if text in ("now", "today"):
            return now if text == "now" else now.replace(hour=0, minute=0, second=0, microsecond=0)
        if _AGE.fullmatch(text):
            return now - age(text)
        if re.fullmatch(r"[0-9]{1,19}", text) and not _is_compact_date(int(text)):
            if format in COUNTED_FORMATS:
                unit, zero = COUNTED_FORMATS[format]
                return from_microseconds(round((int(text) - zero) * unit))
            unit = next(unit for limit, unit in EPOCH_UNITS if int(text) < limit)
            return from_microseconds(round(int(text) * unit))
        written = datetime.fromisoformat(text)
        return written.astimezone(UTC) if written.tzinfo else written.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"cannot read {text!r} as a time such as 2026-03-01, 2026-03-01T06:00+01:00 or today, "
            "or as an age such as 90min, 36h, 30d or 2w"
        ) from None


def time_format(text: str) -> str:
    """A checked --time-format, with the shorthands that Python's strptime lacks spelt out."""
    if text.lower() in COUNTED_FORMATS:
        return text.lower()
    shorthands = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M"}
    pattern = re.sub(r"%-?(.)", lambda code: shorthands.get(f"%{code[1]}", f"%{code[1]}"), text)
    if ("%p" in pattern) != ("%I" in pattern):
        # strptime would take every afternoon for a morning.
        raise ValueError(f"the time format {text!r} needs both %I and %p for the 12-hour clock")
    example = datetime(2026, 3, 14, tzinfo=UTC)
    try:
        if datetime.strptime(example.strftime(pattern), pattern).year == example.year:
            return pattern
    except (ValueError, re.error):
        pass
    raise ValueError(
        f"the time format {text!r} is none of {', '.join(COUNTED_FORMATS)}, and no strptime "
        "pattern with a year, such as %d/%m/%Y"
    )


def from_microseconds(count: int) -> datetime:
    return EPOCH + count * MICROSECOND


def to_microseconds(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND


def show_moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def show_age(length: timedelta) -> str:
    seconds = length.total_seconds()
    for unit, name in (("d", "days"), ("h", "hours"), ("min", "minutes")):
        if seconds >= 2 * _UNITS[unit]:
            return f"{seconds / _UNITS[unit]:,.1f} {name}"
    return f"{seconds:.0f} seconds"


def _is_compact_date(number: int) -> bool:
    return COMPACT_DATES[0] <= number <= COMPACT_DATES[1]
