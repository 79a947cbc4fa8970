"""Tell a file's format from its content, and hand it to that format's reader."""

import re
from collections.abc import Callable, Sequence

from graphmill.configs.errors import InputError
from graphmill.configs.load import Format, LoadSettings
from graphmill.storage.readers.formats import dimacs, edgelist, gml, lg, matrix_market, metis
from graphmill.storage.readers.formats.graphml import read_graphml
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.listing import extension
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.tables.parquet import read_parquet
from graphmill.storage.readers.text.file import TextFile

_TEXT_READERS: dict[Format, Callable[[TextFile, LoadSettings], EdgeFile]] = {
    "edgelist": edgelist.read_edgelist,
    "konect": edgelist.read_konect,
    "mtx": matrix_market.read_matrix_market,
    "metis": metis.read_metis,
    "dimacs": dimacs.read_dimacs,
    "lg": lg.read_lg,
    "gml": gml.read_gml,
}
_NOT_GRAPHS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data: fetch it with `git lfs pull`",
    rb"PK\x03\x04": "a zip archive or an Excel workbook: unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a": "an archive other than gzip, bzip2 or zstd: unpack it",
    rb"(?s).{257}ustar[\0 ]": "a tar archive: unpack it",
    rb"\x1f\x8b": "compressed twice: unpack it",
    rb"ARROW1\0|\x93NUMPY|\x89HDF|\x80[\x02-\x05]": "in a binary format other than Parquet",
    rb"(?i)\s*<(!doctype html|html[\s>])": "a web page, not the data",
    rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:': "JSON: save the edges as CSV or Parquet",
    rb"(?i)\*(vertices|network)\s": "a Pajek file: save it as an edge list, GraphML or GML",
    rb"\s*(strict\s+)?(di)?graph(\s+\S+)?\s*\{": "a DOT file: save it as an edge list or GraphML",
}


def is_parquet(source: InputFile) -> bool:
    """Whether a file is Parquet and not text. What is neither is refused."""
    prefix = source.prefix(512)
    for pattern, what in _NOT_GRAPHS.items():
        if re.match(pattern, prefix):
            raise InputError(f"{source.name}: is {what}")
    return prefix.startswith(b"PAR1") and not prefix[4:12].decode("latin1").isprintable()


def open_edges(
    source: InputFile, settings: LoadSettings, companions: Sequence[InputFile] = ()
) -> EdgeFile:
    """Understand one file. Its edges are read later, piece by piece."""
    beside = {extension(companion.name): companion for companion in companions}
    if (is_parquet(source) and settings.format is None) or settings.format == "parquet":
        return read_parquet(source, settings, beside.get("parquet"))
    text = TextFile.of(source, settings.encoding)
    format = settings.format or _detect(text, "v" in beside)
    _check_options(format, settings, source.name)
    if format == "graphml":
        return read_graphml(source, settings)
    if format == "graphalytics":
        vertices, properties = (
            TextFile.of(beside[kind], settings.encoding) if kind in beside else None
            for kind in ("v", "properties")
        )
        return edgelist.read_graphalytics(text, settings, vertices, properties)
    return _TEXT_READERS[format](text, settings)


def _detect(text: TextFile, has_vertex_file: bool) -> Format:
    # Not the head's lines: XML is often one line of any length.
    start = text.opening()
    if re.match(r"\s*<(\?xml|!--|!DOCTYPE|(\w+:)?graphml)", start):
        return "graphml"
    if gml.OPENING.match(start):
        return "gml"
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
        and format in ("mtx", "metis", "dimacs"),
        "--bipartite": settings.bipartite and format != "mtx",
    }
    for flag, given in unfit.items():
        if given:
            raise InputError(f"{name}: {flag} does not apply to the {format} format")
