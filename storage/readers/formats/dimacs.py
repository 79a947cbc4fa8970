"""DIMACS: `p sp` and `p max` with arcs, `p edge` and `p col` with edges, and PACE's bare pairs."""

import re
from functools import partial
from itertools import islice

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.buffers import first_true, to_arrow
from graphmill.storage.readers.formats.preamble import first_statement, sizes, statements
from graphmill.storage.readers.listing import extension
from graphmill.storage.readers.model import (
    DeclaredEdgeCount,
    EdgeFile,
    Edges,
    check_declared,
    text_memory,
    text_pieces,
)
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.text.rows import Dialect, split_rows
from graphmill.storage.readers.values import matches, numbers, positions, show

PROBLEM = re.compile(r"p\s+[A-Za-z]+\s+[0-9]+\s+[0-9]+")
_IGNORED = "cn"  # Comments, and the values of nodes.


def read_dimacs(text: TextFile, settings: LoadSettings) -> EdgeFile:
    line, statement = first_statement(text, "c")
    place, words = text.place(line), statement.split()
    if words[0] != "p":
        raise InputError(f"{place}: expected 'p KIND VERTICES EDGES', found {show(statement)}")
    vertices, entries = sizes(words[2:], [2], "p KIND vertices edges", place)
    check_declared(vertices, entries, place)
    at, example = next(islice(statements(text, _IGNORED), 1, None), (line, "e 1 2"))
    cells = example.split()
    tag = "" if cells[0].isdigit() else "a" if cells[0] == "a" else "e"
    values = len(cells) - bool(tag)
    if values not in (2, 3):
        raise InputError(
            f"{text.place(at)}: expected two vertices and at most a weight: {show(example)}"
        )
    weighted = values == 3 and settings.wants_weights
    convert = partial(_convert, Dialect(None, len(cells), _IGNORED), tag, vertices, weighted)
    return EdgeFile(
        text.name,
        "dimacs",
        text_pieces(text, line + 1, convert),
        text_memory(text),
        weighted,
        directed=tag == "a",
        declared=(vertices,),
        # Colouring instances often count each edge twice, or list it twice.
        declared_count=DeclaredEdgeCount(entries, place, or_half=extension(text.name) == "col"),
    )


def _convert(dialect: Dialect, tag: str, vertices: int, weighted: bool, block: Block) -> Edges:
    rows = split_rows(block, dialect, range(dialect.width))
    cells = list(rows.columns.values())
    if tag:
        tags = cells.pop(0)
        if (
            tags.unique().to_pylist() != [tag]
            and (row := first_true(~matches(tags, tag))) is not None
        ):
            raise InputError(f"{rows.place(row)}: expected a line that starts with {tag!r}")
    src = positions(cells[0], vertices, "the source", rows.place)
    dst = positions(cells[1], vertices, "the target", rows.place)
    weight = numbers(cells[2], "the weight", rows.place) if weighted else None
    return Edges(to_arrow(src), to_arrow(dst), weight, rows.place)
