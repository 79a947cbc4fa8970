"""The Open Graph Benchmark's raw folder: CSV files without headers, about vertices from 0."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import first_true, to_arrow, to_numpy, whole
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.listing import stem
from graphmill.storage.readers.model import (
    DeclaredEdgeCount,
    EdgeFile,
    Edges,
    check_declared,
    text_memory,
    text_pieces,
)
from graphmill.storage.readers.tables.source import MemoryFragment, TableSource
from graphmill.storage.readers.text.file import Block, TextFile
from graphmill.storage.readers.text.rows import Dialect, split_rows
from graphmill.storage.readers.values import Place, ids

_SPLITS = {"train": "train", "valid": "val", "test": "test"}


def is_ogb(files: Sequence[InputFile]) -> bool:
    """Whether these are the edge file's companions, or the node table's files, of such a folder."""
    return any(stem(file.name) == "num-node-list" for file in files)


def read_ogb(text: TextFile, companions: Sequence[InputFile]) -> EdgeFile:
    files = {stem(file.name): file for file in companions}
    vertices, edges = _count(files["num-node-list"]), _count(files["num-edge-list"])
    check_declared(vertices, min(edges, text_memory(text)), files["num-node-list"].name)
    return EdgeFile(
        text.name,
        "ogb",
        text_pieces(text, 0, partial(_convert, vertices)),
        text_memory(text),
        weighted=False,
        declared=(to_arrow(np.arange(vertices)),),
        declared_count=DeclaredEdgeCount(edges, files["num-edge-list"].name),
    )


def open_ogb_nodes(sources: Sequence[InputFile]) -> TableSource:
    """The features, the labels and the split, each from a file of its own."""
    files = {stem(file.name): file for file in sources}
    count, name = _count(files["num-node-list"]), files["num-node-list"].name.rpartition("/")[0]
    columns, warnings = {}, []
    if "node-feat" in files:
        features = _per_vertex(files["node-feat"], count, pa.float64())
        flat = np.column_stack([to_numpy(whole(c.fill_null(np.nan))) for c in features.columns])
        columns["features"] = pa.FixedSizeListArray.from_arrays(
            to_arrow(flat.ravel()), features.num_columns
        )
    if "node-label" in files:
        labels = _per_vertex(files["node-label"], count, None)
        if labels.num_columns == 1:
            columns["label"] = labels.column(0)
        else:
            warnings.append(
                f"{files['node-label'].name}: is left out, since it has {labels.num_columns} "
                "labels for each vertex"
            )
    if parts := [part for part in _SPLITS if part in files]:
        codes = np.full(count, len(parts))
        for code, part in enumerate(parts):
            place = partial(_line, files[part].name)
            codes[_vertices(whole(_read(files[part], None).column(0)), count, place)] = code
        columns["split"] = pa.array([*map(_SPLITS.get, parts), None]).take(to_arrow(codes))
    table = pa.table({"id": to_arrow(np.arange(count)), **columns})
    fragments = [MemoryFragment(name, table)]
    return TableSource(name, "ogb", table.schema, fragments, table.nbytes, warnings=warnings)


def _read(source: InputFile, kind: pa.DataType | None) -> pa.Table:
    options = arrow_csv.ReadOptions(autogenerate_column_names=True, block_size=16 << 20)
    try:
        with source.open() as file:
            table = arrow_csv.read_csv(file, options)
        return table.cast(pa.schema((n, kind) for n in table.column_names)) if kind else table
    except pa.ArrowInvalid as error:
        raise InputError(f"{source.name}: is truncated or damaged ({error})") from None


def _count(source: InputFile) -> int:
    counts = _read(source, pa.int64()).column(0).to_pylist()
    if len(counts) != 1:
        raise InputError(f"{source.name}: the folder holds {len(counts):,} graphs; give one graph")
    if counts[0] is None or counts[0] < 0:
        raise InputError(f"{source.name}: holds no count")
    return int(counts[0])


def _per_vertex(source: InputFile, count: int, kind: pa.DataType | None) -> pa.Table:
    table = _read(source, kind)
    if table.num_rows != count:
        raise InputError(f"{source.name}: has {table.num_rows:,} rows for {count:,} vertices")
    return table


def _convert(count: int, block: Block) -> Edges:
    rows = split_rows(block, Dialect(",", 2, ""), range(2))
    src, dst = (to_arrow(_vertices(rows.columns[end], count, rows.place)) for end in range(2))
    return Edges(src, dst, None, rows.place)


def _vertices(column: pa.Array, count: int, place: Place) -> NDArray[np.int64]:
    found = ids(column, "the vertex", place)
    if found.type == pa.int64():
        values: NDArray[np.int64] = to_numpy(found)
        if (row := first_true((values < 0) | (values >= count))) is None:
            return values
    else:
        words = found.to_pylist()
        row = next((at for at, word in enumerate(words) if not word.isdigit()), 0)
    raise InputError(f"{place(row)}: the vertex {found[row]} is no number from 0 to {count - 1}")


def _line(name: str, row: int) -> str:
    return f"{name}, line {row + 1}"
