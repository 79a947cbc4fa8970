"""Vertices as the user knows them, and how a table of them is shown."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.configs.times import from_microseconds
from graphmill.tasks.runtime.findings import Cell, Table, printable


class Party(NamedTuple):
    """`side` is None unless the graph is bipartite."""

    id: str
    side: str | None

    @property
    def name(self) -> str:
        return f"{self.id} ({self.side})" if self.side else self.id


def parties(table: pa.Table) -> list[Party]:
    """Of a table with `id`, and perhaps `side`."""
    sides = table["side"].to_pylist() if "side" in table.column_names else [None] * len(table)
    return [Party(str(id), side) for id, side in zip(table["id"].to_pylist(), sides, strict=True)]


def shortened(text: str, width: int) -> str:
    """Ids often share a prefix, so a long one keeps both its ends. `width` is in cells."""
    text = printable(text).replace("\n", r"\n")
    cells = [1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text]
    if sum(cells) <= width:
        return text
    head, tail = (
        sum(total <= width // 2 for total in accumulate(each)) for each in (cells, cells[::-1])
    )
    return f"{text[:head]}…{text[-tail:]}"


def days(first: int | None, last: int | None) -> str | None:
    """From one time to another, both in microseconds, as days in UTC."""
    ends = [f"{from_microseconds(time):%Y-%m-%d}" for time in (first, last) if time is not None]
    if len(set(ends)) < 2:
        return ends[0] if ends else None
    # The year is said once, so that two tables fit side by side.
    return f"{ends[0]} to {ends[1].removeprefix(ends[0][:5])}"


def dates(table: pa.Table) -> list[Cell]:
    """Of a table with `first` and `last`."""
    return list(map(days, *(table[end].cast(pa.int64()).to_pylist() for end in ("first", "last"))))


def filled_table(
    title: str, columns: Mapping[str, Sequence[Cell]], note: str = "", **more: Any
) -> Table:
    """Columns that this graph has no values for are left out."""
    kept = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    rows = list(zip(*kept.values(), strict=True))
    return Table(title, list(kept), rows, note, units={"amount": "amount"}, **more)
