"""GraphSAGE's input: a bounded sample of each vertex's neighbours, and parts cut from it.

A part holds every row that its vertices' scores depend on. So a score is the same however the
vertices are divided among ranks, and no partitioner is needed.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphmill.engines.gnn.csr import inverse_index, make_csr, renumber_columns
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Part
from graphmill.engines.graph import Graph

_COLUMNS_AT_ONCE = 32


def mean_operator(graph: Graph, fanout: int) -> Matrix:
    """Averages over at most `fanout` neighbours, evenly spaced in id order.

    The choice is not random, so that it survives a renumbering that keeps the order.
    """
    degrees = graph.degrees.astype(np.int64)
    kept = np.minimum(degrees, fanout)
    offsets = np.r_[0, np.cumsum(kept)]
    arcs = np.arange(offsets[-1]) - np.repeat(offsets[:-1], kept)
    arcs *= np.repeat(degrees, kept)
    arcs //= np.repeat(kept, kept)
    arcs += np.repeat(graph.offsets[:-1].astype(np.int64), kept)
    weights = np.repeat(1 / np.maximum(kept, 1).astype(np.float32), kept)
    return make_csr(weights, graph.targets[arcs], offsets, graph.vertices)


def frontiers(operator: Matrix, vertices: Indices, layers: int) -> list[Indices]:
    """The vertices, and then the further ones that each layer after the first reads."""
    seen, found = np.zeros(operator.shape[0], np.bool_), [vertices]
    seen[vertices] = True
    for _ in range(layers - 1):
        reached = np.zeros_like(seen)
        reached[operator[found[-1]].indices] = True
        found.append(np.flatnonzero(reached & ~seen).astype(np.int32))
        seen |= reached
    return found


def build_part(
    number: int, vertices: Indices, operator: Matrix, features: Floats, layers: int
) -> Part:
    """The part that scores `vertices` exactly."""
    *inner, outermost = frontiers(operator, vertices, layers)
    rows, width = np.concatenate([*inner, outermost]), features.shape[1]
    means, inputs = operator[rows], np.empty((len(rows), 2 * width), np.float32)
    for start in range(0, width, _COLUMNS_AT_ONCE):
        end = min(start + _COLUMNS_AT_ONCE, width)
        block: NDArray[np.float32] = np.ascontiguousarray(features[:, start:end])
        inputs[:, start:end], inputs[:, width + start : width + end] = means @ block, block[rows]
    row_of = inverse_index(rows, operator.shape[0])
    read = renumber_columns(means[: len(rows) - len(outermost)], row_of, len(rows))
    # The outermost rows are only read, so they need no neighbours of their own.
    unread = sparse.csr_array((len(outermost), len(rows)), dtype=np.float32)
    return Part(number, vertices, inputs, sparse.vstack([read, unread], format="csr"))
