"""Tell a file's format from its content, and hand it to that format's reader."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphmill.configs.errors import InputError
from graphmill.configs.load import Format, LoadSettings
from graphmill.storage.readers.buffers import whole
from graphmill.storage.readers.formats import (
    dimacs,
    edgelist,
    gml,
    lg,
    matrix_market,
    metis,
    npz,
    ogb,
    pajek,
)
from graphmill.storage.readers.formats.graphml import read_graphml
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.listing import extension
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.tables.delimited import separate_header
from graphmill.storage.readers.tables.edges import table_edges, with_common_nulls
from graphmill.storage.readers.tables.parquet import open_parquet
from graphmill.storage.readers.tables.registry import open_table
from graphmill.storage.readers.tables.source import row_place
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import ids

_TEXT_READERS: dict[Format, Callable[[TextFile, LoadSettings], EdgeFile]] = {
    "konect": edgelist.read_konect,
    "mtx": matrix_market.read_matrix_market,
    "metis": metis.read_metis,
    "dimacs": dimacs.read_dimacs,
    "lg": lg.read_lg,
    "gml": gml.read_gml,
    "pajek": pajek.read_pajek,
}


def open_edge_files(
    sources: Sequence[tuple[InputFile, Sequence[InputFile]]], settings: LoadSettings
) -> list[EdgeFile]:
    """Open each file with its companions. The first with named columns is the model for the rest.

    Text without a header takes that of a header file, or else of the last text that had one.
    """
    header: Sequence[str] = separate_header([source for source, _ in sources], settings, "edges")
    files: list[EdgeFile] = []
    like = None
    for source, companions in sources:
        files.append(file := open_edges(source, settings, companions, like, header))
        if file.header:
            like = like or file
            if file.format == "edgelist" and list(file.header) != list(header):
                header = file.header
    _require_alike(files)
    return with_common_nulls(files)


def open_edges(
    source: InputFile,
    settings: LoadSettings,
    companions: Sequence[InputFile] = (),
    like: EdgeFile | None = None,
    header: Sequence[str] = (),
) -> EdgeFile:
    """Understand one file. Its edges are read later, piece by piece."""
    beside = {extension(companion.name): companion for companion in companions}
    if source.container == "npz":
        _check_options("npz", settings, source.name)
        return npz.read_npz(source, settings)
    if (table := open_table(source, settings, "edges")) is not None:
        file = table_edges(table, settings, like)
        return _with_declared(file, beside["parquet"]) if "parquet" in beside else file
    text = TextFile.of(source, settings.encoding)
    format = "ogb" if ogb.is_ogb(companions) else settings.format or _detect(text, "v" in beside)
    _check_options(format, settings, source.name)
    if format == "ogb" and companions:
        return ogb.read_ogb(text, companions)
    if format == "edgelist":
        return edgelist.read_edgelist(text, settings, like, header)
    if format == "graphml":
        return read_graphml(source, settings)
    if format == "graphalytics":
        vertices, properties = (
            TextFile.of(beside[kind], settings.encoding) if kind in beside else None
            for kind in ("v", "properties")
        )
        return edgelist.read_graphalytics(text, settings, vertices, properties)
    if format not in _TEXT_READERS:
        raise InputError(f"{source.name}: is plain text, so --format {format} cannot apply")
    file = _TEXT_READERS[format](text, settings)
    return replace(file, warnings=list(dict.fromkeys([*text.warnings, *file.warnings])))


def _require_alike(files: Sequence[EdgeFile]) -> None:
    """Amounts in two currencies, or ids of two spaces, would be merged unnoticed."""
    for what, stated in (
        ("currencies", {file.currency: file.name for file in files if file.currency}),
        ("id spaces", {" to ".join(f.id_spaces): f.name for f in files if f.id_spaces}),
    ):
        if len(stated) > 1:
            (one, here), (other, there), *_ = stated.items()
            raise InputError(f"{here} and {there} have different {what}: {one} and {other}")


def _with_declared(edges: EdgeFile, source: InputFile) -> EdgeFile:
    with open_parquet(source) as file:
        table = file.read()
    if "id" not in table.column_names:
        raise InputError(f"{source.name}: has no column 'id'")
    sides = [table]
    if "side" in table.column_names:
        on_dst = np.array(table["side"].to_pylist()) == "dst"
        sides = [table.filter(~on_dst), table.filter(on_dst)]
    declared = tuple(ids(whole(side["id"]), "the id", row_place(source.name)) for side in sides)
    return replace(edges, declared=declared)


def _detect(text: TextFile, has_vertex_file: bool) -> Format:
    # Not the head's lines: XML is often one line of any length.
    start = text.opening()
    if re.match(r"\s*<(\?xml|!--|!DOCTYPE|(\w+:)?graphml)", start):
        return "graphml"
    if gml.OPENING.match(start):
        return "gml"
    if pajek.OPENING.match(start):
        return "pajek"
    if matrix_market.BANNER.match(start):
        return "mtx"
    if edgelist.KONECT.match(start):
        return "konect"
    if has_vertex_file:
        return "graphalytics"
    kind = extension(text.name)
    lines = (bare for line in text.head.lines if (bare := line.strip()) and bare[0] != "c")
    if dimacs.PROBLEM.fullmatch(next(lines, "")):
        return "dimacs"
    if lg.resembles_lg(text, kind == "lg"):
        return "lg"
    if metis.resembles_metis(text, kind in ("graph", "metis", "mgraph")):
        return "metis"
    return "edgelist"


def _check_options(format: Format, settings: LoadSettings, name: str) -> None:
    """An option that a format cannot honour is refused, never ignored."""
    if format in ("edgelist", "konect"):
        return
    unfit = {
        "--src": settings.src is not None,
        "--dst": settings.dst is not None,
        "--time": settings.time is not None,
        "--weight": settings.weight
        and settings.wants_weights
        and format in ("mtx", "metis", "dimacs", "npz", "pajek", "ogb"),
        "--bipartite": settings.bipartite and format not in ("mtx", "npz", "pajek"),
    }
    for flag, given in unfit.items():
        if given:
            raise InputError(f"{name}: {flag} does not apply to the {format} format")
