"""Rows of a graph's aggregation operator, and its product with features that arrive in blocks."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Model, RowSource, matrix, positions
from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel


def adjacency_rows(
    graph: Graph, rows: Indices, columns: Indices, width: int, *, loops: bool = False
) -> Matrix:
    """Ones where the vertices `rows` have a neighbour v, in column `columns[v]` unless it is -1."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    found = np.empty(int(graph.degrees[rows].sum()) + len(rows), np.int32)
    _gather(graph.offsets, graph.targets, rows, columns, loops, offsets, found)
    found.resize(offsets[-1], refcheck=False)
    return matrix(np.ones(len(found), np.float32), found, offsets, width)


def normalise(
    block: Matrix, model: Model, row_degrees: NDArray[np.int64], column_degrees: NDArray[np.int64]
) -> Matrix:
    """Weight a block of ones in place: D^-½ (A + I) D^-½ for a GCN, D^-1 A for GraphSAGE."""
    if model == "gcn":
        left = 1 / np.sqrt(row_degrees + 1, dtype=np.float32)
        block.data *= (1 / np.sqrt(column_degrees + 1, dtype=np.float32))[block.indices]
    else:
        left = 1 / np.maximum(row_degrees, 1).astype(np.float32)
    block.data *= np.repeat(left, np.diff(block.indptr))
    return block


def streamed_product(weights: Matrix, source: RowSource, own: Indices | None = None) -> Floats:
    """`weights @ source`, with one block of the source in memory at a time.

    GraphSAGE's first layer also wants each row's `own` vertex, which is put on the right.
    """
    width = source.width
    out = np.zeros((weights.shape[0], width if own is None else 2 * width), np.float32)
    if not out.size:
        return out
    by_vertex = weights.tocsc()
    offsets, readers = by_vertex.indptr.astype(np.int64), np.asarray(by_vertex.indices, np.int32)
    place = None if own is None else positions(own, weights.shape[1])
    for vertices, block in source.blocks():
        vertices = np.require(vertices, np.int64, ["C", "W"])
        block = np.require(block, np.float32, ["C", "W"])
        _push(offsets, readers, by_vertex.data, vertices, block, out)
        if place is not None:
            rows = place[vertices]
            out[rows[rows >= 0], width:] = block[rows >= 0]
    return out


@kernel
def _gather(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    rows: Indices,
    columns: Indices,
    loops: bool,
    ends: NDArray[np.int64],
    found: Indices,
) -> None:
    count = 0
    for i, vertex in enumerate(rows):
        if loops:
            found[count] = columns[vertex]
            count += 1
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            found[count] = columns[targets[arc]]
            count += found[count] >= 0
        ends[i + 1] = count


@kernel
def _push(
    offsets: NDArray[np.int64],
    readers: Indices,
    weights: Floats,
    vertices: NDArray[np.int64],
    block: Floats,
    out: Floats,
) -> None:
    for i, vertex in enumerate(vertices):
        row = block[i]
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            target, weight = out[readers[entry]], weights[entry]
            for j in range(len(row)):
                target[j] += weight * row[j]
