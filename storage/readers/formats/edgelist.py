"""Delimited edge lists, and their dialects: SNAP, KONECT, Graphalytics."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.model import DeclaredEdgeCount, EdgeFile, check_declared
from graphmill.storage.readers.tables.delimited import open_delimited
from graphmill.storage.readers.tables.edges import table_edges
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.text.rows import Dialect, split_rows
from graphmill.storage.readers.values import ids

KONECT = re.compile(r"%\s*(sym|asym|bip)\b")


def read_edgelist(
    text: TextFile, settings: LoadSettings, like: EdgeFile | None, header: Sequence[str]
) -> EdgeFile:
    file = table_edges(open_delimited(text, settings, "edges", header), settings, like)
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
    return table_edges(open_delimited(text, settings, "edges"), settings)
