"""A labelled graph as a user would hand it over: string ids, string labels, shuffled rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.engines.gnn.labels import SPLITS

KINDS = np.array(["ant", "bee", "cat"])


def ids(vertices):
    return [f"v{vertex:04d}" for vertex in vertices]


def write_graph(folder, data, drop=(), **replaced):
    """Ids sort in vertex order, so a vertex keeps its number as its index."""
    folder.mkdir(exist_ok=True)
    src, dst = data.graph.sources(), data.graph.targets
    edges = {"src": ids(src[src < dst]), "dst": ids(dst[src < dst])}
    pq.write_table(pa.table(edges), folder / "edges.parquet")
    nodes = {
        "id": ids(range(data.graph.vertices)),
        "label": KINDS[data.labels.classes],
        "split": np.array(SPLITS)[data.labels.splits],
        "features": data.features.tolist(),
    }
    table = pa.table(nodes | replaced).drop_columns(list(drop))
    order = np.random.default_rng(0).permutation(len(table))
    pq.write_table(table.take(order), folder / "nodes.parquet")
    return folder


def matrix(column):
    return np.array(column.to_pylist(), np.float32)
