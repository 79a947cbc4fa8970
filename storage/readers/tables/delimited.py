"""Delimited text as a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import string_array, to_numpy
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.model import in_order, text_memory, text_spans
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.source import Batch, Fragment, Role, TableSource
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.text.first_row import commented_header, settle_first_row
from graphmill.storage.readers.text.layout import IsHeader, Layout, sniff
from graphmill.storage.readers.text.rows import Dialect, split_rows
from graphmill.storage.readers.values import Mark, is_integer, is_number, show

R = TypeVar("R")

_HEADER_FILE_BYTES = 1 << 14
_MEASURE = re.compile(r"-?[0-9]+[.,][0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].*)?")


class SeparateHeader(list[str]):
    """Names from a header file. The first row of a part beside it is then known to be data."""

    def __init__(self, names: Sequence[str], delimiter: str | None) -> None:
        super().__init__(names)
        self.delimiter = delimiter or "space"


@dataclass(frozen=True)
class Lines(Fragment):
    """With `has_integer_rows`, some of the file's first rows hold nothing but digits."""

    text: TextFile
    start: int
    stop: int | None
    dialect: Dialect
    header: Sequence[str]
    refuses_reordered: bool
    has_integer_rows: bool

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        return (self.split(block, columns) for block in self._blocks())

    def map(
        self, convert: Callable[[Batch], R], columns: Sequence[int], threads: int
    ) -> Iterator[R]:
        return in_order(lambda b: convert(self.split(b, columns)), self._blocks(), threads)

    def _blocks(self) -> Iterator[Block]:
        return self.text.blocks(self.start, self.stop, quoted=True)

    def split(self, block: Block, columns: Sequence[int]) -> Batch:
        batch = split_rows(block, self.dialect, columns)
        # Files that were joined end to end repeat their header. But under pandas' header "0,1",
        # the same line is an edge.
        if len(self.header) > 1 and not all(is_number(self.header[at]) for at in columns):
            word = max((self.header[at] for at in columns), key=len).encode()
            if word[:1] in block.data and word in block.data:
                return self._without_headers(batch)
        return batch

    def _without_headers(self, batch: Batch) -> Batch:
        repeats, titles = np.ones((2, len(batch)), np.bool_)
        # A number or a single letter is as likely to be a vertex as a column.
        words = string_array([n for n in self.header if len(n) > 1 and not is_number(n)])
        for at, cells in batch.columns.items():
            repeats &= to_numpy(pc.equal(cells, string_array([self.header[at]])[0]))
            titles &= to_numpy(pc.is_in(cells, words))
        for row in np.flatnonzero(titles & ~repeats & self.refuses_reordered).tolist():
            if len({cells[row].as_py() for cells in batch.columns.values()}) > 1:
                raise InputError(
                    f"{batch.place(row)}: repeats the header with its columns in another order; "
                    "load the files that were joined here as a folder, or give --header if it is "
                    "an edge"
                )
        return batch.without(repeats)


@dataclass(frozen=True, kw_only=True)
class DelimitedTable(TableSource):
    layout: Layout

    @property
    def header_place(self) -> str:
        row = self.layout.header or next(iter(self.layout.rows), None)
        return self.name if row is None else self.layout.text.place(row.line)

    @property
    def default_mark(self) -> Mark:
        return "unknown" if self.layout.dialect.delimiter == ";" else "likely point"

    def sample(self, column: int) -> pa.Array:
        if column in self.constants:
            return string_array([self.constants[column]])
        return string_array([c for c in self.layout.column(column) if c != self.names[column]])

    def holds_measures(self, column: int) -> bool:
        cells = self.layout.column(column)
        return any(map(_MEASURE.fullmatch, cells)) and all(
            _MEASURE.fullmatch(cell) or is_integer(cell) for cell in cells
        )


