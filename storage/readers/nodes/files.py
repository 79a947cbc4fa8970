"""The cells of a node table, from one table or several, whose columns are matched by name."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import whole
from graphmill.storage.readers.formats.ogb import is_ogb, open_ogb_nodes
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.delimited import open_delimited, separate_header
from graphmill.storage.readers.tables.hive import folder_columns, with_folder_columns
from graphmill.storage.readers.tables.registry import open_table
from graphmill.storage.readers.tables.source import Batch, TableSource
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import Place, decoded, is_string


@dataclass(frozen=True)
class NodeCells:
    """All of the table's rows, or a piece of them. `first` is the first file that has rows."""

    first: TableSource
    table: pa.Table
    place: Place

    @classmethod
    def of(
        cls, first: TableSource, parts: Sequence[pa.Table], places: Sequence[Place]
    ) -> "NodeCells":
        starts = [0, *accumulate(part.num_rows for part in parts[: len(places) - 1])]

        def place(row: int) -> str:
            at = bisect_right(starts, row) - 1
            return places[at](row - starts[at])

        return cls(first, joined_tables(parts, first.name), place)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def name(self) -> str:
        return self.first.name

    @cached_property
    def titles(self) -> list[str]:
        return list(self.table.column_names)

    def rows(self, start: int, count: int) -> "NodeCells":
        return NodeCells(
            self.first, self.table.slice(start, count), lambda r: self.place(start + r)
        )

    def column(self, at: int) -> pa.Array:
        column = decoded(whole(self.table.column(at)))
        return column.cast(pa.string()) if is_string(column.type) else column

    def is_text(self, at: int) -> bool:
        """Whether a column is of strings that may be numbers as people write them."""
        as_typed = self.first.is_text or at in self.first.constants
        return as_typed and is_string(self.table.field(at).type)


def open_node_tables(sources: Sequence[InputFile], settings: LoadSettings) -> list[TableSource]:
    if is_ogb(sources):
        return [open_ogb_nodes(sources)]
    tables: list[TableSource] = []
    header = separate_header(sources, settings, "nodes")
    for source in sources:
        table = open_table(source, settings, "nodes")
        if table is None:
            text = TextFile.of(source, settings.encoding)
            table = open_delimited(text, settings, "nodes", header)
            header = header or (table.names if table.has_header else [])
        tables.append(table)
    return tables


@dataclass(frozen=True)
class NodeFiles:
    """The tables that have columns, with those of their Hive folders. `unused_keys` are the
    folders' keys that no option names."""

    name: str
    tables: Sequence[TableSource]
    unused_keys: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, tables: Sequence[TableSource], settings: LoadSettings) -> "NodeFiles":
        features = (name for given in settings.features or () for name in given.split(","))
        wanted = ["label", "split", "side", settings.id_column, settings.label_column, *features]
        tables = [with_folder_columns(table, wanted) for table in tables]
        folders = [folder_columns(table) for table in tables]
        unused = [key for key in folders[0] if len({each.get(key) for each in folders}) > 1]
        warnings = [warning for table in tables for warning in table.warnings]
        return cls(tables[0].name, [t for t in tables if t.names], unused, warnings[:10])

    def read(self) -> NodeCells:
        first, parts, places = None, [], []
        for table in self.tables:
            for batch in filter(len, table.batches(range(len(table.names)))):
                first = first or table
                parts.append(part_of(batch, matched_columns(table, first), first.names))
                places.append(batch.place)
        if first is None:
            raise self.empty()
        return NodeCells.of(first, parts, places)

    def empty(self) -> InputError:
        return InputError(f"{self.name}: the node table is empty")


def part_of(batch: Batch, order: Sequence[int], titles: Sequence[str]) -> pa.Table:
    """The batch's columns in that order. One that was not read is null."""
    columns = [batch.columns[at] if at in batch.columns else pa.nulls(len(batch)) for at in order]
    return pa.Table.from_arrays(columns, list(titles))


def joined_tables(parts: Sequence[pa.Table], name: str) -> pa.Table:
    same = all(part.schema == parts[0].schema for part in parts)
    try:
        return pa.concat_tables(parts, promote_options="none" if same else "permissive")
    except pa.ArrowException as error:
        raise InputError(f"{name}: the node table's files differ in type ({error})") from None


def matched_columns(table: TableSource, first: TableSource) -> list[int]:
    """Where a table has each of the first one's columns."""
    if table.is_text != first.is_text:
        raise InputError(f"{table.name}: its format differs from that of {first.name}")
    if table.names == first.names:
        return list(range(len(first.names)))
    found = [names.find(table.names, name, table.header_place) for name in first.names]
    order = [at for at in found if at is not None]
    if sorted(order) != list(range(len(table.names))) or None in found:
        raise InputError(
            f"{table.name}: its columns differ from those of {first.name}: it has "
            f"{names.listed(table.names)}, and that has {names.listed(first.names)}"
        )
    return order
