"""One version of a Delta or Iceberg table: its live data files."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import Format
from graphmill.configs.times import Window
from graphmill.storage.faults import ReadInterrupted, is_transient
from graphmill.storage.files import Location
from graphmill.storage.readers.tables.source import (
    SAMPLE_ROWS,
    Batch,
    Fragment,
    TableSource,
    numbered_batches,
)


@dataclass(frozen=True)
class DataFile(Fragment):
    """`identity` changes whenever its live rows do. `bounds` holds the first and last value of
    each column of times, by position, where the table's statistics give them."""

    name: str
    location: Location
    size: int
    rows: int
    identity: str
    bounds: Mapping[int, tuple[datetime, datetime]]

    @property
    def memory(self) -> int:
        return 56 * self.rows + 4 * self.size

    @abstractmethod
    def live_rows(
        self, columns: Sequence[int], size: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """With `size`, only about that many rows are wanted."""

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        return numbered_batches(self.name, self.live_rows(columns), columns)


@dataclass(frozen=True, kw_only=True)
class Snapshot(TableSource):
    """`version` is Delta's version, or the id of Iceberg's snapshot. Older files come first."""

    fragments: Sequence[DataFile]
    version: int

    @classmethod
    def of(
        cls, name: str, format: Format, schema: pa.Schema, files: list[DataFile], version: int
    ) -> Self:
        if not files:
            raise InputError(f"{name}: the {format.title()} table is empty")
        memory = sum(file.memory for file in files)
        return cls(name, format, schema, fragments=files, memory=memory, version=version)

    def sample(self, column: int) -> pa.Array:
        if self.constants:
            return super().sample(column)
        batches = (b for file in self.fragments for b in file.live_rows([column], SAMPLE_ROWS))
        found = (batch.column(0) for batch in batches if batch.num_rows)
        return next(found, pa.nulls(0, self.schema.types[column]))

    def within(self, column: int, window: Window) -> Self:
        # With columns from Hive folders above the table, the fragments wrap the data files.
        if self.constants:
            return self
        files = [
            file
            for file in self.fragments
            if column not in file.bounds or window.meets(*file.bounds[column])
        ]
        return replace(self, fragments=files, memory=sum(file.memory for file in files))

    def one_file(self, file: DataFile) -> Self:
        return replace(self, name=file.name, fragments=[file], memory=file.memory)


@contextmanager
def table_errors(name: str, kind: str) -> Iterator[None]:
    """Both libraries raise errors of every class for a table that they cannot read."""
    try:
        yield
    except (InputError, ReadInterrupted, MemoryError):
        raise
    except Exception as error:
        # What follows is pydantic's dump of the input.
        said = " ".join(str(error).partition("[type=")[0].split())[:400] or type(error).__name__
        if isinstance(error, FileNotFoundError):
            said = f"a file is missing: {error.filename or said}"
        elif "://" in name and is_transient(error):
            raise ReadInterrupted(f"{name}: reading was interrupted ({said})") from error
        raise InputError(f"{name}: the {kind} table is damaged or unsupported: {said}") from error
