"""The interface between a table format and the rest of the readers.

A source hands over its cells as they are, in Arrow batches. Choosing columns, and reading nulls,
ids, numbers and times, happens afterwards and in the same way for every source.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.configs.load import Format
from graphmill.configs.times import Window
from graphmill.storage.readers.buffers import string_array, to_arrow, whole
from graphmill.storage.readers.values import Mark, Place, is_string

R = TypeVar("R")

Role = Literal["edges", "nodes"]
BATCH_ROWS = 1 << 19
SAMPLE_ROWS = 300


@dataclass(frozen=True)
class Batch:
    """Some rows. `columns` is keyed by position in the source's schema."""

    columns: dict[int, pa.Array]
    place: Place

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def without(self, rows: NDArray[np.bool_]) -> "Batch":
        if not rows.any():
            return self
        kept, place = np.flatnonzero(~rows), self.place
        columns = {at: column.take(to_arrow(kept)) for at, column in self.columns.items()}
        return Batch(columns, lambda row: place(int(kept[row])))


class Fragment(ABC):
    """A run of rows that can be read by itself, any number of times, and sent to a worker."""

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        """These columns, in row order. Damaged or truncated input raises InputError."""

    def map(
        self, convert: Callable[[Batch], R], columns: Sequence[int], threads: int
    ) -> Iterator[R]:
        """`convert` of each batch, in order. A format that can use threads overrides this."""
        return map(convert, self.batches(columns))


@dataclass(frozen=True)
class TableSource:
    """A table that has been opened and not yet read.

    `name` is what messages call it, and `memory` estimates the bytes needed to load it in one
    process. With `is_text`, string columns may hold numbers as people write them. Without
    `has_header`, the column names are made up and position decides. The last columns may be
    `constants` that Hive folders give.
    """

    name: str
    format: Format
    schema: pa.Schema
    fragments: Sequence[Fragment]
    memory: int
    is_text: bool = False
    has_header: bool = True
    warnings: list[str] = field(default_factory=list)
    constants: dict[int, str] = field(default_factory=dict, kw_only=True)

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def own_width(self) -> int:
        return len(self.schema) - len(self.constants)

    @property
    def node_memory(self) -> int:
        """As `memory`, if it is a node table, whose features are copied more often than edges."""
        return 2 * self.memory

    @property
    def header_place(self) -> str:
        return self.name

    @property
    def default_mark(self) -> Mark:
        """The decimal mark to assume where the values show none."""
        return "likely point"

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        for fragment in self.fragments:
            yield from fragment.batches(columns)

    def sample(self, column: int) -> pa.Array:
        """The first values of a column."""
        if column in self.constants:
            return string_array([self.constants[column]])
        found = (cells for batch in self.batches([column]) if len(cells := batch.columns[column]))
        return next(found, pa.nulls(0, self.schema.types[column]))[:SAMPLE_ROWS]

    def holds_measures(self, column: int) -> bool:
        """Whether a column is of amounts, flags or times, which are no ids."""
        tests = pa.types.is_floating, pa.types.is_temporal, pa.types.is_boolean
        kind = self.schema.types[column]
        if pa.types.is_decimal(kind) and kind.scale == 0:
            # Snowflake's integers are decimals, so they are ids unless other columns can be.
            others = (k for k in self.schema.types if pa.types.is_integer(k) or is_string(k))
            return sum(1 for _ in others) >= 2
        return any(test(kind) for test in tests) or bool(pa.types.is_decimal(kind))

    def within(self, column: int, window: Window) -> Self:
        """The table, perhaps without fragments whose times all lie outside the window."""
        return self


def row_place(name: str, first: int = 0) -> Place:
    return lambda row: f"{name}, row {first + row + 1}"


def numbered_batches(
    name: str, batches: Iterable[pa.RecordBatch | pa.Table], columns: Sequence[int], first: int = 0
) -> Iterator[Batch]:
    """Batches that hold just `columns`, in that order, with rows numbered from `first`."""
    for batch in batches:
        cells = {at: whole(column) for at, column in zip(columns, batch.columns, strict=True)}
        yield Batch(cells, row_place(name, first))
        first += batch.num_rows


@dataclass(frozen=True)
class MemoryFragment(Fragment):
    """`first` is the number of rows above the table, such as a sheet's header."""

    name: str
    table: pa.Table
    first: int = 0

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        batches = self.table.select(list(columns)).to_batches(BATCH_ROWS)
        return numbered_batches(self.name, batches, columns, self.first)
