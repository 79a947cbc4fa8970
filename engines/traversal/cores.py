"""Core numbers, by peeling the undirected graph one degree at a time."""

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.graph import Graph
from graphmill.engines.jit import kernel
from graphmill.engines.traversal.bfs import prefetch_row
from graphmill.engines.traversal.intrinsics import U


def cores(graph: Graph) -> NDArray[np.int32]:
    """For each vertex, the largest k such that it lies in a subgraph of minimum degree k."""
    graph = graph.undirected()
    degrees = graph.degrees.astype(np.int32)
    remaining = np.arange(graph.vertices, dtype=np.uint32)
    _peel(graph.offsets, graph.targets, degrees, remaining, np.empty(graph.vertices + 1, np.uint32))
    return degrees


@kernel
def _peel(
    offsets: NDArray[np.int64],
    targets: NDArray[np.uint32],
    degrees: NDArray[np.int32],
    remaining: NDArray[np.uint32],
    queue: NDArray[np.uint32],
) -> None:
    """A degree never falls below the current k, so it ends as the core number.

    A vertex is scanned once for each k up to its own, which is linear in the arcs overall.
    """
    count, k = len(remaining), 0
    while count:
        kept = tail = 0
        for i in range(count):
            vertex = remaining[i]
            remaining[U(kept)] = queue[U(tail)] = vertex
            kept += degrees[vertex] > k
            tail += degrees[vertex] == k
        head = 0
        while head < tail:
            prefetch_row(offsets, targets, queue, head, tail)
            vertex = queue[U(head)]
            head += 1
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                target = targets[U(arc)]
                degree = degrees[target]
                degrees[target] = degree - (degree > k)
                queue[U(tail)] = target
                tail += degree == k + 1
        count, k = kept, k + 1
