"""The time that a file's Hive folders give it, as in `date=2026-03-01/hour=06/`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from graphmill.configs.load import LoadSettings
from graphmill.configs.times import MICROSECOND

_DATE_KEYS = ("date", "dt", "ds", "day")
_WRITTEN = re.compile(
    r"(\d{4})(?:[-/]?(\d\d)(?:[-/]?(\d\d)(?:[-T ](\d\d)|[T ]00:00:00(?:\.0+)?Z?)?)?)?", re.ASCII
)


@dataclass(frozen=True)
class Partition:
    """A year, month, day or hour of UTC, from its first moment to its last."""

    first: datetime
    last: datetime


def hive_keys(path: str) -> dict[str, str]:
    """The `key=value` folders above a file. Of two with one key, the inner one counts."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {unquote(key).casefold(): unquote(value) for key, equals, value in pairs if equals}


def partition_of(path: str, settings: LoadSettings) -> Partition | None:
    """None unless the folders name a time, under a key that stands for the edges' own."""
    keys, chosen = hive_keys(path), (settings.partition_key or "").casefold()
    if settings.time is None or chosen == "none":
        return None
    for key in [chosen] if chosen else [settings.time.casefold(), *_DATE_KEYS, "year"]:
        if written := _WRITTEN.fullmatch(keys.get(key, "")):
            fields = [int(field) for field in written.groups() if field]
            for finer in ("month", "day", "hour")[len(fields) - 1 :]:
                if not re.fullmatch(r"[0-9]{1,2}", keys.get(finer, "")):
                    break
                fields.append(int(keys[finer]))
            if partition := _span(fields):
                return partition
    return None


def may_hold_edges(path: str, settings: LoadSettings) -> bool:
    """False for a file whose partition lies wholly outside the window."""
    partition = partition_of(path, settings)
    return partition is None or settings.window.meets(partition.first, partition.last)


def _span(fields: list[int]) -> Partition | None:
    year, month, day, hour = [*fields, *(1, 1, 1, 0)[len(fields) :]]
    try:
        first = datetime(year, month, day, hour, tzinfo=UTC)
        if len(fields) > 2:
            after = first + (timedelta(days=1) if len(fields) == 3 else timedelta(hours=1))
        else:
            years, months = divmod(month - 1 + (12 if len(fields) == 1 else 1), 12)
            after = datetime(year + years, months + 1, 1, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return Partition(first, after - MICROSECOND)
