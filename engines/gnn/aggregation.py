"""Rows of a graph's aggregation operator, and its product with features that arrive in blocks."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.gnn.csr import make_csr
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Model, RowSource
from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel


def adjacency_rows(
    graph: Graph, rows: Indices, columns: Indices, width: int, *, loops: bool = False
) -> Matrix:
    """The 0/1 adjacency of `rows`. Neighbour v is in column `columns[v]`, or left out if -1."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    indices = np.empty(int(graph.degrees[rows].sum()) + len(rows), np.int32)
    _gather_neighbours(graph.offsets, graph.targets, rows, columns, loops, offsets, indices)
    indices.resize(offsets[-1], refcheck=False)
    return make_csr(np.ones(len(indices), np.float32), indices, offsets, width)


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


def streamed_product(weights: Matrix, source: RowSource) -> Floats:
    """`weights @ source`, with one block of the source in memory at a time."""
    out = np.zeros((weights.shape[0], source.width), np.float32)
    if not out.size:
        return out
    csc = weights.tocsc()
    offsets, row_indices = csc.indptr.astype(np.int64), np.asarray(csc.indices, np.int32)
    for vertices, block in source.blocks():
        vertices = np.require(vertices, np.int64, ["C", "W"])
        block = np.require(block, np.float32, ["C", "W"])
        _scatter_add(offsets, row_indices, csc.data, vertices, block, out)
    return out


@kernel
def _gather_neighbours(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    rows: Indices,
    columns: Indices,
    loops: bool,
    indptr: NDArray[np.int64],
    indices: Indices,
) -> None:
    count = 0
    for i, vertex in enumerate(rows):
        if loops:
            indices[count] = columns[vertex]
            count += 1
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            indices[count] = columns[targets[arc]]
            count += indices[count] >= 0
        indptr[i + 1] = count


@kernel
def _scatter_add(
    offsets: NDArray[np.int64],
    row_indices: Indices,
    weights: Floats,
    vertices: NDArray[np.int64],
    block: Floats,
    out: Floats,
) -> None:
    for i, vertex in enumerate(vertices):
        row = block[i]
        for entry in range(offsets[vertex], offsets[vertex + 1]):
            target, weight = out[row_indices[entry]], weights[entry]
            for j in range(len(row)):
                target[j] += weight * row[j]