def open_delimited(
    text: TextFile, settings: LoadSettings, role: Role, header: Sequence[str] = ()
) -> TableSource:
    """`header` names the columns of a file that has no names of its own, if it is as wide."""
    options = (settings.src, settings.dst, settings.time)
    if role == "nodes":
        options = (settings.id_column, settings.label_column, "label")
    is_header = _header_test(role, options, header)
    is_part = isinstance(header, SeparateHeader)
    layout = sniff(
        text,
        is_header,
        delimiter=header.delimiter if isinstance(header, SeparateHeader) else settings.delimiter,
        # --delimiter describes the edges, but a sheet's own delimiter is certain.
        or_another=role == "nodes" and text.source.content is None and not is_part,
        header=settings.header if role == "edges" else None,
        comments=settings.comments,
    )
    if layout.header is None and not layout.rows:
        return TableSource(text.name, "edgelist", pa.schema([]), [], 0, is_text=True)
    warnings = [*text.warnings, *layout.warnings()]
    titles: Sequence[str] | None = None
    if role == "edges" and layout.header is None and settings.header is not False:
        titles = commented_header(layout, is_header)
    inherits = titles is None and settings.header is not False and _fits(layout, header)
    if role == "edges":
        _require_two_columns(layout)
        named = layout.header and (_given(options) or _same_names(layout.header.cells, header))
        if settings.header is None and titles is None and not (named or (inherits and is_part)):
            layout = settle_first_row(layout, warnings)
    if inherits := inherits and layout.header is None:
        titles, layout = header, replace(layout, dialect=replace(layout.dialect, width=len(header)))
    elif role == "nodes" and layout.header is None:
        titles = _node_titles(layout, settings)
    dialect, start = layout.dialect, layout.first_line
    if layout.header is not None:
        titles = layout.header.cells
    elif dialect.ids != "names" or (titles and role == "edges"):
        start = layout.rows[0].line
    if role == "nodes" and dialect.width == 2:
        dialect = replace(dialect, short_rows=True)
    repeated = titles if titles and (layout.header or role == "edges") else ()
    # In a graph of words, "to,from" may be an edge.
    refuses_reordered = role == "nodes" or not settings.header
    has_integer_rows = any("".join(row.cells).isdigit() for row in layout.rows)
    bare = text.without_head()
    fragments = [
        Lines(bare, *span, dialect, repeated, refuses_reordered, has_integer_rows)
        for span in text_spans(text, start)
    ]
    return DelimitedTable(
        text.name,
        "edgelist",
        pa.schema([(name, pa.string()) for name in titles or names.numbered(dialect.width)]),
        fragments,
        text_memory(text),
        is_text=True,
        has_header=layout.header is not None or inherits,
        warnings=warnings,
        layout=layout,
    )


def separate_header(sources: Sequence[InputFile], settings: LoadSettings, role: Role) -> list[str]:
    """The names in a file that holds nothing else, as Neo4j keeps one beside the parts."""
    options = (settings.src, settings.dst) if role == "edges" else (settings.id_column,)
    for source in sources if len(sources) > 1 and settings.header is not False else ():
        if source.size < _HEADER_FILE_BYTES and "header" in source.location.name.lower():
            text = TextFile.of(source, settings.encoding)
            if sum(bool(line.strip()) for line in text.head.lines) == 1:
                is_header = _header_test(role, options, ())
                layout = sniff(text, is_header, delimiter=settings.delimiter, header=True)
                titles = layout.header.cells if layout.header else []
                return SeparateHeader(titles, layout.dialect.delimiter)
    return []


def _given(options: Sequence[str | None]) -> set[str]:
    return {names.plain(name) for name in options if name and not is_integer(name)}


def _header_test(role: Role, options: Sequence[str | None], header: Sequence[str]) -> IsHeader:
    given, known = _given(options), names.endpoints if role == "edges" else names.id_column

    def is_header(cells: list[str]) -> bool:
        named = not given.isdisjoint(map(names.plain, cells))
        if named or known(cells) is not None or _same_names(cells, header):
            return True
        return role == "edges" and names.are_pandas_defaults(cells)

    return is_header


def _same_names(cells: Sequence[str], header: Sequence[str]) -> bool:
    return bool(header) and sorted(map(names.plain, cells)) == sorted(map(names.plain, header))


def _fits(layout: Layout, header: Sequence[str]) -> bool:
    """Whether the rows have no header, and fit under this one. Their last cells may be empty."""
    if layout.header is not None or not {*layout.rows[0].cells}.isdisjoint(header):
        return False
    first = layout.dialect.cells(layout.text.head.lines[layout.rows[0].line])
    return layout.dialect.width <= len(header) <= max(len(first), layout.dialect.width)


def _require_two_columns(layout: Layout) -> None:
    if layout.dialect.width < 2:
        line = (layout.header or layout.rows[0]).line
        raise InputError(
            f"{layout.text.place(line)}: an edge needs a source and a target, but this has one "
            f"column: {show(layout.text.head.lines[line])}; --delimiter names another separator"
        )


def _node_titles(layout: Layout, settings: LoadSettings) -> list[str]:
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
