"""METIS: after the header, line i lists the neighbours of vertex i."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow
from graphmill.storage.readers.formats.preamble import first_statement, sizes
from graphmill.storage.readers.model import (
    DeclaredEdgeCount,
    EdgeFile,
    Edges,
    check_declared,
    text_memory,
)
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.text.rows import Cells, Dialect, split_cells
from graphmill.storage.readers.values import numbers, positions
from graphmill.storage.renumbering import imbalance, pack


@dataclass(frozen=True)
class _Header:
    """Each line has `skip` values of the vertex itself, then `stride` values a neighbour."""

    line: int
    vertices: int
    edges: int
    skip: int
    stride: int


def resembles_metis(text: TextFile, by_name: bool) -> bool:
    """Rows of one width are an edge list, unless the name says METIS and the content agrees."""
    try:
        header = _header(text)
    except InputError:
        return False
    after = text.head.lines[header.line + 1 :]
    lines = list(islice((line for line in after if not line.lstrip().startswith("%")), 501))
    rows = [line.split() for line in lines[:500]]
    even = len({len(row) for row in [text.head.lines[header.line].split(), *rows] if row}) == 1
    if by_name != even:
        return by_name
    lists = [row[header.skip :: header.stride] for row in rows]
    if not all(re.fullmatch("[0-9]{1,18}", word) for words in lists for word in words):
        return False
    arcs = {(vertex, int(word)) for vertex, words in enumerate(lists, 1) for word in words}
    agrees = all(
        a <= header.vertices and 1 <= b <= header.vertices and (b > len(rows) or (b, a) in arcs)
        for a, b in arcs
    )
    complete = not text.head.whole or len(lines) > len(rows) or len(arcs) == 2 * header.edges
    return agrees and header.vertices > 0 and (by_name or complete)


def read_metis(text: TextFile, settings: LoadSettings) -> EdgeFile:
    header = _header(text)
    check_declared(header.vertices, header.edges, text.place(header.line))
    weighted = header.stride == 2 and settings.wants_weights
    start = text.head.offsets[header.line + 1]
    return EdgeFile(
        text.name,
        "metis",
        [partial(_read_lists, text, start, header, weighted, bool(settings.directed))],
        text_memory(text),
        weighted,
        directed=False,
        declared=(header.vertices,),
    )


def _header(text: TextFile) -> _Header:
    line, statement = first_statement(text, "%")
    place = text.place(line)
    vertices, edges, *rest = sizes(
        statement.split(), (2, 3, 4), "vertices edges [fmt [ncon]]", place
    )
    flags = f"{rest[0] if rest else 0:03}"
    if not re.fullmatch("[01]{3}", flags):
        raise InputError(f"{place}: fmt is {flags}, but has at most three digits, each 0 or 1")
    has_size, has_weights, has_edge_weights = map(int, flags)
    constraints = max(1, rest[1]) if len(rest) > 1 else 1
    return _Header(
        line, vertices, edges, has_size + has_weights * constraints, 1 + has_edge_weights
    )


def _read_lists(
    text: TextFile, start: int, header: _Header, weighted: bool, both_ways: bool, _threads: int
) -> Iterator[Edges]:
    lines = listed = balance = 0
    for block in text.blocks(start):
        cells = split_cells(block, Dialect(None, 0, "%"), keep_blank=True)
        edges, arcs, block_imbalance = _block_edges(cells, lines, header, weighted, both_ways)
        lines, listed, balance = lines + len(cells), listed + arcs, balance + block_imbalance
        yield edges
    place = text.place(header.line)
    # The last line of an isolated vertex is empty, and may lack its line end.
    if lines < header.vertices - 1 or (lines < header.vertices and listed != 2 * header.edges):
        raise InputError(
            f"{place}: the header promises {header.vertices:,} vertices, but the file holds "
            f"{lines:,} lines of neighbours, so it may be truncated"
        )
    DeclaredEdgeCount(2 * header.edges, f"{place} (two entries an edge)").check(listed)
    if balance % 2**64:
        raise InputError(
            f"{text.name}: an edge is listed at only one of its ends, and METIS needs both"
        )


def _block_edges(
    cells: Cells, before: int, header: _Header, weighted: bool, both_ways: bool
) -> tuple[Edges, int, int]:
    widths = cells.widths.astype(np.int64)
    vertex = before + 1 + np.arange(len(widths))
    inside = vertex <= header.vertices
    if (row := first_true(~inside & (widths > 0))) is not None:
        raise InputError(
            f"{cells.place(row)}: more lines than the header's {header.vertices:,} vertices"
        )
    degrees, odd = np.divmod(np.where(inside, widths - header.skip, 0), header.stride)
    if (row := first_true((degrees < 0) | (odd > 0))) is not None:
        raise InputError(f"{cells.place(row)}: a weight that the header's fmt announces is missing")
    rows = np.repeat(np.arange(len(widths)), degrees)
    nth = np.arange(len(rows)) - (np.cumsum(degrees) - degrees)[rows]
    at = cells.offsets[rows].astype(np.int64) + header.skip + header.stride * nth

    def place(entry: int) -> str:
        return cells.place(rows[entry])

    src = vertex[rows]
    dst = positions(cells.take(at), header.vertices, "the neighbour", place)
    kept = np.flatnonzero((src <= dst) | both_ways)
    weight = None
    if weighted:
        weight = numbers(cells.take(at + 1), "the weight", place)[kept]
    edges = Edges(to_arrow(src[kept]), to_arrow(dst[kept]), weight, lambda row: place(kept[row]))
    return edges, len(src), imbalance(pack(src, dst))
