"""Graphs in memory, written to the store so that they load like any file.

No library of these objects is imported here unless the caller has already done so.
"""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.configs.errors import InputError
from graphmill.storage.readers.formats.npz import matrix_entries
from graphmill.storage.readers.listing import DECLARED
from graphmill.storage.store import Store


@dataclass(frozen=True)
class _Tables:
    """`declared` lists the vertices, so that isolated ones are kept whatever the node table."""

    edges: pa.Table
    declared: pa.Table | None = None
    nodes: pa.Table | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def stage_objects(graph: Any, nodes: Any, store: Store) -> dict[str, Any]:
    """The fields of `LoadSettings` that read a graph and a node table back.

    `graph` is a table of edges (pandas, Arrow, cuDF), a SciPy sparse matrix or a NetworkX graph,
    and `nodes` a table. Either may be a path or None instead, which passes through.
    """
    fields: dict[str, Any] = {}
    if isinstance(graph, str | os.PathLike):
        fields["graph"] = os.fspath(graph)
    elif graph is not None:
        tables = _graph_tables(graph)
        files = {"edges.parquet": tables.edges, DECLARED: tables.declared}
        fields = {"graph": _put(store, files), **tables.settings}
        nodes = tables.nodes if nodes is None else nodes
    if isinstance(nodes, str | os.PathLike):
        fields["nodes"] = os.fspath(nodes)
    elif nodes is not None:
        folder = _put(store, {"nodes.parquet": _table(nodes, "the node table")})
        fields["nodes"] = f"{folder}/nodes.parquet"
    return fields


def _put(store: Store, tables: dict[str, pa.Table | None]) -> str:
    """Write tables to a folder that is named after their content."""
    files: dict[str, pa.Buffer] = {}
    digest = hashlib.sha256()
    for name, table in tables.items():
        if table is not None:
            sink = pa.BufferOutputStream()
            pq.write_table(table.replace_schema_metadata().combine_chunks(), sink)
            files[name] = sink.getvalue()
            digest.update(name.encode() + hashlib.sha256(files[name]).digest())
    folder = store.root / "inputs" / digest.hexdigest()[:32]
    for name, content in files.items():
        if not (folder / name).exists():
            with (folder / name).replacing() as file:
                file.write(content)
    return folder.url


def _graph_tables(graph: Any) -> _Tables:
    if (networkx := sys.modules.get("networkx")) and isinstance(graph, networkx.Graph):
        return _from_networkx(graph)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(graph):
        return _from_matrix(graph)
    edges = _table(graph, "the graph")
    if edges.column_names in (["0", "1"], ["0", "1", "2"]):
        edges = edges.rename_columns(["src", "dst", "weight"][: edges.num_columns])
    return _Tables(edges)


def _table(frame: Any, what: str) -> pa.Table:
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        named = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(drop=not named)
        if hasattr(frame, "to_arrow"):
            return frame.to_arrow()
        columns = [_column(frame.iloc[:, at]) for at in range(len(frame.columns))]
        return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        return pa.table(frame)
    raise InputError(
        f"{what} is a {type(frame).__name__}: give a path or a pandas, Arrow or cuDF table, "
        "or for a graph also a SciPy sparse matrix or a NetworkX graph"
    )


def _column(values: Any) -> pa.Array:
    """Values of mixed or unknown types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        missing = values.isna() if hasattr(values, "isna") else [value is None for value in values]
        return pa.array([None if gap else str(v) for v, gap in zip(values, missing, strict=True)])


def _from_matrix(matrix: Any) -> _Tables:
    """Rows and columns count from 0. A square matrix is directed unless it is symmetric."""
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError("the graph must be a two-dimensional matrix of real numbers")
    entries, symmetric = matrix_entries(matrix)
    rows, columns = entries.shape
    edges = {"src": entries.row.astype(np.int64), "dst": entries.col.astype(np.int64)}
    if entries.dtype != np.bool_:
        edges["weight"] = entries.data.astype(np.float64)
    if symmetric:
        # Both triangles stay, so that `directed=True` still gives every arc.
        return _Tables(pa.table(edges), _vertices(rows), settings={"directed": False})
    if rows == columns:
        return _Tables(pa.table(edges), _vertices(rows), settings={"directed": True})
    sides = [
        _vertices(count).append_column("side", pa.repeat(side, count))
        for side, count in (("src", rows), ("dst", columns))
    ]
    return _Tables(pa.table(edges), pa.concat_tables(sides), settings={"bipartite": True})


def _vertices(count: int) -> pa.Table:
    return pa.table({"id": np.arange(count)})


def _from_networkx(graph: Any) -> _Tables:
    """Attributes become columns. Nodes that are neither integers nor strings go by their text."""
    names = {node: str(node) for node in graph}
    if len(set(names.values())) < len(names):
        raise InputError("the graph has different nodes that are written alike, such as 1 and '1'")
    ids = pa.array(names.values(), pa.string())
    links = list(graph.edges(data=True))
    edges = {
        "src": pa.array([names[src] for src, _, _ in links], pa.string()),
        "dst": pa.array([names[dst] for _, dst, _ in links], pa.string()),
    }
    values = _attributes([data for _, _, data in links], {"weight": 1})
    data = _attributes([data for _, data in graph.nodes(data=True)], {})
    data.pop("bipartite", None)  # NetworkX's mark of a side is no feature.
    return _Tables(
        pa.table(values | edges),
        pa.table({"id": ids}),
        pa.table(data | {"id": ids}) if data else None,
        {"directed": graph.is_directed(), "src": "src", "dst": "dst"},
    )


def _attributes(records: Sequence[dict[Any, Any]], defaults: dict[str, Any]) -> dict[str, pa.Array]:
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {str(key): _column([r.get(key, defaults.get(key)) for r in records]) for key in keys}
    return {name: column for name, column in columns.items() if not pa.types.is_struct(column.type)}
