"""A stage's output: a draft while it is written, then published under a manifest.

A table is `NAME.parquet`, or a folder `NAME/` of Parquet parts that are read in name order.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from graphmill.storage.files import Location, digest
from graphmill.storage.parquet import ParquetTable
from graphmill.storage.parquet import open_parquet as open_parquet
from graphmill.storage.parquet import read_parquet as read_parquet

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

# Stands for the output's folder in a stored metric, so that a store can be moved.
_OUTPUT_FOLDER = "{output}/"
# The folder of a draft that is left out when it is published.
SCRATCH = ".scratch"


@dataclass(frozen=True)
class Draft:
    """One attempt's own folder. Workers may write to it too; nobody reads it until published."""

    folder: Location

    def file(self, table: str, part: int | None = None) -> Location:
        name = table if part is None else f"{table}/part-{part:06d}"
        return self.folder / f"{name}.parquet"

    def write(self, name: str, table: pa.Table, part: int | None = None, **options: Any) -> None:
        """Write a table, or one part of it. `options` are ParquetWriter's, or `row_group_size`."""
        rows = options.pop("row_group_size", None)
        with self.writer(name, table.schema, part, **options) as writer:
            writer.write_table(table, rows)

    @contextmanager
    def writer(
        self, name: str, schema: pa.Schema, part: int | None = None, **options: Any
    ) -> Iterator[pq.ParquetWriter]:
        """Write a table, or one part of it, a batch at a time."""
        import pyarrow.parquet as pq

        file = self.file(name, part)
        with file.open("wb") as sink, pq.ParquetWriter(sink, schema, **options) as writer:
            yield writer

    def table(self, name: str) -> ParquetTable:
        """What has been written of a table, to read back some rows at a time."""
        folder = self.folder / name
        return ParquetTable(
            tuple(folder / part for part in folder.children()) or (self.file(name),)
        )

    def attach(self, name: str, content: bytes) -> str:
        """Add a file that is no table, and give its `reference`."""
        with (self.folder / name).open("wb") as file:
            file.write(content)
        return self.reference(name)

    def reference(self, name: str) -> str:
        """What to give as a metric, so that it reads back as the path of this file of the draft."""
        return _OUTPUT_FOLDER + name


@dataclass(frozen=True)
class Checkpoints:
    """Finished pieces of a long stage. They outlive a killed attempt, and go once it publishes."""

    folder: Location

    def put(self, name: str, content: bytes) -> None:
        """Keep a piece, whole or not at all."""
        (self.folder / name).replace(_sha256(content) + content)

    def get(self, name: str) -> bytes | None:
        """The piece, or None if it is missing or damaged."""
        with suppress(FileNotFoundError):
            stored = (self.folder / name).read()
            if stored[:32] == _sha256(content := stored[32:]):
                return content
        return None

    def names(self) -> list[str]:
        return self.folder.children()

    def remove(self, name: str) -> None:
        (self.folder / name).remove()


def _sha256(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@dataclass(frozen=True)
class Output:
    """A published output. Its files never change, so `folder` is a sound key for a cache."""

    folder: Location
    manifest: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.folder)

    @property
    def stage(self) -> str:
        return str(self.manifest["stage"])

    @property
    def key(self) -> str:
        return str(self.manifest["key"])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        def placed(value: Any) -> Any:
            is_file = isinstance(value, str) and value.startswith(_OUTPUT_FOLDER)
            return (self.folder / value.removeprefix(_OUTPUT_FOLDER)).url if is_file else value

        return {name: placed(value) for name, value in self.manifest["metrics"].items()}

    @cached_property
    def tables(self) -> dict[str, Location]:
        """Each table's file or folder."""
        names = (name.split("/")[0] for name in self.manifest["files"] if name.endswith(".parquet"))
        return {name.removesuffix(".parquet"): self.folder / name for name in names}

    def parts(self, table: str) -> list[Location]:
        """A table's files, in order."""
        if table not in self.tables:
            raise KeyError(f"{self.stage} has no table {table!r}; it has {', '.join(self.tables)}")
        return [self.folder / name for name in self._files_of(table)]

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        import pyarrow as pa

        return pa.concat_tables([read_parquet(part, columns) for part in self.parts(table)])

    def table(self, name: str) -> ParquetTable:
        """A table, to read some rows at a time."""
        return _published_table(tuple(self.parts(name)))

    def checksum(self, name: str) -> str | None:
        """The checksum of a table or an attached file, or None if there is none of that name."""
        sums = [self.manifest["files"][file]["sha256"] for file in self._files_of(name)]
        return digest(sums) if sums else None

    def _files_of(self, name: str) -> list[str]:
        return [
            file
            for file in self.manifest["files"]
            if file in (name, f"{name}.parquet") or file.startswith(f"{name}/")
        ]


# A worker gets a new `Output` with each piece of work, and would read the footers again.
@lru_cache(maxsize=32)
def _published_table(files: tuple[Location, ...]) -> ParquetTable:
    return ParquetTable(files)
