"""Delimited edge lists, and their dialects: SNAP, KONECT, Graphalytics."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy
from graphmill.storage.readers.model import (
    DeclaredEdgeCount,
    EdgeFile,
    Edges,
    check_declared,
    text_memory,
    text_pieces,
)
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.text.first_row import commented_header, settle_first_row
from graphmill.storage.readers.text.layout import sniff
from graphmill.storage.readers.text.rows import Dialect, Rows, split_rows
from graphmill.storage.readers.times import TimeFilter
from graphmill.storage.readers.values import Mark, ids, is_integer, numbers, show

KONECT = re.compile(r"%\s*(sym|asym|bip)\b")


@dataclass(frozen=True)
class _Converter:
    dialect: Dialect
    columns: names.EdgeColumns
    header: list[str] | None
    mark: Mark
    time_filter: TimeFilter

    def __call__(self, block: Block) -> Edges:
        at = self.columns
        wanted = list(dict.fromkeys(each for each in vars(at).values() if each is not None))
        rows = self._without_headers(block, split_rows(block, self.dialect, wanted))
        entries = len(rows.columns[at.src])
        time = None if at.time is None else rows.columns[at.time]
        filtered = self.time_filter.apply(time, entries, rows.place)
        rows = Rows(
            {key: filtered.take(cells) for key, cells in rows.columns.items()}, filtered.place
        )
        src = ids(rows.columns[at.src], "the source", rows.place)
        dst = ids(rows.columns[at.dst], "the target", rows.place)
        if b'"' in block.data:
            for column in (rows.columns[at.src], rows.columns[at.dst]):
                if (row := first_true(to_numpy(pc.match_substring(column, "\n")))) is not None:
                    raise InputError(f"{rows.place(row)}: a quote is not closed on this line")
        weight = None
        if at.weight is not None:
            advice = "; if the column holds no weights, give --weight none"
            weight = numbers(
                rows.columns[at.weight], "the weight", rows.place, self.mark, advice=advice
            )
        return Edges(src, dst, weight, rows.place, entries, filtered.span)

    def _without_headers(self, block: Block, rows: Rows) -> Rows:
        """Files that were joined end to end repeat their header."""
        if self.header is None:
            return rows
        src, dst = self.header[self.columns.src], self.header[self.columns.dst]
        if src.encode()[:1] not in block.data or src.encode() not in block.data:
            return rows
        repeated = pc.and_(
            pc.equal(rows.columns[self.columns.src], src),
            pc.equal(rows.columns[self.columns.dst], dst),
        )
        kept = (~to_numpy(repeated)).nonzero()[0]
        columns = {at: column.take(to_arrow(kept)) for at, column in rows.columns.items()}
        return Rows(columns, lambda row: rows.place(int(kept[row])))


def read_edgelist(text: TextFile, settings: LoadSettings) -> EdgeFile:
    file = _read_table(text, settings)
    preamble = list(takewhile(lambda line: line.startswith("#") or not line, text.head.lines))
    for at, line in enumerate(preamble):
        if stated := re.match(r"#\s*(Directed|Undirected)\b", line, re.IGNORECASE):
            if file.directed is None:
                directed = stated[1].lower() == "directed"
                file = replace(file, directed="unless symmetric" if directed else False)
        elif size := re.match(r"#\s*Nodes:\s*\d+\s+Edges:\s*([0-9]{1,18})\b", line):
            declared_count = DeclaredEdgeCount(
                int(size[1]), text.place(at), comment=True, or_half=True
            )
            file = replace(file, declared_count=declared_count)
    return file


def read_konect(text: TextFile, settings: LoadSettings) -> EdgeFile:
    lines = [*text.head.lines[:2], "", ""]
    if (banner := KONECT.match(lines[0])) is None:
        raise InputError(f"{text.place(0)}: a KONECT file starts with '% sym', '% asym' or '% bip'")
    file = _read_table(text, settings.model_copy(update={"header": False, "comments": True}))
    bipartite = banner[1] == "bip"
    file = replace(file, format="konect", directed=banner[1] == "asym", bipartite=bipartite)
    if size := re.fullmatch(r"%\s*([0-9]{1,18})\s+([0-9]{1,18})\s+([0-9]{1,18})\s*", lines[1]):
        entries, rows, columns = map(int, size.groups())
        declared = (rows, columns) if bipartite or settings.bipartite else (max(rows, columns),)
        check_declared(sum(declared), entries, text.place(1))
        file = replace(
            file, declared=declared, declared_count=DeclaredEdgeCount(entries, text.place(1))
        )
    return file


def read_graphalytics(
    text: TextFile, settings: LoadSettings, vertices: TextFile | None, properties: TextFile | None
) -> EdgeFile:
    if vertices is None:
        raise InputError(
            f"{text.name}: Graphalytics needs a .v file of the same name beside a .e file"
        )
    file = _read_table(text, settings.model_copy(update={"header": False}))
    parts = [split_rows(block, Dialect(None, 1), [0]) for block in vertices.blocks()]
    declared = pa.chunked_array([rows.columns[0] for rows in parts], pa.string()).combine_chunks()
    stated = properties and re.search(r"\.directed\s*=\s*(\w+)", "\n".join(properties.head.lines))
    return replace(
        file,
        format="graphalytics",
        declared=(ids(declared, "the id", vertices.place),),
        closed=True,
        directed=stated[1].lower() == "true" if stated else None,
    )


def _read_table(text: TextFile, settings: LoadSettings) -> EdgeFile:
    named = (settings.src, settings.dst, settings.time)
    given = {names.plain(name) for name in named if name and not is_integer(name)}

    def is_header(cells: list[str]) -> bool:
        return names.endpoints(cells) is not None or not given.isdisjoint(map(names.plain, cells))

    layout = sniff(
        text,
        is_header,
        delimiter=settings.delimiter,
        header=settings.header,
        comments=settings.comments,
    )
    if layout.header is None and not layout.rows:
        return EdgeFile(text.name, "edgelist", [], 0, weighted=False)
    if layout.dialect.width < 2:
        row = layout.header or layout.rows[0]
        raise InputError(
            f"{text.place(row.line)}: an edge needs a source and a target, but this has one "
            f"column: {show(text.head.lines[row.line])}"
        )
    warnings = layout.warnings()
    commented = None
    if layout.header is None and settings.header is not False:
        commented = commented_header(layout, is_header)
    if settings.header is None and commented is None and not (given and layout.header):
        layout = settle_first_row(layout, warnings)
    header = layout.header.cells if layout.header else commented
    titles = header or names.numbered(layout.dialect.width)
    place = text.place((layout.header or layout.rows[0]).line)
    not_ids = [at for at in range(len(titles)) if _holds_fractions(layout.column(at))]
    time_filter = TimeFilter.of(text.name, titles, settings, place)
    columns = names.edge_columns(
        titles,
        settings,
        place,
        positional=layout.header is None,
        not_ids=not_ids,
        time=time_filter.column,
    )
    mark = settings.decimal or layout.decimal_mark(
        [] if columns.weight is None else [columns.weight]
    )
    start = layout.first_line
    if layout.header is None and (commented or layout.dialect.ids == "integers"):
        start = layout.rows[0].line
    pieces = text_pieces(
        text, start, _Converter(layout.dialect, columns, header, mark, time_filter)
    )
    return EdgeFile(
        text.name,
        "edgelist",
        pieces,
        text_memory(text),
        weighted=columns.weight is not None,
        columns=columns.named(titles),
        warnings=warnings,
    )


def _holds_fractions(cells: list[str]) -> bool:
    """Whether a column is of amounts or dates, which are no ids."""
    measure = re.compile(r"-?[0-9]+[.,][0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}([T ].*)?")
    return any(map(measure.fullmatch, cells)) and all(
        measure.fullmatch(cell) or is_integer(cell) for cell in cells
    )
