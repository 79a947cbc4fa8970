"""Between stored tables and engines' arrays."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.storage.outputs import Output, open_parquet


def read_graph(loaded: Output, *, weights: bool = False, undirected: bool = False) -> Graph:
    """The graph that load stored. Weights come only if asked for and present."""
    edges = _read_columns(loaded, "edges", ["src", "dst", *(["weight"] if weights else [])])
    return Graph.from_edges(
        loaded.metrics["vertices"],
        edges["src"],
        edges["dst"],
        edges.get("weight"),
        directed=loaded.metrics["directed"] and not undirected,
    )


@lru_cache(maxsize=1)
def read_ids(loaded: Output) -> pa.Table:
    """The columns that name a vertex to the user, `id` and perhaps `side`, in index order."""
    return loaded.read("vertices").drop_columns("index").combine_chunks()


def with_ids(loaded: Output, columns: Mapping[str, Any]) -> pa.Table:
    """A result table from arrays that hold a value a vertex, in index order."""
    table = read_ids(loaded)
    for name, values in columns.items():
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        table = table.append_column(name, values if is_arrow else pa.array(values))
    return table


def on_sides(loaded: Output, sides: Sequence[str] | None) -> NDArray[np.bool_]:
    """Which vertices of a bipartite graph are on those sides. With None, all are."""
    ids = read_ids(loaded)
    if sides is None or "side" not in ids.column_names:
        return np.ones(len(ids), np.bool_)
    chosen: NDArray[np.bool_] = pc.is_in(ids["side"], pa.array(sides, pa.string())).to_numpy()
    return chosen


@lru_cache(maxsize=1)
def read_degrees(loaded: Output) -> NDArray[np.int64]:
    """Each vertex's edges, in either direction."""
    degrees = np.zeros(loaded.metrics["vertices"], np.int64)
    for ends in edge_batches(loaded):
        for end in ends:
            np.add.at(degrees, end, 1)
    return degrees


def edge_batches(
    loaded: Output, *, backwards: bool = False
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int32]]]:
    """(src, dst) a row group at a time. Going backwards reverses the batches, not their rows."""
    step = -1 if backwards else 1
    for file in loaded.parts("edges")[::step]:
        with open_parquet(file) as parquet:
            for group in range(parquet.num_row_groups)[::step]:
                batch = parquet.read_row_group(group, ["src", "dst"])
                yield batch["src"].to_numpy(), batch["dst"].to_numpy()


def vertex_name(loaded: Output, index: int) -> str:
    """How to speak of a vertex in a message or a finding."""
    row = read_ids(loaded).slice(index, 1).to_pylist()[0]
    return f"{row['id']} ({row['side']})" if "side" in row else str(row["id"])


def _read_columns(output: Output, table: str, wanted: list[str]) -> dict[str, NDArray[Any]]:
    """Fill arrays a row group at a time, so that the table is never in memory twice."""
    rows = 0
    for part in output.parts(table):
        with open_parquet(part) as parquet:
            rows += parquet.metadata.num_rows
            present = [name for name in wanted if name in parquet.schema_arrow.names]
    columns = {
        name: np.empty(rows, np.float64 if name == "weight" else np.int32) for name in present
    }
    filled = 0
    for part in output.parts(table):
        with open_parquet(part) as parquet:
            for batch in parquet.iter_batches(1 << 20, columns=present):
                for name, array in columns.items():
                    array[filled : filled + len(batch)] = np.from_dlpack(batch[name])
                filled += len(batch)
    return columns
