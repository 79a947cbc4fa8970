"""A weighted directed graph as an undirected one."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel


def merge_opposite_arcs(graph: Graph) -> Graph:
    """An edge weighs the sum of its arcs, as a share of the heaviest arc, so none overflows."""
    assert graph.weights is not None
    edges, largest = graph.undirected(), graph.weights.max(initial=0.0) or 1.0
    sums = np.zeros(edges.arcs)
    for arcs in (graph, graph.transpose()):
        assert arcs.weights is not None
        _add(arcs.offsets, arcs.targets, arcs.weights, largest, edges.offsets, edges.targets, sums)
    return Graph(edges.offsets, edges.targets, sums)


@kernel
def _add(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    weights: NDArray[np.float64],
    largest: float,
    edge_offsets: NDArray[np.int64],
    edge_targets: NDArray[np.uint32],
    sums: NDArray[np.float64],
) -> None:
    """Rows are sorted, and a vertex's row of edges holds its row of arcs."""
    for vertex in range(len(offsets) - 1):
        place = edge_offsets[vertex]
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            while edge_targets[place] != targets[arc]:
                place += 1
            sums[place] += weights[arc] / largest
