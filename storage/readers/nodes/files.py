"""The cells of a node table, from Parquet or delimited text, in one file or several."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.formats.detect import is_parquet
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.parquet import open_parquet, row_place
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.text.layout import Layout, sniff
from graphmill.storage.readers.text.rows import split_rows
from graphmill.storage.readers.values import Place, is_integer


@dataclass(frozen=True)
class NodeCells:
    """From text, every column is of strings, and `layout` is that of the first file."""

    name: str
    table: pa.Table
    place: Place
    layout: Layout | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        return self.layout is not None


def read_cells(sources: Sequence[InputFile], settings: LoadSettings) -> NodeCells:
    parts = [_parquet(s) if is_parquet(s) else _text(s, settings) for s in sources]
    cells = _joined([part for part in parts if part.table.num_rows] or parts[:1])
    if not cells.table.num_rows:
        raise InputError(f"{cells.name}: the node table is empty")
    return cells


def _joined(parts: list[NodeCells]) -> NodeCells:
    first = parts[0]
    for part in parts:
        if (part.table.column_names, part.is_text) != (first.table.column_names, first.is_text):
            raise InputError(
                f"{part.name}: its columns or format differ from those of {first.name}"
            )
    starts = [0, *accumulate(part.table.num_rows for part in parts[:-1])]

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return parts[at].place(row - starts[at])

    same = all(part.table.schema == first.table.schema for part in parts)
    try:
        tables = [part.table for part in parts]
        table = pa.concat_tables(tables, promote_options="none" if same else "permissive")
    except pa.ArrowException as error:
        raise InputError(f"{first.name}: the node table's files differ in type ({error})") from None
    return replace(first, table=table, place=place)


def _parquet(source: InputFile) -> NodeCells:
    with open_parquet(source) as file:
        table = file.read()
        table.validate(full=True)
    return NodeCells(source.name, table, row_place(source))


def _text(source: InputFile, settings: LoadSettings) -> NodeCells:
    text = TextFile.of(source, settings.encoding)
    options = (settings.id_column, settings.label_column, "label")
    given = {names.plain(name) for name in options if name and not is_integer(name)}

    def is_header(cells: list[str]) -> bool:
        return names.id_column(cells) is not None or not given.isdisjoint(map(names.plain, cells))

    layout = sniff(text, is_header, comments=settings.comments)
    if layout.header is None and not layout.rows:
        return NodeCells(source.name, pa.table({}), text.place, layout)
    titles, warnings = _titles(layout, settings), layout.warnings()
    dialect = replace(layout.dialect, short_rows=layout.dialect.short_rows or len(titles) == 2)
    start = layout.first_line if layout.header or dialect.ids == "names" else layout.rows[0].line
    parts = []
    for block in text.blocks(text.head.offsets[start], quoted=True):
        rows = split_rows(block, dialect, range(len(titles)))
        table = pa.Table.from_arrays(list(rows.columns.values()), titles)
        parts.append(NodeCells(source.name, table, rows.place, layout, warnings))
    return _joined(parts) if parts else NodeCells(source.name, pa.table({}), text.place, layout)


def _titles(layout: Layout, settings: LoadSettings) -> list[str]:
    if layout.header is not None:
        return layout.header.cells
    first, width = layout.rows[0], layout.dialect.width
    if settings.id_column is not None:
        if is_integer(settings.id_column):
            return names.numbered(width)
        names.choose(first.cells, settings.id_column, "--id-column", layout.text.place(first.line))
    if width <= 2 and any(map(is_integer, first.cells)):
        return ["id", "label"][:width]
    raise InputError(
        f"{layout.text.place(first.line)}: no column is called 'id'; name one with --id-column, "
        "by its number if the table has no header"
    )
