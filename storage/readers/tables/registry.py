"""Which reader opens a table that is not delimited text."""

import re

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.formats.npz import open_feature_matrix
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.tables import json_lines
from graphmill.storage.readers.tables.excel import open_excel
from graphmill.storage.readers.tables.parquet import parquet_table
from graphmill.storage.readers.tables.source import Role, TableSource
from graphmill.storage.readers.text.file import TextFile

_NOT_GRAPHS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data: fetch it with `git lfs pull`",
    rb"PK\x03\x04": "a zip archive or an Excel workbook inside another archive: unpack it",
    rb"SQLite format 3\0": "an SQLite database: say what to read with --query or --nodes-query",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook: save it as xlsx or CSV",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a": "an archive other than gzip, bzip2 or zstd: unpack it",
    rb"(?s).{257}ustar[\0 ]": "a tar archive: unpack it",
    rb"\x1f\x8b": "compressed twice: unpack it",
    rb"ARROW1\0|\x93NUMPY|\x89HDF|\x80[\x02-\x05]": "in a binary format other than Parquet",
    rb"(?i)\s*<(!doctype html|html[\s>])": "a web page, not the data",
    rb'\s*\[\s*\{\s*"[^"]*"\s*:': "a JSON array: save it as JSON Lines, CSV or Parquet",
    rb"\s*\[[^][\n]+,[^][\n]+\]\r?\n\[": "lines of JSON arrays: save objects with keys, or CSV",
    rb"\s*(strict\s+)?(di)?graph(\s+\S+)?\s*\{": "a DOT file: save it as an edge list or GraphML",
}


def open_table(source: InputFile, settings: LoadSettings, role: Role) -> TableSource | None:
    """None if the file is text. What is neither a table nor text is refused."""
    format = settings.format if role == "edges" else None
    if source.table is not None:
        return source.table
    if source.container == "xlsx":
        return open_excel(source, settings, role)
    if source.container == "npz":
        return open_feature_matrix(source)
    prefix = source.prefix(512)
    for pattern, what in _NOT_GRAPHS.items():
        if re.match(pattern, prefix):
            raise InputError(f"{source.name}: is {what}")
    is_parquet = prefix.startswith(b"PAR1") and not prefix[4:12].decode("latin1").isprintable()
    if format == "parquet" or (format is None and is_parquet):
        return parquet_table(source)
    if format == "jsonl" or (format is None and json_lines.OPENING.match(prefix)):
        return json_lines.open_json_lines(TextFile.of(source, settings.encoding), role)
    return None
